// SPDX-License-Identifier: Apache-2.0
/*
 * The protocol is in QEMU's docs/interop/vhost-user.rst. We take none of its optional features,
 * so a ring is enabled from the start, and only the two GET requests are answered.
 */
#include "devices/virtio/vhost_user.h"

#include <poll.h>
#include <sys/socket.h>

enum request {
	GET_FEATURES = 1,
	SET_FEATURES = 2,
	SET_OWNER = 3,
	SET_MEM_TABLE = 5,
	SET_VRING_NUM = 8,
	SET_VRING_ADDR = 9,
	SET_VRING_BASE = 10,
	GET_VRING_BASE = 11,
	SET_VRING_KICK = 12,
	SET_VRING_CALL = 13,
};

#define FLAG_VERSION 1
#define FLAG_REPLY   4

struct header {
	uint32_t request, flags, size;
};

struct memory_table {
	uint32_t count, padding;
	struct memory_entry {
		uint64_t gpa, size, address, offset;
	} regions[GUEST_MEMORY_MAX_REGIONS];
};

struct ring_addresses {
	uint32_t index, flags;
	uint64_t desc, used, avail, log;
};

/* The socket has room for all that we send between two replies. */
static int send_request(const struct vhost_user *peer, enum request request, struct iovec payload,
			const int *fds, size_t nr_fds)
{
	struct header header = { request, FLAG_VERSION, (uint32_t)payload.iov_len };
	struct iovec pieces[] = { { &header, sizeof(header) }, payload };
	struct msghdr message = { .msg_iov = pieces, .msg_iovlen = ARRAY_SIZE(pieces) };
	union {
		char space[CMSG_SPACE(GUEST_MEMORY_MAX_REGIONS * sizeof(int))];
		struct cmsghdr header;
	} control = { 0 };
	ssize_t sent;

	if (nr_fds) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(nr_fds * sizeof(int));
		control.header.cmsg_len = CMSG_LEN(nr_fds * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, nr_fds * sizeof(int));
	}
	sent = sendmsg(peer->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0)
		return last_errno();
	return (size_t)sent == sizeof(header) + payload.iov_len ? 0 : -EAGAIN;
}

static int send_number(const struct vhost_user *peer, enum request request, uint64_t number,
		       const int *fd)
{
	return send_request(peer, request, (struct iovec){ &number, sizeof(number) }, fd, !!fd);
}

static uint64_t ring_state(uint16_t index, uint32_t value)
{
	return index | (uint64_t)value << 32;
}

/* Descriptors that come along are dropped by the kernel, since we give them no room. */
static int receive(const struct vhost_user *peer, void *to, size_t size, uint64_t deadline)
{
	struct pollfd readable = { peer->socket, POLLIN };

	for (size_t done = 0; done < size;) {
		ssize_t count = recv(peer->socket, (char *)to + done, size - done, MSG_DONTWAIT);
		uint64_t now = clock_now_ns();

		if (count > 0)
			done += (size_t)count;
		else if (count == 0)
			return -ECONNRESET;
		else if (errno != EAGAIN)
			return last_errno();
		else if (now >= deadline)
			return -ETIMEDOUT;
		else
			poll(&readable, 1, (int)((deadline - now) / NS_PER_MS) + 1);
	}
	return 0;
}

static int receive_number(const struct vhost_user *peer, enum request request, uint64_t *number)
{
	uint64_t deadline = clock_now_ns() + (uint64_t)peer->timeout_ms * NS_PER_MS;
	struct header header;
	int ret = receive(peer, &header, sizeof(header), deadline);

	if (ret < 0)
		return ret;
	if (header.request != request || header.flags != (FLAG_VERSION | FLAG_REPLY) ||
	    header.size != sizeof(*number))
		return -EPROTO;
	return receive(peer, number, sizeof(*number), deadline);
}

static int get_features(const struct vhost_user *peer, uint64_t *features)
{
	int ret = send_request(peer, GET_FEATURES, (struct iovec){ 0 }, NULL, 0);

	return ret ?: receive_number(peer, GET_FEATURES, features);
}

int vhost_user_greet(struct vhost_user *peer, uint64_t *features)
{
	int ret = send_request(peer, SET_OWNER, (struct iovec){ 0 }, NULL, 0);

	ret = ret ?: get_features(peer, features);
	return ret ?: *features & BIT(VIRTIO_F_VERSION_1) ? 0 : -EPROTO;
}

/*
 * The back end finds a ring by an address of ours, which it only looks up in this table. We use
 * the guest-physical one, and so tell it nothing about this process.
 */
static int send_memory(const struct vhost_user *peer, const struct guest_memory *memory)
{
	struct memory_table table = { .count = (uint32_t)memory->nr_regions };
	size_t size =
		offsetof(struct memory_table, regions) + table.count * sizeof(table.regions[0]);
	int fds[GUEST_MEMORY_MAX_REGIONS];

	for (size_t i = 0; i < table.count; i++) {
		const struct guest_region *region = &memory->regions[i];

		table.regions[i] = (struct memory_entry){ region->gpa, region->size, region->gpa,
							  region->offset };
		fds[i] = memory->fd;
	}
	return send_request(peer, SET_MEM_TABLE, (struct iovec){ &table, size }, fds, table.count);
}

static int start_ring(const struct vhost_user *peer, const struct virtq *queue, int call)
{
	const struct virtq_state *state = &queue->state;
	struct ring_addresses rings = { queue->index, 0, state->desc, state->used, state->avail };
	uint16_t index = queue->index;
	int ret = send_number(peer, SET_VRING_NUM, ring_state(index, state->size), NULL);

	ret = ret ?: send_number(peer, SET_VRING_BASE, ring_state(index, state->next_avail), NULL);
	ret = ret   ?:
		      send_request(peer, SET_VRING_ADDR, (struct iovec){ &rings, sizeof(rings) },
				   NULL, 0);
	ret = ret ?: send_number(peer, SET_VRING_CALL, index, &call);
	return ret ?: send_number(peer, SET_VRING_KICK, index, &queue->kick.fd);
}

int vhost_user_start(struct vhost_user *peer, const struct virtio_device *device, const int *calls)
{
	int ret = send_number(peer, SET_FEATURES, device->state.driver_features, NULL);
	uint64_t unused;

	if (ret == 0 && !peer->has_memory)
		ret = send_memory(peer, device->host->memory);
	peer->has_memory = true;
	for (uint16_t i = 0; ret == 0 && i < device->nr_queues; i++) {
		if (virtq_is_running(&device->queues[i]))
			ret = start_ring(peer, &device->queues[i], calls[i]);
	}
	/* Wait until it has caught up: it may drop a kick that comes while it sets a ring up. */
	return ret ?: get_features(peer, &unused);
}

int vhost_user_stop(struct vhost_user *peer, const struct virtio_device *device)
{
	uint64_t state = 0;
	int ret = 0;

	for (uint16_t i = 0; ret == 0 && i < device->nr_queues; i++) {
		if (!virtq_is_running(&device->queues[i]))
			continue;
		ret = send_number(peer, GET_VRING_BASE, ring_state(i, 0), NULL);
		ret = ret ?: receive_number(peer, GET_VRING_BASE, &state);
		if (ret == 0 && (uint32_t)state != i)
			ret = -EPROTO;
	}
	return ret;
}
