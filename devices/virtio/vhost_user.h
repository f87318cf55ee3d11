/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The front end of vhost-user: another process serves a device's queues, straight from guest RAM.
 * That process is not trusted to answer well, or at all.
 */
#ifndef DEVICES_VIRTIO_VHOST_USER_H
#define DEVICES_VIRTIO_VHOST_USER_H

#include "devices/virtio/device.h"

struct vhost_user {
	int socket;
	int timeout_ms; /* for each reply */
	bool has_memory;
};

/* These return 0, -ETIMEDOUT, -EPROTO for a bad reply, or the socket's error. All are final. */

/* Claim the back end, and learn which of a device's features it has. */
int vhost_user_greet(struct vhost_user *peer, uint64_t *features);
/* Hand over the queues that run. It signals @calls[i] for an interrupt. */
int vhost_user_start(struct vhost_user *peer, const struct virtio_device *device, const int *calls);
/* Take them back. After this has succeeded, the back end leaves them alone. */
int vhost_user_stop(struct vhost_user *peer, const struct virtio_device *device);

#endif
