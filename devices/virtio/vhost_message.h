/* SPDX-License-Identifier: Apache-2.0 */
/* The messages of vhost-user, which QEMU's docs/interop/vhost-user.rst defines. */
#ifndef DEVICES_VIRTIO_VHOST_MESSAGE_H
#define DEVICES_VIRTIO_VHOST_MESSAGE_H

#include <sys/uio.h>

#include "base/util.h"

enum vhost_request {
	VHOST_GET_FEATURES = 1,
	VHOST_SET_FEATURES = 2,
	VHOST_SET_OWNER = 3,
	VHOST_SET_MEM_TABLE = 5,
	VHOST_SET_VRING_NUM = 8,
	VHOST_SET_VRING_ADDR = 9,
	VHOST_SET_VRING_BASE = 10,
	VHOST_GET_VRING_BASE = 11,
	VHOST_SET_VRING_KICK = 12,
	VHOST_SET_VRING_CALL = 13,
	VHOST_GET_PROTOCOL_FEATURES = 15,
	VHOST_SET_PROTOCOL_FEATURES = 16,
	VHOST_SET_VRING_ENABLE = 18,
	VHOST_GET_CONFIG = 24,
};

#define VHOST_REQUEST_FLAGS 1 /* the version */
#define VHOST_REPLY_FLAGS   5

#define VHOST_F_PROTOCOL_FEATURES 30
#define VHOST_PROTOCOL_F_CONFIG	  9

#define VHOST_MAX_REGIONS 8

struct vhost_header {
	uint32_t request, flags, size;
};

struct vhost_memory_table {
	uint32_t count, padding;
	struct vhost_region {
		uint64_t gpa, size, address, offset;
	} regions[VHOST_MAX_REGIONS];
};

struct vhost_ring_addresses {
	uint32_t index, flags;
	uint64_t desc, used, avail, log;
};

/* How much of @table is sent. */
static inline size_t vhost_table_size(const struct vhost_memory_table *table)
{
	return offsetof(struct vhost_memory_table, regions) +
	       table->count * sizeof(table->regions[0]);
}

static inline uint64_t vhost_ring_state(uint16_t index, uint32_t value)
{
	return index | (uint64_t)value << 32;
}

/*
 * Send a request with at most VHOST_MAX_REGIONS descriptors. It does not wait, since a socket has
 * room for all that is sent between two replies. Returns 0 or a negative errno.
 */
int vhost_send(int socket, enum vhost_request request, struct iovec payload, const int *fds,
	       size_t nr_fds);

#endif
