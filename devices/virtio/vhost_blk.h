/* SPDX-License-Identifier: Apache-2.0 */
/* A virtio-blk whose requests another program serves, straight from guest RAM. */
#ifndef DEVICES_VIRTIO_VHOST_BLK_H
#define DEVICES_VIRTIO_VHOST_BLK_H

#include "devices/virtio/blk.h"

/* If *@device is set, it is the caller's to destroy, even after a failure. */
int vhost_blk_create(struct virtio_device **device, const struct device_host *host,
		     const struct blk_config *config, struct error *err);
bool vhost_blk_is(const struct virtio_device *device);
/* Ask the back end, whose socket is still @path, for the disk's size, and tell the guest. */
int vhost_blk_refresh(struct virtio_device *device, const char *path, struct error *err);

#endif
