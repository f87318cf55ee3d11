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
};

/* Whether or not this succeeds, virtio_destroy() undoes it. */
int virtio_fs_create(struct virtio_device **device, const struct device_host *host,
		     const struct virtio_fs_options *options, struct error *err);

#endif
