// SPDX-License-Identifier: Apache-2.0
/* The console's ports, between a driver and sockets. */
#include <linux/virtio_console.h>
#include <sys/socket.h>

#include "devices/virtio/console.h"
#include "driver.h"

/* The tests use port 1. */
enum {
	CONTROL_RECEIVE = 2,
	CONTROL_TRANSMIT,
	RECEIVE,
	TRANSMIT
};

static int sockets[2][2];
#define PEER sockets[1][1]

static int set_up(void **state)
{
	struct console_port_config ports[] = { { "zero" }, { "one" } };
	struct driver *driver;
	struct error err;

	require(driver_set_up(state) == 0);
	driver = *state;
	for (int i = 0; i < 2; i++) {
		require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets[i]) == 0);
		ports[i].socket = sockets[i][0];
	}
	require(virtio_console_create(&driver->device, &driver->host, ports, 2, &err) == 0);
	driver_start(driver, UINT64_MAX);
	return 0;
}

static int tear_down(void **state)
{
	driver_tear_down(state);
	for (int i = 0; i < 4; i++)
		close_fd(&sockets[i / 2][i % 2]);
	return 0;
}

static void *offer(struct driver *driver, uint16_t queue, const void *data, uint32_t size)
{
	struct driver_buffer buffer = { driver_alloc(driver, size), size, !data };

	if (data)
		memcpy(buffer.data, data, size);
	driver_submit(driver, queue, &buffer, 1);
	return buffer.data;
}

static void say(struct driver *driver, uint32_t id, uint16_t event, uint16_t value)
{
	const struct virtio_console_control message = { id, event, value };

	offer(driver, CONTROL_TRANSMIT, &message, sizeof(message));
	driver_wait(driver, CONTROL_TRANSMIT);
}

static void hear(struct driver *driver, uint32_t id, uint16_t event, uint16_t value,
		 const char *name)
{
	const struct virtio_console_control expected = { id, event, value };
	const char *message = offer(driver, CONTROL_RECEIVE, NULL, 64);

	assert_int_equal(driver_wait(driver, CONTROL_RECEIVE).len, sizeof(expected) + strlen(name));
	assert_memory_equal(message, &expected, sizeof(expected));
	assert_string_equal(message + sizeof(expected), name);
}

static bool is_answered(struct driver *driver, uint16_t queue)
{
	struct vring_used_elem answer;

	driver_run(driver, 0);
	return driver_poll(driver, queue, &answer);
}

static void ports_are_announced_once_however_often_asked(void **state)
{
	struct driver *driver = *state;

	for (int i = 0; i < 100; i++)
		say(driver, UINT32_MAX, VIRTIO_CONSOLE_DEVICE_READY, 1);
	hear(driver, 0, VIRTIO_CONSOLE_PORT_ADD, 1, "");
	hear(driver, 1, VIRTIO_CONSOLE_PORT_ADD, 1, "");
	say(driver, 1, VIRTIO_CONSOLE_PORT_READY, 1);
	hear(driver, 1, VIRTIO_CONSOLE_PORT_NAME, 1, "one");
	hear(driver, 1, VIRTIO_CONSOLE_PORT_OPEN, 1, "");
	offer(driver, CONTROL_RECEIVE, NULL, 64);
	assert_false(is_answered(driver, CONTROL_RECEIVE));
}

static void input_waits_for_an_open_port_and_for_buffers(void **state)
{
	struct driver *driver = *state;
	const char *first = offer(driver, RECEIVE, NULL, 4), *second;

	assert_int_equal(write(PEER, "abcdef", 6), 6);
	shutdown(PEER, SHUT_WR);
	assert_false(is_answered(driver, RECEIVE));
	say(driver, 1, VIRTIO_CONSOLE_PORT_OPEN, 1);
	assert_int_equal(driver_wait(driver, RECEIVE).len, 4);
	assert_memory_equal(first, "abcd", 4);

	/* This would never end if the loop spun on the readable socket. */
	driver_run(driver, 0);
	second = offer(driver, RECEIVE, NULL, 4);
	assert_int_equal(driver_wait(driver, RECEIVE).len, 2);
	assert_string_equal(second, "ef");
	offer(driver, RECEIVE, NULL, 4);
	hear(driver, 1, VIRTIO_CONSOLE_PORT_OPEN, 0, "");
}

static void output_waits_for_room_and_outlives_the_port(void **state)
{
	static uint8_t sent[3 * MiB], got[3 * MiB + 1];
	struct driver *driver = *state;
	uint64_t seed = 1;
	size_t size = 0;
	ssize_t length;

	for (size_t i = 0; i < sizeof(sent); i++)
		sent[i] = (uint8_t)random_next(&seed);
	say(driver, 1, VIRTIO_CONSOLE_PORT_OPEN, 1);
	for (size_t i = 0; i < 3; i++)
		offer(driver, TRANSMIT, sent + i * MiB, MiB);
	say(driver, 1, VIRTIO_CONSOLE_PORT_OPEN, 0);
	assert_false(is_answered(driver, TRANSMIT));

	while ((length = read(PEER, got + size, sizeof(got) - size))) {
		require(length > 0);
		size += (size_t)length;
		driver_run(driver, 0);
	}
	assert_int_equal(size, sizeof(sent));
	assert_memory_equal(got, sent, size);
}

static void a_reader_that_leaves_closes_the_port(void **state)
{
	static const uint8_t much[MiB];
	struct driver *driver = *state;

	offer(driver, TRANSMIT, much, sizeof(much));
	assert_false(is_answered(driver, TRANSMIT));
	close_fd(&PEER);
	assert_true(is_answered(driver, TRANSMIT));
	hear(driver, 1, VIRTIO_CONSOLE_PORT_OPEN, 0, "");
}

static void a_reset_forgets_a_half_sent_request(void **state)
{
	static uint8_t much[MiB];
	struct driver *driver = *state;

	offer(driver, TRANSMIT, much, sizeof(much));
	assert_false(is_answered(driver, TRANSMIT));
	driver_write(driver, VIRTIO_REG_STATUS, 0);
	while (read(PEER, much, sizeof(much)) > 0)
		driver_run(driver, 0);
	driver_start(driver, UINT64_MAX);
	offer(driver, TRANSMIT, "new", 3);
	driver_wait(driver, TRANSMIT);
	assert_int_equal(read(PEER, much, sizeof(much)), 3);
}

static void a_driver_without_multiport_has_the_first_port(void **state)
{
	struct driver *driver = *state;

	driver_start(driver, 0);
	assert_int_equal(write(sockets[0][1], "in", 2), 2);
	offer(driver, 0, NULL, 8);
	assert_int_equal(driver_wait(driver, 0).len, 2);
}

static void nonsense_is_survived(void **state)
{
	struct driver *driver = *state;
	uint64_t seed = 2;

	for (int i = 0; i < 20000; i++) {
		const struct virtio_console_control message = {
			(uint32_t)random_below(&seed, 12) - 1,
			(uint16_t)random_below(&seed, 9),
			(uint16_t)random_below(&seed, 2),
		};

		offer(driver, (uint16_t)random_below(&seed, 6),
		      random_below(&seed, 2) ? &message : NULL,
		      1 + (uint32_t)random_below(&seed, sizeof(message)));
		driver_run(driver, 0);
		if (i % 50 == 0)
			driver_start(driver, random_next(&seed));
	}
	driver_start(driver, UINT64_MAX);
	say(driver, 0, VIRTIO_CONSOLE_DEVICE_READY, 1);
	hear(driver, 0, VIRTIO_CONSOLE_PORT_ADD, 1, "");
}

#define console_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		console_test(ports_are_announced_once_however_often_asked),
		console_test(input_waits_for_an_open_port_and_for_buffers),
		console_test(output_waits_for_room_and_outlives_the_port),
		console_test(a_reader_that_leaves_closes_the_port),
		console_test(a_reset_forgets_a_half_sent_request),
		console_test(a_driver_without_multiport_has_the_first_port),
		console_test(nonsense_is_survived),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
