// SPDX-License-Identifier: Apache-2.0
/*
 * We take none of the protocol's optional features, so a ring is enabled from the start, and only
 * GET_FEATURES is answered.
 */
#include "devices/virtio/vhost_user.h"

#include <linux/virtio_config.h>
#include <linux/virtio_ring.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/loop.h"
#include "devices/virtio/vhost_message.h"

/* The back end is told that the memory is here, and so nothing about this process. */
#define MEMORY_ADDRESS GiB
/* The rings are at the start of the memory, and the caller's buffers follow. */
#define RING_SIZE      2
#define BUFFERS_OFFSET (64 * KiB)

static int send_request(const struct vhost_user *peer, enum vhost_request request,
			struct iovec payload, const int *fd)
{
	return vhost_send(peer->socket, request, payload, fd, fd ? 1 : 0);
}

/* Descriptors that come along are dropped by the kernel, since we give them no room. */
static int receive(const struct vhost_user *peer, void *to, size_t size, uint64_t deadline)
{
	struct pollfd fds[] = { { peer->socket, POLLIN }, { peer->cancel, POLLIN } };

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
		else if (fds[1].revents)
			return -ECANCELED;
		else
			poll(fds, ARRAY_SIZE(fds), (int)((deadline - now) / NS_PER_MS) + 1);
	}
	return 0;
}

static int receive_number(const struct vhost_user *peer, enum vhost_request request,
			  uint64_t *number)
{
	uint64_t deadline = clock_now_ns() + (uint64_t)peer->timeout_ms * NS_PER_MS;
	struct vhost_header header;
	int ret = receive(peer, &header, sizeof(header), deadline);

	if (ret < 0)
		return ret;
	if (header.request != request || header.flags != VHOST_REPLY_FLAGS ||
	    header.size != sizeof(*number))
		return -EPROTO;
	return receive(peer, number, sizeof(*number), deadline);
}

/* The answer also shows that the back end has acted on all that came before. */
static int check_features(const struct vhost_user *peer)
{
	int ret = send_request(peer, VHOST_GET_FEATURES, (struct iovec){ 0 }, NULL);
	uint64_t features = 0;

	if (ret == 0)
		ret = receive_number(peer, VHOST_GET_FEATURES, &features);
	if (ret == 0 && !(features & BIT(VIRTIO_F_VERSION_1)))
		return -EPROTO;
	return ret;
}

int vhost_user_greet(struct vhost_user *peer)
{
	int ret = send_request(peer, VHOST_SET_OWNER, (struct iovec){ 0 }, NULL);

	return ret < 0 ? ret : check_features(peer);
}

static struct vring ring_of(const struct vhost_user *peer)
{
	struct vring ring;

	vring_init(&ring, RING_SIZE, peer->memory, 4 * KiB);
	return ring;
}

static uint64_t address_of(const struct vhost_user *peer, const void *pointer)
{
	return MEMORY_ADDRESS + (uint64_t)((const uint8_t *)pointer - peer->memory);
}

int vhost_user_start(struct vhost_user *peer, uint16_t queue)
{
	const struct vring ring = ring_of(peer);
	struct vhost_memory_table table = { 1,
					    0,
					    { { MEMORY_ADDRESS, peer->size, MEMORY_ADDRESS, 0 } } };
	struct vhost_ring_addresses rings = { queue, 0, address_of(peer, ring.desc),
					      address_of(peer, ring.used),
					      address_of(peer, ring.avail) };
	uint64_t features = BIT(VIRTIO_F_VERSION_1), index = queue;
	uint64_t size = vhost_ring_state(queue, RING_SIZE), base = vhost_ring_state(queue, 0);
	const struct {
		enum vhost_request request;
		struct iovec payload;
		const int *fd;
	} steps[] = {
		{ VHOST_SET_FEATURES, { &features, sizeof(features) } },
		{ VHOST_SET_MEM_TABLE, { &table, vhost_table_size(&table) }, &peer->memory_fd },
		{ VHOST_SET_VRING_NUM, { &size, sizeof(size) } },
		{ VHOST_SET_VRING_BASE, { &base, sizeof(base) } },
		{ VHOST_SET_VRING_ADDR, { &rings, sizeof(rings) } },
		{ VHOST_SET_VRING_CALL, { &index, sizeof(index) }, &peer->call },
		{ VHOST_SET_VRING_KICK, { &index, sizeof(index) }, &peer->kick },
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		int ret = send_request(peer, steps[i].request, steps[i].payload, steps[i].fd);

		if (ret < 0)
			return ret;
	}
	/* It may drop a kick that comes while it sets a ring up. */
	return check_features(peer);
}

int vhost_user_exchange(struct vhost_user *peer, struct iovec request, struct iovec reply)
{
	struct pollfd fds[] = { { peer->call, POLLIN },
				{ peer->cancel, POLLIN },
				{ peer->socket, POLLRDHUP } };
	const struct vring ring = ring_of(peer);

	/* Every entry of the available ring stays 0, which is this chain. */
	ring.desc[0] =
		(struct vring_desc){ address_of(peer, request.iov_base), (uint32_t)request.iov_len,
				     reply.iov_len ? VRING_DESC_F_NEXT : 0, 1 };
	ring.desc[1] = (struct vring_desc){ address_of(peer, reply.iov_base),
					    (uint32_t)reply.iov_len, VRING_DESC_F_WRITE };
	__atomic_store_n(&ring.avail->idx, ++peer->nr_requests, __ATOMIC_RELEASE);
	event_signal(peer->kick);

	do {
		if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) < 0)
			return last_errno();
		if (fds[1].revents)
			return -ECANCELED;
		if (fds[2].revents)
			return -ECONNRESET;
		event_clear(peer->call);
	} while (__atomic_load_n(&ring.used->idx, __ATOMIC_ACQUIRE) != peer->nr_requests);
	return 0;
}

int vhost_user_init(struct vhost_user *peer, size_t size, int timeout_ms, struct error *err)
{
	void *memory;

	*peer = (struct vhost_user){
		.socket = -1,
		.timeout_ms = timeout_ms,
		.cancel = event_create(err),
		.kick = event_create(err),
		.call = event_create(err),
		.memory_fd = memfd_create("vmm-share", MFD_CLOEXEC),
		.size = BUFFERS_OFFSET + align_up(size, BUFFERS_OFFSET),
	};
	if (peer->cancel < 0 || peer->kick < 0 || peer->call < 0 || peer->memory_fd < 0 ||
	    ftruncate(peer->memory_fd, (off_t)peer->size) < 0)
		return error_errno(err, "cannot create buffers for a daemon");
	memory = mmap(NULL, peer->size, PROT_READ | PROT_WRITE, MAP_SHARED, peer->memory_fd, 0);
	if (memory == MAP_FAILED)
		return error_errno(err, "cannot map buffers for a daemon");
	peer->memory = memory;
	peer->buffers = peer->memory + BUFFERS_OFFSET;
	return 0;
}

void vhost_user_destroy(struct vhost_user *peer)
{
	if (peer->memory)
		munmap(peer->memory, peer->size);
	close_fd(&peer->memory_fd);
	close_fd(&peer->call);
	close_fd(&peer->kick);
	close_fd(&peer->cancel);
	close_fd(&peer->socket);
}
