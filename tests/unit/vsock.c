// SPDX-License-Identifier: Apache-2.0
/* virtio-vsock, between a scripted guest and sockets in a directory of the test's own. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/listener.h"
#include "devices/virtio/vsock.h"
#include "devices/vsock/connection.h"
#include "driver.h"

#define OP(name)   VIRTIO_VSOCK_OP_##name
#define NO_RECEIVE VIRTIO_VSOCK_SHUTDOWN_RCV
#define NO_SEND	   VIRTIO_VSOCK_SHUTDOWN_SEND
#define HOST_PORT  52
#define GUEST_PORT 1000

enum {
	RX,
	TX,
	EVENT
};

struct packet {
	struct virtio_vsock_hdr header;
	uint8_t data[4096];
};

static struct driver *driver;
static struct listener service; /* on HOST_PORT */
static struct packet *incoming, *outgoing;
static bool offered;
static struct virtio_vsock_hdr next; /* what the guest's next packet has beside its op and data */

static int create(const char *path, struct error *err)
{
	virtio_destroy(driver->device);
	return virtio_vsock_create(&driver->device, &driver->host, path, err);
}

static int set_up(void **state)
{
	struct error err;

	require(driver_set_up(state) == 0);
	driver = *state;
	require(create("v", &err) == 0 && listener_open(&service, "v_52", &err) == 0);
	driver_start(driver, UINT64_MAX);
	incoming = driver_alloc(driver, sizeof(*incoming));
	outgoing = driver_alloc(driver, sizeof(*outgoing));
	offered = false;
	next = (struct virtio_vsock_hdr){ VSOCK_GUEST_CID,
					  VSOCK_HOST_CID,
					  GUEST_PORT,
					  HOST_PORT,
					  .type = VIRTIO_VSOCK_TYPE_STREAM,
					  .buf_alloc = 256 * KiB };
	return 0;
}

static int tear_down(void **state)
{
	listener_close(&service);
	return driver_tear_down(state);
}

/* Whether the device has taken the packet. */
static bool submit(uint16_t op, const void *data, uint32_t size)
{
	struct vring_used_elem answer;

	outgoing->header = next;
	outgoing->header.op = op;
	outgoing->header.len += size;
	memcpy(outgoing->data, data ?: "", size);
	driver_submit(driver, TX, &(struct driver_buffer){ outgoing, 44 + size }, 1);
	driver_run(driver, 0);
	return driver_poll(driver, TX, &answer);
}

static void say(uint16_t op)
{
	assert_true(submit(op, NULL, 0));
}

/* The op of the next packet for the guest, or 0. The header arrives in two pieces. */
static uint16_t hear(void)
{
	struct driver_buffer buffers[] = {
		{ incoming, 10, true },
		{ (uint8_t *)incoming + 10, sizeof(*incoming) - 10, true },
	};
	struct vring_used_elem answer;

	if (!offered)
		driver_submit(driver, RX, buffers, 2);
	driver_run(driver, 0);
	offered = !driver_poll(driver, RX, &answer);
	if (offered)
		return 0;
	assert_int_equal(answer.len, 44 + incoming->header.len);
	assert_int_equal(incoming->header.dst_cid, next.src_cid);
	return incoming->header.op;
}

static void assert_hears(const char *data)
{
	assert_int_equal(hear(), OP(RW));
	assert_int_equal(incoming->header.len, strlen(data));
	assert_memory_equal(incoming->data, data, strlen(data));
}

/* "" is the end of the stream. */
static void assert_reads(int fd, const char *text)
{
	char got[64] = "";

	assert_int_equal(read(fd, got, sizeof(got) - 1), strlen(text));
	assert_string_equal(got, text);
}

static void write_text(int fd, const char *text)
{
	assert_int_equal(send(fd, text, strlen(text), MSG_NOSIGNAL), strlen(text));
}

static int connect_from_guest(void)
{
	say(OP(REQUEST));
	assert_int_equal(hear(), OP(RESPONSE));
	return accept4(service.fd, NULL, NULL, SOCK_NONBLOCK);
}

static void the_host_connects_with_a_greeting(void **state)
{
	auto_close int fd = listener_connect("v");

	write_text(fd, "CONNECT 10");
	assert_int_equal(hear(), 0);
	write_text(fd, "00\nearly");
	assert_int_equal(hear(), OP(REQUEST));
	assert_int_equal(incoming->header.dst_port, GUEST_PORT);
	next.dst_port = incoming->header.src_port;
	assert_int_equal(hear(), 0);
	say(OP(RESPONSE));
	assert_reads(fd, "OK 1073741824\n");
	assert_hears("early");
	assert_true(submit(OP(RW), "late", 4));
	assert_reads(fd, "late");
}

static void a_snapshot_resets_connections_only_where_it_is_loaded(void **state)
{
	auto_close int before = connect_from_guest(), after = -1;
	struct state_buffer saved;
	struct error err;

	assert_true(submit(OP(RW), "one", 3));
	assert_reads(before, "one");
	driver_save(driver, &saved);
	assert_int_equal(read(before, &err, 1), -1);

	require(create("v", &err) == 0);
	driver_load(driver, &saved);
	assert_int_equal(hear(), OP(RST));
	assert_int_equal(incoming->header.src_port, HOST_PORT);
	assert_int_equal(incoming->header.dst_port, GUEST_PORT);
	after = connect_from_guest();
	write_text(after, "two");
	assert_hears("two");
}

static void a_driver_that_takes_events_hears_of_the_cut_before_any_packet(void **state)
{
	auto_close int fd = connect_from_guest();
	struct virtio_vsock_event *event = driver_alloc(driver, sizeof(*event));
	const struct driver_buffer buffer = { event, sizeof(*event), true };
	const struct vring *ring = &driver->queues[EVENT].ring;
	struct vring_used_elem answer;
	struct state_buffer saved;
	struct error err;

	for (int i = 0; i < 3; i++)
		driver_submit(driver, EVENT, &buffer, 1);
	driver_run(driver, 0);
	assert_false(driver_poll(driver, EVENT, &answer));

	/* The second snapshot is of a guest that has yet to act on the event. */
	for (int i = 0; i < 2; i++) {
		event->id = UINT32_MAX;
		driver_save(driver, &saved);
		require(create("v", &err) == 0);
		driver_load(driver, &saved);
		assert_int_equal(driver_wait(driver, EVENT).len, sizeof(*event));
		assert_int_equal(event->id, VIRTIO_VSOCK_EVENT_TRANSPORT_RESET);
		assert_int_equal(hear(), 0);
	}
	assert_int_equal(vring_avail_event(ring), ring->avail->idx);
	driver_submit(driver, EVENT, &buffer, 1);
	assert_int_equal(hear(), OP(RST));

	driver_save(driver, &saved);
	driver_load(driver, &saved);
	driver_run(driver, 0);
	assert_false(driver_poll(driver, EVENT, &answer));
}

static void a_bad_greeting_or_a_refusal_closes_the_socket(void **state)
{
	static const char *const greetings[] = {
		"HELLO 1\n",
		"CONNECT\n",
		"CONNECT 4294967296\n",
		"\n",
		"CONNECT 000000000000000000000000000000001\n",
	};
	auto_close int refused = listener_connect("v");

	for (size_t i = 0; i < ARRAY_SIZE(greetings); i++) {
		auto_close int fd = listener_connect("v");

		write_text(fd, greetings[i]);
		assert_int_equal(hear(), 0);
		assert_int_equal(send(fd, "x", 1, MSG_NOSIGNAL), -1);
	}
	write_text(refused, "connect 1000\r\n");
	assert_int_equal(hear(), OP(REQUEST));
	next.dst_port = incoming->header.src_port;
	say(OP(RST));
	assert_reads(refused, "");
}

static void packets_for_nobody_get_a_reset(void **state)
{
	say(OP(RW));
	assert_int_equal(hear(), OP(RST));
	say(OP(RST));
	assert_int_equal(hear(), 0);
	next.type = VIRTIO_VSOCK_TYPE_SEQPACKET;
	say(OP(REQUEST));
	assert_int_equal(hear(), OP(RST));
	next.type = VIRTIO_VSOCK_TYPE_STREAM;
	next.dst_port = 53;
	say(OP(REQUEST));
	assert_int_equal(hear(), OP(RST));
	assert_int_equal(incoming->header.src_port, 53);
	assert_int_equal(incoming->header.dst_port, GUEST_PORT);
}

static void the_guests_credit_is_respected(void **state)
{
	auto_close int fd = -1;

	next.buf_alloc = 4;
	fd = connect_from_guest();
	write_text(fd, "abcdefg");
	assert_hears("abcd");
	assert_int_equal(hear(), OP(CREDIT_REQUEST));
	say(OP(CREDIT_UPDATE));
	assert_int_equal(hear(), 0);
	next.fwd_cnt = 2;
	say(OP(CREDIT_UPDATE));
	assert_hears("ef");
}

/* Buffers of unequal sizes, of which the fourth is in two pieces and so starts the second read. */
static void a_stream_is_cut_to_the_buffers_and_the_credit(void **state)
{
	static const uint32_t rooms[] = { 3, 1, 5, 4, 8, 8 };
	static const char *const expected[] = { "abc", "d", "efghi", "jklm", "no" };
	struct packet *packets = driver_alloc(driver, ARRAY_SIZE(rooms) * sizeof(*packets));
	struct vring_used_elem answer;
	auto_close int fd = -1;

	next.buf_alloc = 15;
	fd = connect_from_guest();
	for (size_t i = 0; i < ARRAY_SIZE(rooms); i++) {
		const struct driver_buffer buffers[] = {
			{ &packets[i], i == 3 ? 44 : 44 + rooms[i], true },
			{ packets[i].data, rooms[i], true },
		};

		driver_submit(driver, RX, buffers, i == 3 ? 2 : 1);
	}
	write_text(fd, "abcdefghijklmnopqrstuvwxyz");
	driver_run(driver, 0);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		assert_true(driver_poll(driver, RX, &answer));
		assert_int_equal(answer.len, 44 + strlen(expected[i]));
		assert_int_equal(packets[i].header.len, strlen(expected[i]));
		assert_int_equal(packets[i].header.dst_port, GUEST_PORT);
		assert_string_equal((char *)packets[i].data, expected[i]);
	}
	assert_true(driver_poll(driver, RX, &answer));
	assert_int_equal(packets[5].header.op, OP(CREDIT_REQUEST));
}

static void each_direction_closes_by_itself(void **state)
{
	auto_close int first = connect_from_guest(), second = -1;

	next.flags = NO_SEND;
	say(OP(SHUTDOWN));
	assert_reads(first, "");
	write_text(first, "answer");
	close_fd(&first);
	assert_hears("answer");
	assert_int_equal(hear(), OP(SHUTDOWN));
	assert_int_equal(incoming->header.flags, NO_SEND | NO_RECEIVE);

	second = connect_from_guest();
	shutdown(second, SHUT_WR);
	assert_int_equal(hear(), OP(SHUTDOWN));
	assert_int_equal(incoming->header.flags, NO_SEND);
	assert_true(submit(OP(RW), "answer", 6));
	next.flags = NO_SEND | NO_RECEIVE;
	say(OP(SHUTDOWN));
	assert_int_equal(hear(), OP(RST));
	assert_reads(second, "answer");
	assert_reads(second, "");
}

/* Send numbered pages to a host that does not read, for as long as there is credit. */
static uint32_t fill_window(void)
{
	uint32_t page[1024] = { 0 }, forwarded = 0;

	for (; page[0] * sizeof(page) - forwarded < VSOCK_WINDOW; page[0]++) {
		assert_true(submit(OP(RW), page, sizeof(page)));
		say(OP(CREDIT_REQUEST));
		while (hear() == OP(CREDIT_UPDATE))
			forwarded = incoming->header.fwd_cnt;
	}
	assert_true(forwarded > 0);
	return page[0];
}

static void assert_reads_pages(int fd, uint32_t count)
{
	uint32_t page[1024];

	for (uint32_t i = 0; i < count; i++) {
		for (size_t done = 0; done < sizeof(page);) {
			ssize_t got;

			driver_run(driver, 0);
			got = read(fd, (uint8_t *)page + done, sizeof(page) - done);
			require(got > 0);
			done += (size_t)got;
		}
		assert_int_equal(page[0], i);
	}
	assert_reads(fd, "");
}

static void a_slow_reader_gets_the_backlog_and_then_the_end(void **state)
{
	auto_close int fd = connect_from_guest();
	uint32_t count = fill_window();

	next.flags = NO_SEND;
	say(OP(SHUTDOWN));
	assert_reads_pages(fd, count);
	assert_int_equal(hear(), OP(CREDIT_UPDATE));
}

/* Neither the packets nor the reads divide the window, so both straddle the end of the ring. */
static void a_backlog_that_never_empties_keeps_its_order(void **state)
{
	auto_close int fd = connect_from_guest();
	uint32_t words[1001], sent = 0, received = 0, forwarded = 0;

	while (received < 4 * VSOCK_WINDOW / sizeof(*words)) {
		while (sent * sizeof(*words) + sizeof(words) - forwarded <= VSOCK_WINDOW) {
			for (size_t i = 0; i < ARRAY_SIZE(words); i++)
				words[i] = sent++;
			assert_true(submit(OP(RW), words, sizeof(words)));
		}
		for (size_t done = 0; done < sizeof(words);) {
			ssize_t got = read(fd, (uint8_t *)words + done, sizeof(words) - done);

			require(got > 0);
			done += (size_t)got;
			driver_run(driver, 0);
		}
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			require(words[i] == received++);
		while (hear() == OP(CREDIT_UPDATE))
			forwarded = incoming->header.fwd_cnt;
	}
}

static void the_backlog_outlives_the_guest(void **state)
{
	auto_close int fd = connect_from_guest();
	uint32_t count = fill_window();

	virtio_destroy(driver->device);
	driver->device = NULL;
	assert_reads_pages(fd, count);
	assert_int_equal(driver->nr_messages, 0);
}

static void a_guest_that_breaks_the_rules_loses_the_connection(void **state)
{
	auto_close int greedy = connect_from_guest(), liar = -1;
	uint32_t count = fill_window();

	assert_true(submit(OP(RW), "x", 1));
	assert_int_equal(hear(), OP(RST));
	assert_reads_pages(greedy, count);

	liar = connect_from_guest();
	next.len = 1;
	assert_true(submit(OP(RW), "x", 1));
	assert_int_equal(hear(), OP(RST));
	assert_reads(liar, "");
}

static void connections_are_bounded(void **state)
{
	auto_close int client = -1;

	for (int i = 0; i < VSOCK_MAX_CONNECTIONS; i++, next.src_port++) {
		say(OP(REQUEST));
		assert_int_equal(hear(), OP(RESPONSE));
	}
	say(OP(REQUEST));
	assert_int_equal(hear(), OP(RST));
	client = listener_connect("v");
	driver_run(driver, 0);
	assert_reads(client, "");
	assert_int_equal(driver->nr_messages, 1);

	next.src_port--;
	say(OP(RST));
	say(OP(REQUEST));
	assert_int_equal(hear(), OP(RESPONSE));
}

static void a_guest_that_takes_no_answers_has_to_wait(void **state)
{
	uint32_t taken = 0;

	for (next.src_port = 0; submit(OP(RW), NULL, 0); next.src_port++)
		require(++taken < 2 * VSOCK_MAX_CONNECTIONS);
	for (uint32_t port = 0; port <= taken; port++) {
		assert_int_equal(hear(), OP(RST));
		assert_int_equal(incoming->header.dst_port, port);
	}
}

static void random_packets_do_no_harm(void **state)
{
	uint64_t seed = 7;

	for (int round = 0; round < 3000; round++) {
		auto_close int fd = accept4(service.fd, NULL, NULL, SOCK_NONBLOCK);

		if (fd >= 0)
			send(fd, "data", 4, MSG_NOSIGNAL);
		next.src_port = (uint32_t)random_below(&seed, 4);
		next.flags = (uint32_t)random_next(&seed);
		next.buf_alloc = (uint32_t)(random_next(&seed) >> random_below(&seed, 64));
		next.fwd_cnt = (uint32_t)(random_next(&seed) >> random_below(&seed, 64));
		assert_true(submit((uint16_t)random_below(&seed, 9), "data", round % 2 ? 4 : 0));
		while (hear())
			;
	}
	driver_start(driver, UINT64_MAX);
	offered = false;
	close(connect_from_guest());
}

static void the_socket_is_private_and_replaces_only_a_stale_one(void **state)
{
	char long_name[109] = "";
	struct listener stale;
	struct error err;
	struct stat file;

	assert_int_equal(stat("v", &file), 0);
	assert_int_equal(file.st_mode, S_IFSOCK | 0600);
	assert_int_equal(create("v_52", &err), -EADDRINUSE);
	assert_int_equal(access("v", F_OK), -1);

	close(creat("file", 0600));
	assert_int_equal(create("file", &err), -EEXIST);
	assert_contains(err.text, "not a socket");
	assert_int_equal(create("missing/v", &err), -ENOENT);
	assert_int_equal(create(memset(long_name, 'x', 108), &err), -ENAMETOOLONG);

	require(listener_open(&stale, "v", &err) == 0);
	close(stale.fd);
	assert_int_equal(create("v", &err), 0);

	/* What has taken its place is not ours to remove. */
	assert_int_equal(rename("file", "v"), 0);
	assert_int_equal(create("w", &err), 0);
	assert_int_equal(unlink("v"), 0);
}

#define vsock_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static void the_guest_has_the_address_that_it_is_given(void **state)
{
	virtio_vsock_set_cid(driver->device, 77);
	assert_int_equal(virtio_read_config(driver->device, 0, 8), 77);
	say(OP(REQUEST));
	assert_int_equal(hear(), 0);
	next.src_cid = 77;
	say(OP(REQUEST));
	assert_int_equal(hear(), OP(RESPONSE));
	assert_int_equal(driver->device->traffic.rx.requests, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		vsock_test(the_host_connects_with_a_greeting),
		vsock_test(a_snapshot_resets_connections_only_where_it_is_loaded),
		vsock_test(a_driver_that_takes_events_hears_of_the_cut_before_any_packet),
		vsock_test(a_bad_greeting_or_a_refusal_closes_the_socket),
		vsock_test(the_guest_has_the_address_that_it_is_given),
		vsock_test(packets_for_nobody_get_a_reset),
		vsock_test(the_guests_credit_is_respected),
		vsock_test(a_stream_is_cut_to_the_buffers_and_the_credit),
		vsock_test(each_direction_closes_by_itself),
		vsock_test(a_slow_reader_gets_the_backlog_and_then_the_end),
		vsock_test(a_backlog_that_never_empties_keeps_its_order),
		vsock_test(the_backlog_outlives_the_guest),
		vsock_test(a_guest_that_breaks_the_rules_loses_the_connection),
		vsock_test(connections_are_bounded),
		vsock_test(a_guest_that_takes_no_answers_has_to_wait),
		vsock_test(random_packets_do_no_harm),
		vsock_test(the_socket_is_private_and_replaces_only_a_stale_one),
	};
	char directory[] = "/tmp/vmm-vsock-XXXXXX";
	int failed;

	if (!mkdtemp(directory) || chdir(directory) < 0)
		return 1;
	umask(0);
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	return failed || rmdir(directory) < 0;
}
