// SPDX-License-Identifier: Apache-2.0
/* The host that answers ARP and TCP inside a network interface, on a clock that the tests turn. */
#include "devices/net/link_host.h"

#include "unit.h"

#define ADDRESS	   0x0200fea9 /* 169.254.0.2 */
#define REPLY_SIZE 5000

static struct link_host *link_host;
static uint64_t now;
static unsigned int nr_calls;

/* One connection, as the guest has it */
struct client {
	uint16_t port, window;
	uint32_t seq, ack;
	char got[4 * REPLY_SIZE];
	size_t size;
	bool closed;
};

/* A line gets its first letter many times over. The line "q" also closes. */
static int serve(void *opaque, const char *received, size_t size, char **reply, size_t *reply_size)
{
	const char *end = memchr(received, '\n', size);

	nr_calls++;
	if (!end)
		return 0;
	require((*reply = malloc(REPLY_SIZE)));
	memset(*reply, *received, REPLY_SIZE);
	*reply_size = REPLY_SIZE;
	return *received == 'q' ? -1 : (int)(end + 1 - received);
}

static int set_up(void **state)
{
	/* Our first sequence number is just about to wrap. */
	now = UINT64_C(4000) * (UINT32_MAX - 2000);
	nr_calls = 0;
	link_host = link_host_create((struct in_addr){ ADDRESS }, (struct tcp_service){ serve });
	return !link_host;
}

static int tear_down(void **state)
{
	link_host_destroy(link_host);
	return 0;
}

static void say_to(struct client *client, uint16_t port, uint8_t flags, const char *data)
{
	const struct segment segment = {
		{ { 2 }, client->port, { 1 } },
		{ { 0 }, port, { ADDRESS } },
		client->seq,
		client->ack,
		flags,
		client->window,
		flags & TH_SYN ? 1000 : 0,
		data,
		strlen(data),
	};
	uint8_t frame[ETH_FRAME_LEN];
	size_t size = frame_write_segment(frame, &segment);

	assert_true(link_host_claims(link_host, frame, FRAME_HEAD_SIZE));
	link_host_take(link_host, frame, size, now++);
	client->seq += (uint32_t)segment.size + !!(flags & (TH_SYN | TH_FIN));
}

static void say(struct client *client, uint8_t flags, const char *data)
{
	say_to(client, LINK_HOST_PORT, flags, data);
}

/* With no flags if there is none. */
static struct segment hear(void)
{
	static uint8_t frame[ETH_FRAME_LEN];
	size_t size = link_host_produce(link_host, frame, now);
	struct segment segment = { 0 };

	require(!size || frame_read_segment(frame, size, &segment));
	return segment;
}

static void open_client(struct client *client, uint16_t port, uint16_t window)
{
	struct segment answer;

	*client = (struct client){ port, window, UINT32_MAX - 1 };
	say(client, TH_SYN, "");
	answer = hear();
	assert_true(answer.flags == (TH_SYN | TH_ACK) && answer.ack == client->seq);
	client->ack = answer.seq + 1;
	say(client, TH_ACK, "");
}

/* Take and acknowledge all that comes, but lose one segment in @loss unless that is 0. */
static void read_all(struct client *client, uint64_t loss)
{
	uint64_t seed = 1;

	do {
		now = max_u64(now, link_host_deadline(link_host));
		for (struct segment segment; (segment = hear()).flags;) {
			bool has_fin = segment.flags & TH_FIN;

			assert_true(segment.size <= min_u64(1000, client->window) &&
				    !(segment.flags & TH_RST));
			if (loss && !random_below(&seed, loss))
				continue;
			if (segment.seq == client->ack) {
				memcpy(client->got + client->size, segment.data, segment.size);
				client->size += segment.size;
				client->ack += (uint32_t)segment.size + has_fin;
				client->closed |= has_fin;
			}
			if (segment.size || has_fin)
				say(client, TH_ACK, "");
		}
	} while (link_host_deadline(link_host));
}

static void assert_got(const struct client *client, const char *letters)
{
	assert_int_equal(client->size, strlen(letters) * REPLY_SIZE);
	for (size_t i = 0; i < client->size; i++)
		assert_int_equal(client->got[i], letters[i / REPLY_SIZE]);
}

static void it_answers_arp_for_its_address_only(void **state)
{
	uint8_t request[] = "\xff\xff\xff\xff\xff\xff\2\0\0\0\0\7\x08\x06\0\1\x08\0\6\4\0\1"
			    "\2\0\0\0\0\7\x0a\0\0\1\0\0\0\0\0\0\xa9\xfe\0\2";
	uint8_t frame[ETH_FRAME_LEN];

	link_host_take(link_host, request, FRAME_HEAD_SIZE, now);
	assert_int_equal(link_host_produce(link_host, frame, now), FRAME_HEAD_SIZE);
	assert_memory_equal(frame,
			    "\2\0\0\0\0\7\6\1\x23\x45\x67\1\x08\x06\0\1\x08\0\6\4\0\2"
			    "\6\1\x23\x45\x67\1\xa9\xfe\0\2\2\0\0\0\0\7\x0a\0\0\1",
			    FRAME_HEAD_SIZE);
	assert_true(link_host_claims(link_host, request, FRAME_HEAD_SIZE));
	request[FRAME_HEAD_SIZE - 1]++;
	assert_false(link_host_claims(link_host, request, FRAME_HEAD_SIZE));
}

static void requests_may_be_split_or_pipelined(void **state)
{
	struct client client;

	open_client(&client, 1, 700);
	say(&client, TH_ACK, "a");
	say(&client, TH_ACK, "\nb\nc");
	assert_int_equal(nr_calls, 2);
	say(&client, TH_ACK | TH_FIN, "\n");
	read_all(&client, 0);
	assert_got(&client, "abc");
	assert_true(client.closed);
	say(&client, TH_ACK, "");
	assert_int_equal(hear().flags, TH_RST);
}

static void what_is_lost_is_sent_again_and_what_is_repeated_counts_once(void **state)
{
	struct client client;

	open_client(&client, 1, UINT16_MAX);
	say(&client, TH_ACK, "a\n");
	client.seq += 1;
	say(&client, TH_ACK, "early\n");
	client.seq -= (uint32_t)strlen("a\n.early\n");
	say(&client, TH_ACK, "a\nq\nz\n");
	read_all(&client, 3);
	assert_got(&client, "aq");
	assert_true(client.closed);
}

static void a_shut_window_is_probed_until_the_guest_falls_silent(void **state)
{
	struct segment segment;
	struct client client;
	int nr_probes = 0;

	open_client(&client, 1, 0);
	say(&client, TH_ACK, "a\n");
	assert_int_equal(hear().size, 0);
	for (;; nr_probes++) {
		assert_int_equal(hear().flags, 0);
		now = link_host_deadline(link_host);
		if (!(segment = hear()).size)
			break;
		assert_int_equal(segment.size, 1);
	}
	assert_true(nr_probes == 8 && (segment.flags & TH_RST) && !link_host_deadline(link_host));
}

static void a_request_that_never_ends_is_cut_off(void **state)
{
	char part[1025] = "";
	struct client client;

	open_client(&client, 1, 1000);
	memset(part, 'a', sizeof(part) - 1);
	for (int i = 0; i < 20; i++)
		say(&client, TH_ACK, part);
	assert_true(hear().flags & TH_FIN);
	assert_int_equal(nr_calls, 8);
}

static void the_quietest_connection_makes_room(void **state)
{
	struct client first, other;
	struct segment reset;

	open_client(&first, 1, 1000);
	for (uint16_t port = 2; port <= LINK_HOST_MAX_CONNECTIONS; port++)
		open_client(&other, port, 1000);
	say(&first, TH_ACK, "");
	other.port++;
	say(&other, TH_SYN, "");
	reset = hear();
	assert_true((reset.flags & TH_RST) && reset.to.port == 2);
	assert_int_equal(hear().to.port, other.port);
}

static void other_ports_are_closed(void **state)
{
	struct client client = { 1, .seq = 7 };
	struct segment reset;

	say_to(&client, 443, TH_SYN, "");
	reset = hear();
	assert_true(reset.flags == (TH_RST | TH_ACK) && reset.ack == 8 && reset.from.port == 443);
	say_to(&client, 443, TH_RST, "");
	assert_int_equal(hear().flags, 0);
}

#define link_host_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		link_host_test(it_answers_arp_for_its_address_only),
		link_host_test(requests_may_be_split_or_pipelined),
		link_host_test(what_is_lost_is_sent_again_and_what_is_repeated_counts_once),
		link_host_test(a_shut_window_is_probed_until_the_guest_falls_silent),
		link_host_test(a_request_that_never_ends_is_cut_off),
		link_host_test(the_quietest_connection_makes_room),
		link_host_test(other_ports_are_closed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
