// SPDX-License-Identifier: Apache-2.0
/*
 * virtio-vsock between a hostile driver and clients on the host. Beyond the checks of guest.h:
 * each packet for the guest is well formed, and asks only for a port that a client has named.
 */
#include "devices/virtio/vsock.h"

#include <stdio.h>
#include <strings.h>
#include <sys/socket.h>

#include "base/listener.h"
#include "devices/vsock/connection.h"
#include "guest.h"
#include "scratch.h"

#define RX	   0
#define TX	   1
#define NR_PEERS   4
#define NR_RECENT  4
#define HOST_PORT  1 /* the one that has a listener */
#define GUEST_PORT 52

static struct scratch_path path;
static struct listener server;

static struct world {
	struct peer {
		int fd;
		char start[64]; /* of what it has written */
		size_t size;
	} peers[NR_PEERS];
	uint64_t named[1024]; /* the ports in their first lines */
	size_t nr_named;
	struct virtio_vsock_hdr recent[NR_RECENT]; /* packets for the guest, the latest first */
	bool crowded;
} world;

static struct virtio_device *create(const struct device_host *host, struct fuzz_input *input)
{
	struct virtio_device *device;
	struct error err;

	world = (struct world){ .peers = { [0 ... NR_PEERS - 1] = { -1 } } };
	fuzz_require(virtio_vsock_create(&device, host, path.text, &err) == 0);
	return device;
}

static void compose(struct guest_request *request, uint16_t queue, struct fuzz_input *input)
{
	struct virtio_vsock_hdr header = { VSOCK_GUEST_CID, VSOCK_HOST_CID,
					   .type = VIRTIO_VSOCK_TYPE_STREAM };
	uint8_t how;

	if (queue != TX) {
		request->in_size = (uint32_t)take_number(input) ^ 256;
		return;
	}
	how = fuzz_u8(input);
	header.op = how % 8;
	header.src_port = world.recent[how / 8 % NR_RECENT].dst_port;
	header.dst_port = world.recent[how / 8 % NR_RECENT].src_port;
	if (header.op == VIRTIO_VSOCK_OP_REQUEST) {
		header.src_port = fuzz_u8(input);
		header.dst_port = HOST_PORT;
	}
	header.len = header.op == VIRTIO_VSOCK_OP_RW ? (uint32_t)take_number(input) : 0;
	header.flags = header.op == VIRTIO_VSOCK_OP_SHUTDOWN ? fuzz_u8(input) : 0;
	header.buf_alloc = how & 0x20 ? (uint32_t)take_number(input) : VSOCK_WINDOW;
	header.fwd_cnt = how & 0x40 ? (uint32_t)take_number(input) : 0;
	request->out_size = (uint32_t)sizeof(header) + header.len;
	memcpy(request->bytes, &header, sizeof(header));
	if (how & 0x80) {
		size_t place = fuzz_u8(input) % sizeof(header);

		request->bytes[place] = fuzz_u8(input);
	}
}

static bool was_named(uint32_t port)
{
	for (size_t i = 0; i < world.nr_named; i++) {
		if (world.named[i] == port)
			return true;
	}
	return false;
}

static void answered(uint16_t queue, struct iovec first, uint32_t written)
{
	struct virtio_vsock_hdr header;

	if (queue != RX || first.iov_len < sizeof(header))
		return;
	memcpy(&header, first.iov_base, sizeof(header));
	fuzz_require(header.dst_cid == VSOCK_GUEST_CID && written == sizeof(header) + header.len);
	fuzz_require(header.op >= VIRTIO_VSOCK_OP_REQUEST &&
		     header.op <= VIRTIO_VSOCK_OP_CREDIT_REQUEST);
	fuzz_require((header.op == VIRTIO_VSOCK_OP_RW) == (header.len != 0));
	fuzz_require(header.op == VIRTIO_VSOCK_OP_RST || header.src_cid == VSOCK_HOST_CID);
	fuzz_require(header.op != VIRTIO_VSOCK_OP_REQUEST || was_named(header.dst_port));
	if (header.op == VIRTIO_VSOCK_OP_REQUEST || header.op == VIRTIO_VSOCK_OP_RESPONSE) {
		memmove(world.recent + 1, world.recent, sizeof(world.recent) - sizeof(header));
		world.recent[0] = header;
	}
}

static void transmit(struct peer *peer, const void *data, size_t size)
{
	ssize_t sent = send(peer->fd, data, size, MSG_NOSIGNAL);
	size_t kept = min_u64(sent < 0 ? 0 : (size_t)sent, sizeof(peer->start) - 1 - peer->size);
	uint64_t port;

	memcpy(peer->start + peer->size, data, kept);
	peer->size += kept;
	if (strncasecmp(peer->start, "CONNECT ", 8) != 0 || !memchr(peer->start, '\n', peer->size))
		return;
	port = strtoull(peer->start + 8, NULL, 10);
	if (port <= UINT32_MAX && !was_named((uint32_t)port)) {
		fuzz_require(world.nr_named < ARRAY_SIZE(world.named));
		world.named[world.nr_named++] = port;
	}
}

static void replace(struct peer *peer, int fd)
{
	close_fd(&peer->fd);
	*peer = (struct peer){ fd };
}

static void greet(struct peer *peer, uint64_t port)
{
	char line[32];

	replace(peer, listener_connect(path.text));
	transmit(peer, line, (size_t)snprintf(line, sizeof(line), "CONNECT %lu\n", port));
}

static int accept_guest(void)
{
	return accept4(server.fd, NULL, NULL, SOCK_NONBLOCK);
}

static void act(struct virtio_device *device, struct fuzz_input *input)
{
	static uint8_t bytes[VSOCK_WINDOW];
	static const uint8_t zeroes[VSOCK_WINDOW];
	uint8_t how = fuzz_u8(input);
	struct peer *peer = &world.peers[how % NR_PEERS];

	switch (how / NR_PEERS % 8) {
	case 0:
		greet(peer, take_number(input));
		break;
	case 1:
		replace(peer, listener_connect(path.text));
		/* fall through */
	case 2:
		transmit(peer, bytes, take_bytes(input, bytes, 63));
		break;
	case 3:
		transmit(peer, zeroes, min_u64(take_number(input), sizeof(zeroes)));
		break;
	case 4:
		recv(peer->fd, bytes, min_u64(take_number(input), sizeof(bytes)), 0);
		break;
	case 5:
		shutdown(peer->fd, fuzz_u8(input) % 3);
		break;
	case 6:
		replace(peer, accept_guest());
		break;
	default:
		/* A crowd is slow, so it takes a word that the fuzzer does not often say. */
		if (fuzz_u64(input) != VSOCK_MAX_CONNECTIONS || world.crowded)
			break;
		for (int i = 0; i <= VSOCK_MAX_CONNECTIONS; i++)
			greet(peer, GUEST_PORT);
		world.crowded = true;
	}
}

static void finish(void)
{
	for (int i = 0; i < NR_PEERS; i++)
		close_fd(&world.peers[i].fd);
	for (int fd; (fd = accept_guest()) >= 0;)
		close(fd);
	fuzz_require(access(path.text, F_OK) < 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct guest_device vsock = { create, compose, act, answered, finish };
	struct fuzz_input input = { data, size };
	struct error err;

	if (!path.text[0]) {
		path = scratch_path("vsock");
		fuzz_require(listener_open(&server, scratch_path("vsock_1").text, &err) == 0);
	}
	guest_play(&vsock, &input);
	return 0;
}
