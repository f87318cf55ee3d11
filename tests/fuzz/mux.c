// SPDX-License-Identifier: Apache-2.0
/*
 * The frames that a guest sends for `vmm exec`.
 *
 * The host's end gets them in pieces, between which its clients open sessions, read, write and hang
 * up. It must come to rest after each step, and close every socket when it stops.
 */
#include "vmm/command/init/mux.h"

#include <poll.h>
#include <sys/socket.h>

#include "fuzz.h"

#define NR_SESSIONS 3
#define NR_SOCKETS  (NR_SESSIONS * NR_PORTS)

static struct loop loop;
static struct mux *mux;
static int guest, sockets[NR_SOCKETS];
static uint8_t bytes[MUX_WINDOW];

static void settle(void)
{
	struct pollfd work = { loop.epoll_fd, POLLIN, 0 };
	struct error err;

	for (int i = 0; poll(&work, 1, 0) > 0; i++) {
		fuzz_require(i < 1000);
		loop_dispatch(&loop, 0, &err);
	}
}

static void send_frame(struct fuzz_input *input)
{
	struct mux_frame frame = { fuzz_u8(input) % 5, fuzz_u8(input) };
	size_t first_part = fuzz_u8(input) % sizeof(frame);

	frame.size = (uint32_t)fuzz_u8(input) << fuzz_u8(input) % 25;
	send(guest, &frame, first_part, 0);
	settle();
	send(guest, (uint8_t *)&frame + first_part, sizeof(frame) - first_part, 0);
	if (frame.type == MUX_DATA)
		send(guest, bytes, min_u64(frame.size, sizeof(bytes)), 0);
}

static void send_noise(struct fuzz_input *input)
{
	struct fuzz_input noise = fuzz_take(input, fuzz_u8(input));

	if (noise.size)
		send(guest, noise.data, noise.size, 0);
}

static void read_link(struct fuzz_input *input)
{
	recv(guest, bytes, sizeof(bytes), 0);
}

static void open_session(struct fuzz_input *input)
{
	int *ports = &sockets[fuzz_below(input, NR_SESSIONS) * NR_PORTS];
	struct error err;

	for (int port = 0; port < NR_PORTS; port++)
		close_fd(&ports[port]);
	mux_open(mux, ports, &err);
}

static void use_socket(struct fuzz_input *input)
{
	int *socket = &sockets[fuzz_below(input, NR_SOCKETS)];
	uint8_t how = fuzz_u8(input);

	if (how < 0x20)
		close_fd(socket);
	else if (how & 1)
		send(*socket, bytes, how * sizeof(bytes) / 256, MSG_NOSIGNAL);
	else
		recv(*socket, bytes, how * sizeof(bytes) / 256, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const steps[])(struct fuzz_input *) = { open_session, send_frame, use_socket,
							      read_link, send_noise };
	struct fuzz_input input = { data, size };
	struct error err;
	int link[2];

	memset(sockets, -1, sizeof(sockets));
	fuzz_require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, link) == 0);
	guest = link[1];
	fuzz_require(!loop_create(&loop, &err) && !mux_create(&mux, &loop, link[0], NULL, &err));
	for (int i = 0; input.size && i < 100; i++) {
		fuzz_pick(&input, steps)(&input);
		settle();
	}

	mux_destroy(mux);
	for (size_t i = 0; i < ARRAY_SIZE(sockets); i++) {
		fuzz_require(sockets[i] < 0 ||
			     poll(&(struct pollfd){ sockets[i], 0, 0 }, 1, 0) == 1);
		close_fd(&sockets[i]);
	}
	loop_destroy(&loop);
	close(link[0]);
	close(link[1]);
	return 0;
}
