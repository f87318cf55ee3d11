/* SPDX-License-Identifier: Apache-2.0 */
/* The file or block device behind a disk: opened, claimed, and known to be raw. */
#ifndef DEVICES_DISK_IMAGE_H
#define DEVICES_DISK_IMAGE_H

#include "base/claim.h"
#include "base/log.h"
#include "base/sparse.h"

#define DISK_SECTOR_SIZE 512

enum disk_engine {
	DISK_ENGINE_ANY, /* io_uring if the host allows it */
	DISK_ENGINE_URING,
	DISK_ENGINE_THREADS,
};

struct disk_config {
	const char *path;
	bool read_only;
	bool raw; /* whatever its first bytes look like, and even if it has none */
	enum disk_engine engine;
	bool at_once;	  /* do not wait for another holder of the file */
	uint64_t fd;	  /* 0, or a descriptor of the file, which is then not opened by its path */
	const char *role; /* what has named it, for messages; NULL stands for --disk */
	struct disk_image *opened; /* NULL, or the image at @path, which the disk takes over */
};

struct disk_image {
	int fd;
	struct claim *claim;
	bool read_only;
	bool is_device;
	uint64_t size;	       /* need not be whole sectors */
	uint32_t block_size;   /* the least that a guest should transfer */
	uint32_t discard_size; /* the least whose discard frees space */
	struct digest_cache digests;
};

/* On failure there is nothing to close. */
int disk_image_open(struct disk_image *image, const struct disk_config *config,
		    const struct logger *log, struct error *err);
/*
 * Likewise for the image that is to follow @current, but without waiting for a lock. If it is the
 * same file, it shares @current's descriptor and lock, and is only measured again.
 */
int disk_image_open_next(struct disk_image *image, const struct disk_image *current,
			 const struct disk_config *config, const struct logger *log,
			 struct error *err);
void disk_image_close(struct disk_image *image);

#endif
