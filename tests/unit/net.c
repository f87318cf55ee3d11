// SPDX-License-Identifier: Apache-2.0
/* virtio-net, on a link whose queues are socket pairs. */
#include <sys/socket.h>

#include "devices/virtio/net.h"
#include "driver.h"

#define MERGING BIT(VIRTIO_NET_F_MRG_RXBUF)
#define ALL	UINT64_MAX

enum {
	RX,
	TX
};

static struct fake {
	struct net_link link;
	int peers[2];
	uint64_t offloads;
	unsigned int active;
} fake;

static ssize_t fake_receive(struct net_link *link, unsigned int queue,
			    uint8_t packet[NET_MAX_PACKET])
{
	ssize_t got = read(link->fds[queue], packet, NET_MAX_PACKET);

	return got < 0 ? -errno : got ?: -EPIPE;
}

static bool fake_send(struct net_link *link, unsigned int queue, struct iov *packet)
{
	return writev(link->fds[queue], packet->pieces, (int)packet->count) >= 0;
}

static void fake_set_offloads(struct net_link *link, uint64_t features)
{
	fake.offloads = features;
}

static void fake_set_queues(struct net_link *link, unsigned int count)
{
	fake.active = count;
}

static void fake_explain(struct net_link *link, int code, struct error *err)
{
	error_format(err, "the cable is cut");
}

static void fake_destroy(struct net_link *link)
{
	for (int i = 0; i < 2; i++) {
		close_fd(&link->fds[i]);
		close_fd(&fake.peers[i]);
	}
}

static void create(struct driver *driver, uint8_t last_of_mac)
{
	static const struct net_link_ops ops = { fake_receive,	  fake_send,	fake_set_offloads,
						 fake_set_queues, fake_explain, fake_destroy };
	struct error err;

	fake = (struct fake){ { &ops, .nr_queues = 2 } };
	for (int i = 0; i < 2; i++) {
		int pair[2];

		require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair) == 0);
		fake.link.fds[i] = pair[0];
		fake.peers[i] = pair[1];
	}
	require(virtio_net_create(&driver->device, &driver->host, &fake.link,
				  (const uint8_t[]){ 2, 1, 2, 3, 4, last_of_mac }, &err) == 0);
}

static struct driver *start(void **state, uint64_t features)
{
	create(*state, 5);
	driver_start(*state, features);
	return *state;
}

static const uint8_t *arrive(unsigned int queue, size_t size, uint8_t flags, uint8_t gso)
{
	static uint8_t packet[NET_MAX_PACKET];
	uint64_t seed = size;

	for (size_t i = NET_HEADER_SIZE; i < size; i++)
		packet[i] = (uint8_t)random_next(&seed);
	packet[0] = flags;
	packet[1] = gso;
	assert_int_equal(write(fake.peers[queue], packet, size), size);
	return packet;
}

static uint8_t *offer(struct driver *driver, uint16_t queue, uint32_t size)
{
	struct driver_buffer buffer = { driver_alloc(driver, size), size, queue % 2 == RX };

	driver_submit(driver, queue, &buffer, 1);
	return buffer.data;
}

static void assert_silent(struct driver *driver, uint16_t queue)
{
	struct vring_used_elem answer;

	driver_run(driver, 0);
	assert_false(driver_poll(driver, queue, &answer));
}

static uint8_t command(struct driver *driver, uint16_t queue, uint8_t class, uint64_t value)
{
	uint8_t *bytes = driver_alloc(driver, 11);
	struct driver_buffer buffers[] = { { bytes, 10 }, { bytes + 10, 1, true } };

	bytes[0] = class;
	store_le(bytes + 2, 8, value);
	bytes[10] = 0xff;
	driver_submit(driver, queue, buffers, 2);
	assert_int_equal(driver_wait(driver, queue).len, 1);
	return bytes[10];
}

static void a_large_packet_waits_for_enough_buffers(void **state)
{
	struct driver *driver = start(state, ALL);
	const uint8_t *packet = arrive(0, 2500, 0, 0);
	uint8_t *first = offer(driver, RX, 1024);

	offer(driver, RX, 1024);
	assert_silent(driver, RX);
	offer(driver, RX, 1024);
	assert_int_equal(driver_wait(driver, RX).len, 1024);
	assert_int_equal(driver_wait(driver, RX).len, 1024);
	assert_int_equal(driver_wait(driver, RX).len, 452);
	assert_int_equal(load_le(first + 10, 2), 3);
	assert_memory_equal(first + 12, packet + 12, 2500 - 12);
}

static void a_guest_that_always_has_buffers_is_never_starved(void **state)
{
	struct driver *driver = start(state, ALL);
	struct driver_buffer buffer = { driver_alloc(driver, 100), 100, true };

	driver_submit(driver, RX, &buffer, 1);
	for (int i = 0; i < 1000; i++) {
		driver_submit(driver, RX, &buffer, 1);
		arrive(0, 100, 0, 0);
		assert_int_equal(driver_wait(driver, RX).len, 100);
	}
	assert_int_equal(driver->device->traffic.events[EVENT_STARVATIONS], 0);
}

static void the_header_may_be_split_anywhere(void **state)
{
	struct driver *driver = start(state, ALL);
	uint8_t *a = driver_alloc(driver, 11), *b = driver_alloc(driver, 100);
	const uint8_t *packet = arrive(0, 80, 0, 0);

	b[0] = 0xff;
	driver_submit(driver, RX, (struct driver_buffer[]){ { a, 11, true }, { b, 100, true } }, 2);
	assert_int_equal(driver_wait(driver, RX).len, 80);
	assert_int_equal(a[10] | b[0] << 8, 1);
	assert_memory_equal(b + 1, packet + 12, 68);
}

static void what_can_never_fit_is_dropped(void **state)
{
	struct driver *driver = start(state, ALL & ~MERGING);

	arrive(0, 2000, 0, 0);
	arrive(0, 100, 0, 0);
	offer(driver, RX, 1526);
	assert_int_equal(driver_wait(driver, RX).len, 100);

	driver_start(driver, ALL);
	arrive(0, 60000, 0, 0);
	arrive(0, 30, 0, 0);
	for (int i = 0; i < driver->device->queue_size; i++)
		offer(driver, RX, 32);
	assert_int_equal(driver_wait(driver, RX).len, 30);
}

static void a_buffer_without_room_for_a_header_fails_the_device(void **state)
{
	struct driver *driver = start(state, ALL);

	arrive(0, 100, 0, 0);
	offer(driver, RX, 11);
	assert_silent(driver, RX);
	assert_contains(driver->message, "smaller than a header");
}

static void offloads_are_those_that_the_guest_has_asked_for(void **state)
{
	struct driver *driver = start(state, ALL);
	uint8_t *buffer = offer(driver, RX, 200);

	assert_true(fake.offloads & BIT(VIRTIO_NET_F_GUEST_TSO4));
	arrive(0, 100, VIRTIO_NET_HDR_F_NEEDS_CSUM, VIRTIO_NET_HDR_GSO_TCPV4);
	driver_wait(driver, RX);
	assert_int_equal(buffer[1], VIRTIO_NET_HDR_GSO_TCPV4);

	assert_int_equal(command(driver, 4, VIRTIO_NET_CTRL_GUEST_OFFLOADS, 1), VIRTIO_NET_ERR);
	assert_int_equal(command(driver, 4, VIRTIO_NET_CTRL_GUEST_OFFLOADS, 0), VIRTIO_NET_OK);
	assert_int_equal(fake.offloads, 0);
	arrive(0, 100, VIRTIO_NET_HDR_F_NEEDS_CSUM, VIRTIO_NET_HDR_GSO_TCPV4);
	arrive(0, 101, VIRTIO_NET_HDR_F_DATA_VALID, 0);
	buffer = offer(driver, RX, 200);
	assert_int_equal(driver_wait(driver, RX).len, 101);
	assert_int_equal(buffer[0], 0);
}

static void the_guest_chooses_how_many_queues_run(void **state)
{
	struct driver *driver = start(state, ALL);

	offer(driver, 2 + RX, 200);
	arrive(1, 100, 0, 0);
	assert_silent(driver, 2 + RX);
	assert_int_equal(command(driver, 4, VIRTIO_NET_CTRL_MQ, 0), VIRTIO_NET_ERR);
	assert_int_equal(command(driver, 4, VIRTIO_NET_CTRL_MQ, 3), VIRTIO_NET_ERR);
	assert_int_equal(fake.active, 1);
	assert_int_equal(command(driver, 4, VIRTIO_NET_CTRL_MQ, 2), VIRTIO_NET_OK);
	assert_int_equal(fake.active, 2);
	assert_int_equal(driver_wait(driver, 2 + RX).len, 100);

	/* Without the feature, the control queue is the third. */
	driver_start(driver, ALL & ~BIT(VIRTIO_NET_F_MQ));
	assert_int_equal(fake.active, 1);
	assert_int_equal(command(driver, 2, VIRTIO_NET_CTRL_MQ, 2), VIRTIO_NET_ERR);
}

static void a_full_link_holds_the_guest_back_and_loses_nothing(void **state)
{
	struct driver *driver = start(state, ALL);
	static uint8_t packet[NET_MAX_PACKET];
	struct vring_used_elem answer;
	int taken = 0;

	offer(driver, TX, NET_HEADER_SIZE + ETH_HLEN - 1);
	offer(driver, TX, NET_MAX_PACKET + 1);
	for (int i = 0; i < 200; i++)
		offer(driver, TX, 30000)[20] = (uint8_t)i;
	driver_run(driver, 0);
	while (driver_poll(driver, TX, &answer))
		taken++;
	assert_in_range(taken, 3, 199);
	for (int i = 0; i < 200; i++) {
		assert_int_equal(read(fake.peers[0], packet, sizeof(packet)), 30000);
		assert_int_equal(packet[20], i);
		driver_run(driver, 0);
	}
}

static void a_lost_link_goes_down_and_is_reported_once(void **state)
{
	struct driver *driver = start(state, ALL);
	size_t status = offsetof(struct virtio_net_config, status);

	assert_int_equal(virtio_read_config(driver->device, status, 2), VIRTIO_NET_S_LINK_UP);
	close_fd(&fake.peers[0]);
	driver_run(driver, 0);
	assert_int_equal(virtio_read_config(driver->device, status, 2), 0);
	assert_int_equal(driver->nr_config_interrupts, 1);

	driver_start(driver, ALL);
	offer(driver, TX, 100);
	driver_wait(driver, TX);
	assert_int_equal(driver->nr_messages, 1);
	assert_contains(driver->message, "the cable is cut");
}

static void frames_for_the_link_host_never_reach_the_link(void **state)
{
	const struct rate hourly = { 1, 3600 * NS_PER_SEC };
	struct segment syn = { .to = { { 0 }, LINK_HOST_PORT, { 7 } }, .flags = TH_SYN }, answer;
	struct driver *driver = start(state, ALL);
	struct virtio_device *device = driver->device;
	uint8_t packet[200], *sent;
	struct error err;

	require(virtio_net_add_link_host(device, syn.to.address, (struct tcp_service){ 0 }, &err) ==
			0 &&
		virtio_set_limit(device, &device->traffic.rx, LIMIT_OPS, hourly, &err) == 0);
	frame_write_segment(offer(driver, TX, 100) + NET_HEADER_SIZE, &syn);
	/* The second is a repetition, which takes the timer, and no limit holds it up. */
	for (int i = 0; i < 2; i++) {
		const uint8_t *buffer = offer(driver, RX, 200);
		size_t size = driver_wait(driver, RX).len - NET_HEADER_SIZE;

		require(frame_read_segment(buffer + NET_HEADER_SIZE, size, &answer));
		assert_int_equal(answer.flags, TH_SYN | TH_ACK);
	}
	assert_int_equal(read(fake.peers[0], packet, sizeof(packet)), -1);
	assert_int_equal(device->traffic.events[EVENT_CONNECTS], 1);
	assert_int_equal(device->traffic.events[EVENT_CLOSES], 0);

	syn.to.address.s_addr++;
	sent = offer(driver, TX, 100);
	frame_write_segment(sent + NET_HEADER_SIZE, &syn);
	sent[99] = 1;
	driver_run(driver, 0);
	assert_int_equal(read(fake.peers[0], packet, sizeof(packet)), 100);
	assert_memory_equal(packet, sent, 100);
}

static void a_packet_that_waits_for_a_buffer_pays_once(void **state)
{
	const struct rate hourly = { 2, 3600 * NS_PER_SEC };
	struct driver *driver = start(state, ALL);
	struct error err;

	require(virtio_set_limit(driver->device, &driver->device->traffic.rx, LIMIT_OPS, hourly,
				 &err) == 0);
	for (uint32_t size = 100; size < 103; size++)
		arrive(0, size, 0, 0);
	for (uint32_t size = 100; size < 102; size++) {
		assert_silent(driver, RX);
		offer(driver, RX, 200);
		assert_int_equal(driver_wait(driver, RX).len, size);
	}
	offer(driver, RX, 200);
	assert_silent(driver, RX);
}

static void a_new_link_is_set_up_as_the_saved_one_was(void **state)
{
	struct driver *driver = start(state, ALL);
	const uint64_t offloads = BIT(VIRTIO_NET_F_GUEST_CSUM);
	struct state_buffer saved;

	assert_int_equal(command(driver, 4, VIRTIO_NET_CTRL_MQ, 2), VIRTIO_NET_OK);
	assert_int_equal(command(driver, 4, VIRTIO_NET_CTRL_GUEST_OFFLOADS, offloads),
			 VIRTIO_NET_OK);
	offer(driver, 2, 200);
	driver_save(driver, &saved);
	virtio_destroy(driver->device);
	create(driver, 6);
	driver_load(driver, &saved);

	assert_int_equal(fake.active, 2);
	assert_int_equal(fake.offloads, offloads);
	assert_int_equal(virtio_read_config(driver->device, 5, 1), 5);
	arrive(1, 100, 0, 0);
	assert_int_equal(driver_wait(driver, 2).len, 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		driver_test(a_large_packet_waits_for_enough_buffers),
		driver_test(a_guest_that_always_has_buffers_is_never_starved),
		driver_test(the_header_may_be_split_anywhere),
		driver_test(what_can_never_fit_is_dropped),
		driver_test(a_buffer_without_room_for_a_header_fails_the_device),
		driver_test(offloads_are_those_that_the_guest_has_asked_for),
		driver_test(the_guest_chooses_how_many_queues_run),
		driver_test(a_full_link_holds_the_guest_back_and_loses_nothing),
		driver_test(a_lost_link_goes_down_and_is_reported_once),
		driver_test(frames_for_the_link_host_never_reach_the_link),
		driver_test(a_packet_that_waits_for_a_buffer_pays_once),
		driver_test(a_new_link_is_set_up_as_the_saved_one_was),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
