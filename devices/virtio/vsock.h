/* SPDX-License-Identifier: Apache-2.0 */
/*
 * virtio-vsock, with Firecracker's convention for the host's side. A client connects to PATH and
 * writes "CONNECT port\n" to reach the guest. The guest's connection to port N goes to PATH_N.
 */
#ifndef DEVICES_VIRTIO_VSOCK_H
#define DEVICES_VIRTIO_VSOCK_H

#include "devices/virtio/device.h"

#define VSOCK_HOST_CID	      2
#define VSOCK_GUEST_CID	      3
#define VSOCK_MAX_CONNECTIONS 1023

int virtio_vsock_create(struct virtio_device **device, const struct device_host *host,
			const char *path, struct error *err);
/* Before the guest runs, in place of VSOCK_GUEST_CID. */
void virtio_vsock_set_cid(struct virtio_device *device, uint32_t cid);

#endif
