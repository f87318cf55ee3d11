/* SPDX-License-Identifier: Apache-2.0 */
/* One file that a snapshot is written to: a new one that takes over the name, or the one there. */
#ifndef VMM_SNAPSHOT_TARGET_H
#define VMM_SNAPSHOT_TARGET_H

#include "base/atomic_file.h"
#include "base/claim.h"
#include "base/sparse.h"

/* What is at a path now. It is all zeroes unless that is a regular file. */
struct target_status {
	dev_t device;
	ino_t inode;
	uint64_t size;
	bool is_linked; /* it has other names, which a new file would not get */
	bool is_fixed;	/* no new file can take its name: it is a mount point, for example */
};

struct target {
	const char *path;
	int fd;
	bool in_place;
	struct atomic_file replacement;

	/* Of one that is written in place */
	struct claim *claim;
	uint64_t old_size;
	bool is_overwritten; /* its writer sets this once the old contents are gone */
	bool is_committed;
};

#define TARGET_INIT ((struct target){ .fd = -1, .replacement = ATOMIC_FILE_INIT })

struct target_status target_examine(const char *path);

/* Close it in the end, even after a failure of these. */
int target_replace(struct target *target, const char *path, struct error *err);
/* Returns -ETXTBSY, and leaves @target closed, if a clone may be running from the file. */
int target_overwrite(struct target *target, const char *path, struct error *err);

/* These return 0 or -errno. The first gives a replacement the @size bytes of the old file. */
int target_copy_old(const struct target *target, uint64_t size);
/* Make sure of the space for @extent, and change no byte. */
int target_reserve(const struct target *target, struct extent extent);

/* All that needs space or takes long, and then the rest. */
int target_prepare(struct target *target, bool sync, struct error *err);
int target_commit(struct target *target, struct error *err);
void target_close(struct target *target);

#endif
