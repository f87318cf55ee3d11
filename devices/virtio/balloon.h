/* SPDX-License-Identifier: Apache-2.0 */
/* virtio-balloon, with free page reporting: the guest gives memory back to the host. */
#ifndef DEVICES_VIRTIO_BALLOON_H
#define DEVICES_VIRTIO_BALLOON_H

#include "devices/virtio/device.h"

int virtio_balloon_create(struct virtio_device **device, const struct device_host *host,
			  struct error *err);

/* Ask the guest to do without @bytes. These two may be called from any thread. */
void virtio_balloon_set_target(struct virtio_device *device, uint64_t bytes);
/* What the guest says that it has given up. */
uint64_t virtio_balloon_size(struct virtio_device *device);

#endif
