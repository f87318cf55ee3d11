/* SPDX-License-Identifier: Apache-2.0 */
/* What --vsock means. */
#ifndef DEVICES_VSOCK_KIND_H
#define DEVICES_VSOCK_KIND_H

#include "devices/virtio/kind.h"

struct vsock_spec {
	char *path;
	uint64_t cid;
};

/* Its values are a struct vsock_spec. */
extern const struct device_kind vsock_kind;

#endif
