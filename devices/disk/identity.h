/* SPDX-License-Identifier: Apache-2.0 */
/* What the file system says of a disk's image: which file it is, and when that last changed. */
#ifndef DEVICES_DISK_IDENTITY_H
#define DEVICES_DISK_IDENTITY_H

#include "base/sparse.h"
#include "devices/disk/image.h"

/* All zero for a block device, which does not tell. */
struct disk_stamp {
	uint64_t device, inode, modified_ns;
	/* Unlike the time above, no program can set this one. It is 0 if it proves nothing. */
	uint64_t status_changed_ns;
};

struct disk_stamp disk_stamp_of_fd(int fd);
struct disk_stamp disk_stamp_of_path(const char *path);
/* A stamp to keep, of a file that nobody writes. It may wait for the next tick of the clock. */
struct disk_stamp disk_stamp_to_keep(int fd);

bool disk_stamp_is_same_file(const struct disk_stamp *then, const struct disk_stamp *now);
bool disk_stamp_proves_unchanged(const struct disk_stamp *then, const struct disk_stamp *now);

/* All that the guest can read of @image. */
struct file_part disk_image_contents(const struct disk_image *image);

#endif
