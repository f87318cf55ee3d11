// SPDX-License-Identifier: Apache-2.0
/*
 * virtio-fs between a hostile driver and a daemon that misbehaves. Beyond the checks of
 * guest.h: what the daemon is sent is well formed and names only rings in guest RAM, and a daemon
 * that has been given up is killed, reported once, and sent nothing more.
 */
#include <sys/socket.h>

#include "devices/virtio/fs.h"
#include "devices/virtio/virtiofsd.h"
#include "guest_watch.h"

#define GET_FEATURES   1
#define SET_VRING_NUM  8
#define SET_VRING_ADDR 9
#define GET_VRING_BASE 11
#define SET_VRING_CALL 13
#define REPLY_FLAGS    5
#define NR_QUEUES      2

struct header {
	uint32_t request, flags, size;
};

static struct daemon {
	struct fuzz_input *input;
	int socket, pidfd;
	int calls[NR_QUEUES];
	uint64_t sizes[NR_QUEUES];
	bool killed, reported;
} peer;

#define WRAP(name) __typeof__(name) __wrap_##name
WRAP(virtiofsd_start);
WRAP(helper_wait);
WRAP(helper_explain);
WRAP(helper_kill);
WRAP(sendmsg);
__typeof__(sendmsg) __real_sendmsg;

int __wrap_virtiofsd_start(struct helper *daemon, const char *directory, bool writable,
			   struct loop *loop, struct error *err)
{
	int ends[2];

	fuzz_require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	peer.socket = ends[1];
	peer.pidfd = daemon->pidfd = event_create(err);
	return ends[0];
}

bool __wrap_helper_wait(const struct helper *helper, int timeout_ms)
{
	return true;
}

void __wrap_helper_explain(struct helper *helper, struct error *err)
{
	error_format(err, "it has ended");
}

void __wrap_helper_kill(const struct helper *helper)
{
	peer.killed = true;
	event_signal(peer.pidfd);
}

/* The right reply, but for what the input changes. */
static void reply(uint32_t request, uint64_t value)
{
	const struct header header = { request, REPLY_FLAGS, sizeof(value) };
	uint8_t bytes[64] = { 0 }, how = fuzz_u8(peer.input);
	size_t size = sizeof(header) + sizeof(value);

	memcpy(mempcpy(bytes, &header, sizeof(header)), &value, sizeof(value));
	if (how >= 0xc0)
		bytes[how % size] ^= fuzz_u8(peer.input);
	else if (how >= 0xb0)
		size = fuzz_u8(peer.input) % sizeof(bytes);
	else if (how >= 0xa0)
		size = take_bytes(peer.input, bytes, sizeof(bytes));
	else if (how >= 0x9d)
		shutdown(peer.socket, how % 3);
	send(peer.socket, bytes, size, MSG_NOSIGNAL);
}

static void check_rings(const uint8_t *body)
{
	uint64_t size = peer.sizes[body[0]];

	fuzz_require(size && !(size & (size - 1)));
	fuzz_require(watch_is_ram((struct guest_range){ load_le(body + 8, 8), 16 * size }));
	fuzz_require(watch_is_ram((struct guest_range){ load_le(body + 16, 8), 6 + 8 * size }));
	fuzz_require(watch_is_ram((struct guest_range){ load_le(body + 24, 8), 6 + 2 * size }));
}

/* The front end waits for each reply, so the daemon has to run inside its call. */
ssize_t __wrap_sendmsg(int socket, const struct msghdr *message, int flags)
{
	ssize_t sent = __real_sendmsg(socket, message, flags);
	uint8_t bytes[256] = { 0 }, *body = bytes + sizeof(struct header);
	struct header header;

	fuzz_require(!peer.killed);
	if (sent < 0)
		return sent;
	fuzz_require(recv(peer.socket, bytes, sizeof(bytes), 0) == sent);
	memcpy(&header, bytes, sizeof(header));
	fuzz_require(sizeof(header) + header.size == (size_t)sent);
	fuzz_require(header.request < SET_VRING_NUM || load_le(body, 4) < NR_QUEUES);

	if (header.request == GET_FEATURES)
		reply(header.request, UINT64_MAX);
	else if (header.request == GET_VRING_BASE)
		reply(header.request, body[0]);
	else if (header.request == SET_VRING_NUM)
		peer.sizes[body[0]] = load_le(body + 4, 4);
	else if (header.request == SET_VRING_ADDR)
		check_rings(body);
	else if (header.request == SET_VRING_CALL)
		memcpy(&peer.calls[body[0]], CMSG_DATA((struct cmsghdr *)message->msg_control),
		       sizeof(int));
	return sent;
}

static void on_lost(void *opaque, const struct error *why)
{
	fuzz_require(!peer.reported && strchr(why->text, '\n'));
	peer.reported = true;
}

static struct virtio_device *create(const struct device_host *host, struct fuzz_input *input)
{
	const struct virtio_fs_options options = { "directory", "tag", .lost = on_lost };
	struct virtio_device *device;
	struct error err;

	peer = (struct daemon){ input, .calls = { -1, -1 } };
	if (virtio_fs_create(&device, host, &options, &err) == 0)
		return device;
	virtio_destroy(device);
	return NULL;
}

static void act(struct virtio_device *device, struct fuzz_input *input)
{
	uint8_t how = fuzz_u8(input);

	if (how < 0xe0)
		event_signal(peer.calls[how % NR_QUEUES]);
	else if (how < 0xf0)
		reply(how % 16, take_number(input));
	else
		event_signal(peer.pidfd);
}

static void finish(void)
{
	close_fd(&peer.socket);
	close_fd(&peer.pidfd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct guest_device fs = { create, .act = act, .finish = finish };
	struct fuzz_input input = { data, size };

	guest_play(&fs, &input);
	return 0;
}
