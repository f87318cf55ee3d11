/* SPDX-License-Identifier: Apache-2.0 */
/* Which partition of a disk holds the root, going by its GPT or MBR. The bytes are hostile. */
#ifndef DEVICES_DISK_PARTITIONS_H
#define DEVICES_DISK_PARTITIONS_H

#include "devices/disk/image.h"

/* The most partitions that Linux finds on one disk */
#define MAX_PARTITIONS 255

enum partition_use {
	PARTITION_ROOT,	  /* its type says that it is the root for this architecture */
	PARTITION_DATA,	  /* it may be the root */
	PARTITION_VOLUME, /* LVM, RAID or LUKS: the root may be inside */
	PARTITION_OTHER,  /* firmware, swap, /boot and the like */
};

struct partition {
	unsigned int number; /* as Linux counts */
	enum partition_use use;
	uint64_t size;
};

struct partition_table {
	const char *kind; /* "GPT" or "MBR"; NULL if the disk is not partitioned */
	size_t count;	  /* 0 if it is empty or damaged */
	struct partition partitions[MAX_PARTITIONS];
};

/* @machine is the guest's, as in an ELF header. What cannot be read counts as damaged. */
void partitions_read(struct partition_table *table, const struct disk_image *image,
		     unsigned int machine);

/*
 * Returns the number of the partition that must be the root, or 0 for the whole of a disk that has
 * none. Otherwise the error says what to give for the disk at @path, which the guest calls @device.
 */
int partitions_find_root(const struct partition_table *table, const char *path, const char *device,
			 struct error *err);

#endif
