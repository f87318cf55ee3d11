/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A guest remembers what its disks hold, so it must get exactly that back. A snapshot records each
 * disk's identity and a digest of its contents, and can keep the contents of the writable ones
 * and of those whose files have been removed.
 */
#ifndef VMM_SNAPSHOT_DISKS_H
#define VMM_SNAPSHOT_DISKS_H

#include "vmm/snapshot/saved_config.h"
#include "vmm/snapshot/writer.h"
#include "vmm/vm.h"

enum disk_saving {
	DISKS_KEPT,
	DISKS_LEFT,
	/* These two read all that they need at once, and remember each disk's checksum in parts. */
	DISKS_LEFT_FOR_BASE,
	DISKS_LEFT_FOR_DIFF, /* it reads only the parts that the guest has written since */
	DISKS_TRUSTED,	     /* left out, and not read at all */
};

/* The disks of a snapshot that is being taken. It starts zeroed. */
struct disk_saver {
	struct disk_source {
		struct file_part contents; /* with a descriptor of its own */
		char *path;
		bool is_removed; /* its file has no name left, and goes with the VM */
		bool needs_digest;
	} sources[MACHINE_MAX_VIRTIO];
	size_t count;
};

/*
 * While the VM is frozen: flush and record its disks. If they are to be kept, they get places
 * from *@end on, which moves past them.
 */
int disk_saver_record(struct disk_saver *saver, struct vmm *vm, struct saved_config *saved,
		      enum disk_saving how, uint64_t *end, struct error *err);
/* Still frozen: copy those that are kept. */
int disk_saver_copy(const struct disk_saver *saver, const struct saved_config *saved,
		    const struct snapshot_writer *writer, struct error *err);
/* The rest, for which the guest need not stand still. */
int disk_saver_digest(const struct disk_saver *saver, struct saved_config *saved,
		      const struct snapshot_writer *writer, struct error *err);
void disk_saver_free(struct disk_saver *saver);

/* A disk that a restore has opened and found right. It starts zeroed. */
struct restored_disk {
	struct disk_image image; /* until the device takes it over */
	bool is_open;
	char *copy; /* the name of the file that was made from the kept contents, or NULL */
};

/* Open the disk number @index of vm->restore, which is the file of @config or a copy. */
int restored_disk_open(struct restored_disk *disk, struct vmm *vm, size_t index,
		       struct disk_config config, struct error *err);
/* A copy is removed unless the guest @has_run. */
void restored_disk_close(struct restored_disk *disk, bool has_run);

#endif
