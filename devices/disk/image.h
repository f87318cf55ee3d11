/* SPDX-License-Identifier: Apache-2.0 */
/* The file or block device behind a disk: opened, locked, and known to be raw. */
#ifndef DEVICES_DISK_IMAGE_H
#define DEVICES_DISK_IMAGE_H

#include "base/error.h"
#include "base/log.h"

#define DISK_SECTOR_SIZE 512

struct disk_config {
	const char *path;
	bool read_only;
	bool raw; /* whatever its first bytes look like */
};

struct disk_image {
	int fd;
	bool read_only;
	bool is_device;
	uint64_t size;	       /* need not be whole sectors */
	uint32_t block_size;   /* the least that a guest should transfer */
	uint32_t discard_size; /* the least whose discard frees space */
};

/* On failure there is nothing to close. */
int disk_image_open(struct disk_image *image, const struct disk_config *config,
		    const struct logger *log, struct error *err);
void disk_image_close(struct disk_image *image);

#endif
