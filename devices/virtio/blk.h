/* SPDX-License-Identifier: Apache-2.0 */
/* virtio-blk: a disk. */
#ifndef DEVICES_VIRTIO_BLK_H
#define DEVICES_VIRTIO_BLK_H

#include <linux/virtio_blk.h>

#include "devices/disk/image.h"
#include "devices/virtio/device.h"

struct blk_config {
	struct disk_config disk;
	char serial[VIRTIO_BLK_ID_BYTES + 1];
	uint64_t nr_cpus; /* each gets a queue, up to a limit */
	bool unsafe;	  /* the guest cannot flush, and nothing does it for it */
	bool vhost_user;  /* disk.path is the socket of a program that serves it */
	struct limits limits;
	const char *root; /* NULL, or the kernel's name for the root on it; empty for all of it */
};

/* If *@device is set, it is the caller's to destroy, even after a failure. */
int virtio_blk_create(struct virtio_device **device, const struct device_host *host,
		      const struct blk_config *config, struct error *err);
/* Serve the file @path from now on. It waits for the event loop, so not on that one's thread. */
int virtio_blk_replace(struct virtio_device *device, const char *path, struct error *err);
/* For one that is frozen, or has yet to run. */
struct disk *virtio_blk_disk(struct virtio_device *device);

#endif
