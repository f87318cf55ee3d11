/* SPDX-License-Identifier: Apache-2.0 */
/* What a snapshot says of its VM, before the machine's state: enough to build that again. */
#ifndef VMM_SNAPSHOT_SAVED_CONFIG_H
#define VMM_SNAPSHOT_SAVED_CONFIG_H

#include "devices/disk/identity.h"
#include "vmm/config/options.h"
#include "vmm/config/settings.h"
#include "vmm/snapshot/fingerprint.h"

/* In the place of a digest, for a disk that was not read */
#define DISK_NOT_READ UINT64_MAX

struct saved_disk {
	struct disk_stamp stamp;
	uint64_t size, digest;
	uint64_t kept_at; /* where the snapshot's contents have it, or 0 */
};

/* Starts zeroed. */
struct saved_config {
	struct settings settings;
	struct saved_disk disks[MACHINE_MAX_VIRTIO];
	size_t nr_disks;
	char *note;	  /* the embedder's, or NULL */
	bool has_digests; /* version 1 has none, and of a disk only part of the stamp */
	bool is_diff;	  /* its memory then has no digest */
	struct fingerprint fingerprint;
	uint64_t memory_digest;
};

/* Put into @saved the keys of @config that have KEY_SAVED. The others belong to a process. */
int saved_config_describe(struct saved_config *saved, const struct vm_config *config,
			  struct error *err);
void saved_config_snapshot(struct saved_config *saved, struct state_io *io);
void saved_config_free(struct saved_config *saved);

/*
 * Give @config, which has what the user has set, the rest from @saved. The user's values win, but
 * must describe the same machine. After a failure @config may be changed in part.
 */
int saved_config_merge(const struct saved_config *saved, struct vm_config *config,
		       struct error *err);

#endif
