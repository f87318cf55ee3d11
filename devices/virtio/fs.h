/* SPDX-License-Identifier: Apache-2.0 */
/* virtio-fs: a directory of the host, served by a virtiofsd of its own. */
#ifndef DEVICES_VIRTIO_FS_H
#define DEVICES_VIRTIO_FS_H

#include "devices/virtio/device.h"

struct virtio_fs_options {
	const char *directory; /* absolute */
	const char *tag;
	bool writable;
	int timeout_ms; /* how long the daemon may take to start */
	/*
	 * The daemon is gone, and with it the guest's open files; Linux would wait for its answers
	 * for ever. Called once, on the event loop's thread.
	 */
	void (*lost)(void *opaque, const struct error *why);
	void *opaque;
	/* Optional: share only this, which is made in @directory when the guest first mounts it. */
	const char *new_directory;
	/* It is the root of a system: an overlay goes on top, and its proc and sys are left out. */
	bool is_tree;
	/*
	 * Optional, for a share that is not writable: the guest has called sync(2). The calls are
	 * numbered from 1. If this returns true, the guest waits for virtio_fs_finish_syncs().
	 * Called on the share's thread.
	 */
	bool (*syncing)(void *opaque, uint64_t number);
};

/* Whether or not this succeeds, virtio_destroy() undoes it. */
int virtio_fs_create(struct virtio_device **device, const struct device_host *host,
		     const struct virtio_fs_options *options, struct error *err);
/* From any thread: let the guest's calls of sync(2) return, up to the one with @number. */
void virtio_fs_finish_syncs(struct virtio_device *device, uint64_t number);

#endif
