// SPDX-License-Identifier: Apache-2.0
/*
 * A guest's frames and HTTP requests to the metadata service, and changes to its data.
 *
 * It checks that the frames that come back are well formed and finite in number, that each reply
 * is one HTTP response of the length that it states, and that version 2 tells nothing without a
 * token.
 */
#include <errno.h>

#include "devices/net/link_host.h"
#include "fuzz.h"
#include "vmm/cli/mmds/service.h"

#define ADDRESS	   0xfea9fea9
#define DATA	   "{\"latest\": {\"a\": \"b\", \"list\": [1, null, {\"~/\": \"\\u0000\"}]}}"
#define DATA_LIMIT 4096
#define NR_PORTS   (LINK_HOST_MAX_CONNECTIONS + 8)
#define MAX_STEPS  256

/* The guest's end of each connection, so that most of its segments are in order */
static struct peer {
	uint32_t seq, ack;
} peers[NR_PORTS];

static int checked_serve(void *opaque, const char *received, size_t size, char **reply,
			 size_t *reply_size)
{
	const struct mmds *mmds = opaque;
	auto_free char *exact = malloc(size);
	const char *body, *length;
	int used;

	fuzz_require(exact && size && size <= TCP_MAX_RECEIVED);
	used = mmds_serve(opaque, memcpy(exact, received, size), size, reply, reply_size);
	fuzz_require(used >= -1 && used <= (int)size && !used == !*reply);
	if (!*reply)
		return used;
	body = memmem(*reply, *reply_size, "\r\n\r\n", 4);
	length = memmem(*reply, *reply_size, "Length: ", 8);
	fuzz_require(body && length &&
		     strtoul(length + 8, NULL, 10) == (size_t)(*reply + *reply_size - body - 4));
	/* The secret is random, so no input has it. */
	if (mmds->needs_token && memcmp(*reply, "HTTP/1.1 200", 12) == 0)
		fuzz_require(memmem(received, size, "PUT ", 4) &&
			     *reply + *reply_size - body - 4 == TOKEN_LENGTH);
	return used;
}

static void take(struct link_host *link_host, const void *bytes, size_t size, uint64_t now)
{
	uint8_t *exact = malloc(size ?: 1);

	fuzz_require(exact);
	if (size &&
	    link_host_claims(link_host, memcpy(exact, bytes, size), min_u64(size, FRAME_HEAD_SIZE)))
		link_host_take(link_host, exact, size, now);
	free(exact);
}

static void send_segment(struct link_host *link_host, struct fuzz_input *input, bool astray,
			 uint64_t now)
{
	uint16_t port = fuzz_u8(input) % NR_PORTS;
	struct peer *peer = &peers[port];
	struct segment segment = {
		{ .port = port }, { { 0 }, LINK_HOST_PORT, { ADDRESS } }, peer->seq, peer->ack
	};
	uint8_t frame[ETH_FRAME_LEN];
	struct fuzz_input data;

	segment.flags = fuzz_u8(input);
	segment.window = fuzz_u16(input);
	if (astray) {
		segment.seq += (uint32_t)(int16_t)fuzz_u16(input);
		segment.ack += (uint32_t)(int16_t)fuzz_u16(input);
		segment.mss = fuzz_u16(input);
	}
	data = fuzz_take(input, segment.mss ? 0 : fuzz_u16(input) % (FRAME_MAX_DATA + 1));
	segment.data = data.data;
	segment.size = data.size;
	take(link_host, frame, frame_write_segment(frame, &segment), now);
	if (!astray)
		peer->seq += (uint32_t)data.size + !!(segment.flags & (TH_SYN | TH_FIN));
}

static void hear_all(struct link_host *link_host, bool lost, uint64_t now)
{
	uint8_t frame[ETH_FRAME_LEN];
	struct segment segment;
	size_t size;

	for (int count = 0; (size = link_host_produce(link_host, frame, now)); count++) {
		fuzz_require(count < LINK_HOST_MAX_CONNECTIONS * 1024 && size <= sizeof(frame));
		if (size == FRAME_HEAD_SIZE)
			continue;
		fuzz_require(frame_read_segment(frame, size, &segment) &&
			     segment.from.address.s_addr == ADDRESS);
		if (!lost && segment.to.port < NR_PORTS)
			peers[segment.to.port].ack = segment.seq + (uint32_t)segment.size +
						     !!(segment.flags & (TH_SYN | TH_FIN));
	}
	/* Or the event loop would spin. */
	fuzz_require(!link_host_deadline(link_host) || link_host_deadline(link_host) > now);
}

static void patch(struct mmds *mmds, struct fuzz_input part)
{
	char *text = fuzz_string(&part);
	auto_json json_object *body = json_tokener_parse(text);
	int ret = store_patch(&mmds->store, body, DATA_LIMIT);

	free(text);
	fuzz_require(ret == 0 || ret == -EFBIG);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fuzz_input input = { data, size }, part;
	struct mmds *mmds = mmds_create();
	struct link_host *link_host = link_host_create((struct in_addr){ ADDRESS },
						       (struct tcp_service){ checked_serve, mmds });
	auto_json json_object *first = json_tokener_parse(DATA);
	uint8_t mode = fuzz_u8(&input);
	uint64_t now = UINT64_C(4000) * (UINT32_MAX - 100);

	fuzz_require(mmds && link_host && store_put(&mmds->store, first, DATA_LIMIT) == 0);
	mmds->needs_token = mode & 1;
	mmds->only_imds = mode & 2;
	memset(peers, 0, sizeof(peers));
	for (int step = 0; input.size && step < MAX_STEPS; step++) {
		uint8_t action = fuzz_u8(&input) % 8;

		if (action < 3) {
			send_segment(link_host, &input, action == 2, now++);
		} else if (action < 5) {
			hear_all(link_host, action == 4, now);
		} else if (action == 5) {
			now = max_u64(now, link_host_deadline(link_host));
		} else {
			part = fuzz_take(&input, fuzz_u16(&input) % LINK_HOST_MAX_FRAME);
			if (action == 6)
				take(link_host, part.data, part.size, now);
			else
				patch(mmds, part);
		}
	}
	link_host_destroy(link_host);
	mmds_destroy(mmds);
	return 0;
}
