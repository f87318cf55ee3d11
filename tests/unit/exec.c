// SPDX-License-Identifier: Apache-2.0
/* Both ends of the mux, and the library's side of `vmm exec`, with the test as the guest. */
#include "vmm/command/exec.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "unit.h"
#include "vmm/vmm.h"

#define PATIENCE_NS (60 * NS_PER_SEC)

static struct loop loop;
static struct mux *host, *guest;
static int link_ends[2], guest_ports[MUX_MAX_SESSIONS + 1][NR_PORTS];
static size_t nr_opened;
static struct error err;

static void on_open(int sockets[NR_PORTS])
{
	memcpy(guest_ports[nr_opened++], sockets, sizeof(guest_ports[0]));
}

static void close_ports(int ports[NR_PORTS])
{
	for (int port = 0; port < NR_PORTS; port++)
		close_fd(&ports[port]);
}

static int set_up(void **state)
{
	nr_opened = 0;
	return socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, link_ends) ||
	       loop_create(&loop, &err) || mux_create(&host, &loop, link_ends[0], NULL, &err) ||
	       mux_create(&guest, &loop, link_ends[1], on_open, &err);
}

static int tear_down(void **state)
{
	while (nr_opened)
		close_ports(guest_ports[--nr_opened]);
	mux_destroy(host);
	mux_destroy(guest);
	loop_destroy(&loop);
	return close(link_ends[0]) || close(link_ends[1]);
}

/* A mux that has nothing to do must not keep the loop busy. */
static void settle(void)
{
	struct pollfd work = { loop.epoll_fd, POLLIN, 0 };

	for (int i = 0; poll(&work, 1, 0) > 0; i++) {
		require(i < 10000);
		loop_dispatch(&loop, 0, &err);
	}
}

static void every_byte_arrives_though_another_reader_stalls(void **state)
{
	static uint8_t sent[2 * MiB], received[sizeof(sent) + 1];
	size_t nr_sent = 0, nr_received = 0;
	int ports[NR_PORTS];
	uint64_t seed = 1;
	ssize_t got;

	for (size_t i = 0; i < sizeof(sent); i += 8)
		store_le(sent + i, 8, random_next(&seed));
	require(mux_open(host, ports, &err) == 0);
	settle();
	for (size_t taken = 0; (got = write(guest_ports[0][PORT_STDERR], sent, 64 * KiB)) > 0;) {
		taken += (size_t)got;
		require(taken < 64 * MiB);
		settle();
	}

	do {
		size_t size = min_u64(random_below(&seed, 300 * KiB), sizeof(sent) - nr_sent);

		got = size ? write(guest_ports[0][PORT_STDOUT], sent + nr_sent, size) : 0;
		nr_sent += got > 0 ? (size_t)got : 0;
		if (nr_sent == sizeof(sent))
			close_fd(&guest_ports[0][PORT_STDOUT]);
		settle();
		got = read(ports[PORT_STDOUT], received + nr_received,
			   min_u64(1 + random_below(&seed, 100 * KiB),
				   sizeof(received) - nr_received));
		nr_received += got > 0 ? (size_t)got : 0;
	} while (got);
	assert_int_equal(nr_received, sizeof(sent));
	assert_memory_equal(received, sent, sizeof(sent));
	close_ports(ports);
}

static void a_session_that_has_ended_makes_room(void **state)
{
	int ports[MUX_MAX_SESSIONS][NR_PORTS], extra[NR_PORTS];

	for (size_t i = 0; i < MUX_MAX_SESSIONS; i++)
		require(mux_open(host, ports[i], &err) == 0);
	assert_int_equal(mux_open(host, extra, &err), -EMFILE);
	close_ports(ports[7]);
	settle();
	assert_int_equal(read(guest_ports[7][PORT_CONTROL], extra, 1), 0);
	assert_int_equal(mux_open(host, ports[7], &err), 0);
	settle();
	assert_int_equal(nr_opened, MUX_MAX_SESSIONS + 1);
	for (size_t i = 0; i < MUX_MAX_SESSIONS; i++)
		close_ports(ports[i]);
}

static void a_guest_that_exceeds_its_credit_is_cut_off(void **state)
{
	const struct mux_frame frame = { MUX_DATA, PORT_STDOUT, MUX_WINDOW + 1 };
	int ports[NR_PORTS], more[NR_PORTS];

	require(mux_open(host, ports, &err) == 0);
	settle();
	require(write(link_ends[1], &frame, sizeof(frame)) == sizeof(frame));
	settle();
	assert_int_equal(read(ports[PORT_CONTROL], more, 1), 0);
	assert_int_equal(mux_open(host, more, &err), -ESHUTDOWN);
	close_ports(ports);
}

static void say(enum message_type type, uint32_t value)
{
	const struct message message = { type, value };

	require(write(guest_ports[0][PORT_CONTROL], &message, sizeof(message)) == sizeof(message));
}

/* The guest's command writes "hi" and exits with 3. Returns what vmm_exec_wait() does. */
static int run_command(bool guest_dies)
{
	auto_close int ticket = exec_issue_ticket(host, &err);
	uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
	struct vmm_exec *exec, *second;
	char text[4096] = "";
	int ends[2], ret;

	require(pipe(ends) == 0);
	require(vmm_exec_create(&exec, ticket, (const char *[]){ "echo", NULL },
				(const char *[]){ "A=b", NULL }, (int[]){ -1, ends[1], -1 }) == 0);
	assert_int_equal(vmm_exec_create(&second, ticket, NULL, NULL, (int[]){ -1, -1, -1 }),
			 -EBADF);
	assert_int_equal(vmm_exec_signal(exec, SIGINT), -ESRCH);
	settle();
	require(read(guest_ports[0][PORT_CONTROL], text, sizeof(text)) > 0);
	assert_non_null(memmem(text, sizeof(text), "\2A=b\0\0\1echo", 11));

	say(MESSAGE_STARTED, 0);
	require(write(guest_ports[0][PORT_STDOUT], "hi", 3) == 3);
	say(MESSAGE_ENDED, W_EXITCODE(3, 0));
	settle();
	assert_int_equal(vmm_exec_wait(exec, 0), -ETIMEDOUT);
	for (int port = 0; !guest_dies && port < PORT_CONTROL; port++)
		close_fd(&guest_ports[0][port]);
	if (guest_dies)
		mux_stop(host);
	do {
		settle();
		ret = vmm_exec_wait(exec, 10);
	} while (ret == -ETIMEDOUT && clock_now_ns() < deadline_ns);

	vmm_exec_destroy(exec);
	require(close(ends[1]) == 0 && read(ends[0], text, sizeof(text)) == 3 &&
		close(ends[0]) == 0);
	assert_string_equal(text, "hi");
	return ret;
}

static void the_status_comes_after_the_output(void **state)
{
	assert_int_equal(run_command(false), W_EXITCODE(3, 0));
}

static void output_that_may_be_cut_short_is_an_error(void **state)
{
	assert_int_equal(run_command(true), -ECONNRESET);
}

#define mux_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		mux_test(every_byte_arrives_though_another_reader_stalls),
		mux_test(a_session_that_has_ended_makes_room),
		mux_test(a_guest_that_exceeds_its_credit_is_cut_off),
		mux_test(the_status_comes_after_the_output),
		mux_test(output_that_may_be_cut_short_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
