// SPDX-License-Identifier: Apache-2.0
/* The parts of a link that are functions of bytes: --net, the framing, and the filter. */
#include <arpa/inet.h>
#include <netinet/ip.h>

#include "devices/net/kind.h"
#include "devices/net/loopback_filter.h"
#include "devices/net/stream.h"
#include "unit.h"

static int try_parse(struct net_spec *values, const char *text, struct error *err)
{
	struct device_spec spec = { &net_kind, .values = memset(values, 0, sizeof(*values)) };

	return device_spec_parse(&spec, text, err) ?: net_kind.check(values, err);
}

static struct net_spec parse(const char *text)
{
	struct net_spec spec;
	struct error err;

	if (try_parse(&spec, text, &err) < 0)
		fail_msg("%s: %s", text, err.text);
	return spec;
}

static void assert_forward(const char *text, const char *address, int host, int guest)
{
	struct net_spec spec = parse(text);

	assert_int_equal(spec.nr_forwards, 1);
	assert_string_equal(inet_ntoa(spec.forwards[0].address), address);
	assert_int_equal(spec.forwards[0].host_port, host);
	assert_int_equal(spec.forwards[0].guest_port, guest);
}

static void specs_read_as_people_type_them(void **state)
{
	struct net_spec spec = parse("tap=tap0, queues=4, MAC=2-a-Bc-0-0-ff,");

	assert_string_equal(spec.tap, "tap0");
	assert_int_equal(spec.nr_queues, 4);
	assert_memory_equal(spec.mac, "\x02\x0a\xbc\0\0\xff", ETH_ALEN);
	spec = parse("fd=3:4,fd=9");
	assert_int_equal(spec.nr_queues, 3);
	assert_memory_equal(spec.fds, ((int[]){ 3, 4, 9 }), 3 * sizeof(int));
	assert_true(parse("user,tcp=53,udp=53").forwards[1].udp);
	assert_false(parse("user").host_loopback);

	assert_forward("user,tcp=80", "127.0.0.1", 80, 80);
	assert_forward("user,tcp=2222:22", "127.0.0.1", 2222, 22);
	assert_forward("user,tcp=localhost:2222:22", "127.0.0.1", 2222, 22);
	assert_forward("user,udp=0.0.0.0:65535:1", "0.0.0.0", 65535, 1);
	assert_forward("user,tcp=192.0.2.1:80", "192.0.2.1", 80, 80);
}

static void bad_specs_get_a_cause_and_a_cure(void **state)
{
	static const char *const cases[][2] = {
		{ "tap0", "no setting 'tap0'" },
		{ ",", "no interface" },
		{ "tap", "tap=tap0" },
		{ "tap=0123456789abcdef", "15 bytes" },
		{ "user,tap=a", "more than one" },
		{ "user=1", "no value" },
		{ "tap=a,tcp=1", "after user" },
		{ "fd=3,queues=2", "after tap" },
		{ "tap=a,queues=17", "1 to 16" },
		{ "fd=-1", "not a file descriptor" },
		{ "fd=3:3", "twice" },
		{ "fd=1:2:3:4:5:6:7:8:9:10:11:12:13:14:15:16:17", "at most 16" },
		{ "user,mac=02:00:00:00:00", "not a MAC" },
		{ "user,mac=02:00:00:00:00:001", "not a MAC" },
		{ "user,mac=01:00:00:00:00:01", "multicast" },
		{ "user,tcp=0", "1 to 65535" },
		{ "user,tcp=65536:1", "1 to 65535" },
		{ "user,tcp=80:", "1 to 65535" },
		{ "user,tcp=[::1]:80:80", "IPv4" },
		{ "user,tcp=80:1,tcp=80:2", "twice" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct net_spec spec;
		struct error err;

		assert_true(try_parse(&spec, cases[i][0], &err) < 0);
		assert_contains(err.text, cases[i][1]);
		assert_contains(err.text, "\n");
	}
}

static void frames_survive_a_socket_that_takes_them_in_parts(void **state)
{
	static uint8_t frame[NET_STREAM_MAX_FRAME], expected[NET_STREAM_MAX_FRAME];
	static struct net_stream from, to;
	int pair[2], small = 1, nr_waits = 0;
	uint64_t seed = 1;

	require(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
	setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &small, sizeof(small));
	from.fd = pair[0];
	to.fd = pair[1];
	for (int round = 0; round < 50; round++) {
		size_t size = round ? 1 + random_below(&seed, 9000) : sizeof(frame);
		ssize_t got;

		for (size_t i = 0; i < size; i++)
			expected[i] = (uint8_t)random_next(&seed);
		memcpy(net_stream_room(&from), expected, size);
		net_stream_commit(&from, size);
		do {
			nr_waits += !net_stream_flush(&from);
			got = net_stream_receive(&to, frame);
		} while (got == -EAGAIN);
		assert_int_equal(got, size);
		assert_memory_equal(frame, expected, size);
	}
	assert_true(nr_waits > 0);

	assert_int_equal(write(pair[1], "\0\2\0\0", 4), 4);
	assert_int_equal(net_stream_receive(&from, frame), -EPROTO);
	close(pair[0]);
	assert_int_equal(net_stream_receive(&to, frame), -EPIPE);
	close(pair[1]);
}

#define GUEST	"10.0.2.15"
#define GATEWAY "10.0.2.2"
#define SYN	0x02
#define ACK	0x10
#define SIZE	(ETH_HLEN + 24 + 20)

/* With an IP option, so that the transport's header is not where it usually is. */
static uint8_t *frame(const char *from, const char *to, uint8_t protocol, uint16_t source,
		      uint16_t dest, uint8_t flags)
{
	static uint8_t bytes[SIZE];
	struct iphdr ip = { .version = 4,
			    .ihl = 6,
			    .protocol = protocol,
			    .saddr = inet_addr(from),
			    .daddr = inet_addr(to) };

	store_le(bytes + 12, 2, htons(ETH_P_IP));
	memcpy(bytes + ETH_HLEN, &ip, sizeof(ip));
	store_le(bytes + ETH_HLEN + 24, 2, htons(source));
	store_le(bytes + ETH_HLEN + 26, 2, htons(dest));
	bytes[ETH_HLEN + 24 + 13] = flags;
	return bytes;
}

static bool allows(const struct loopback_filter *filter, const char *to, uint8_t protocol,
		   uint16_t port, uint8_t flags)
{
	return loopback_filter_allows(filter, frame(GUEST, to, protocol, 1, port, flags), SIZE);
}

static void the_guest_can_only_answer_the_hosts_loopback(void **state)
{
	struct loopback_filter filter = { { inet_addr(GATEWAY) } };

	assert_true(allows(&filter, "192.0.2.1", IPPROTO_TCP, 80, SYN));
	assert_true(allows(&filter, GATEWAY, IPPROTO_TCP, 80, SYN | ACK));
	assert_true(allows(&filter, GATEWAY, IPPROTO_ICMP, 0, 0));
	assert_true(loopback_filter_allows(
		&filter, frame("0.0.0.0", "255.255.255.255", IPPROTO_UDP, 68, 67, 0), SIZE));
	assert_false(allows(&filter, GATEWAY, IPPROTO_TCP, 80, SYN));
	assert_false(allows(&filter, "127.0.0.53", IPPROTO_UDP, 53, 0));
	assert_false(allows(&filter, "0.0.0.0", IPPROTO_TCP, 80, SYN));
	assert_false(loopback_filter_allows(
		&filter, frame("127.0.0.1", "192.0.2.1", IPPROTO_UDP, 1, 1, 0), SIZE));

	loopback_filter_see(&filter, frame("192.0.2.1", GUEST, IPPROTO_UDP, 5000, 1, 0), SIZE);
	assert_false(allows(&filter, GATEWAY, IPPROTO_UDP, 5000, 0));
	loopback_filter_see(&filter, frame(GATEWAY, GUEST, IPPROTO_UDP, 5000, 1, 0), SIZE);
	assert_true(allows(&filter, GATEWAY, IPPROTO_UDP, 5000, 0));
	assert_false(allows(&filter, GATEWAY, IPPROTO_UDP, 5001, 0));

	filter.open = true;
	assert_true(allows(&filter, GATEWAY, IPPROTO_TCP, 80, SYN));
	assert_false(allows(&filter, "127.0.0.1", IPPROTO_TCP, 80, SYN));
}

static void the_filter_reads_nothing_past_a_cut_frame(void **state)
{
	const struct loopback_filter filter = { { inet_addr(GATEWAY) } };

	for (size_t size = 1; size <= SIZE; size++) {
		auto_free uint8_t *cut = malloc(size);

		require(cut);
		memcpy(cut, frame(GUEST, GATEWAY, IPPROTO_UDP, 1, 53, 0), size);
		assert_false(loopback_filter_allows(&filter, cut, size));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(specs_read_as_people_type_them),
		cmocka_unit_test(bad_specs_get_a_cause_and_a_cure),
		cmocka_unit_test(frames_survive_a_socket_that_takes_them_in_parts),
		cmocka_unit_test(the_guest_can_only_answer_the_hosts_loopback),
		cmocka_unit_test(the_filter_reads_nothing_past_a_cut_frame),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
