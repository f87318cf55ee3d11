// SPDX-License-Identifier: Apache-2.0
#include "devices/net/link_host.h"

#define MAX_RESETS 16

struct responder {
	struct endpoint self;
	struct tcp_service service;

	/* What is lost here, the guest asks for again. */
	bool arp_due;
	struct endpoint asker;
	struct segment resets[MAX_RESETS];
	size_t nr_resets;

	struct tcp_connection *connections[RESPONDER_MAX_CONNECTIONS]; /* or NULL */
	size_t turn;
};

struct responder *responder_create(struct in_addr address, struct tcp_service service)
{
	struct responder *responder = malloc(sizeof(*responder));

	/* The MAC address is Firecracker's, for guests that have it written down. */
	if (responder)
		*responder = (struct responder){
			{ { 0x06, 0x01, 0x23, 0x45, 0x67, 0x01 }, RESPONDER_PORT, address }, service
		};
	return responder;
}

static void drop(struct tcp_connection **slot)
{
	tcp_destroy(*slot);
	*slot = NULL;
}

void responder_reset(struct responder *responder)
{
	for (size_t i = 0; responder && i < RESPONDER_MAX_CONNECTIONS; i++)
		drop(&responder->connections[i]);
}

void responder_destroy(struct responder *responder)
{
	responder_reset(responder);
	free(responder);
}

bool responder_claims(const struct responder *responder, const uint8_t *head, size_t size)
{
	return frame_is_for(head, size, responder->self.address);
}

static void queue_reset(struct responder *responder, const struct segment *reset)
{
	if (responder->nr_resets < MAX_RESETS)
		responder->resets[responder->nr_resets++] = *reset;
}

/* RFC 9293, 3.10.7.1 */
static void refuse(struct responder *responder, const struct segment *segment)
{
	struct segment reset = { responder->self, segment->from, .flags = TH_RST };

	reset.from.port = segment->to.port;
	if (segment->flags & TH_ACK) {
		reset.seq = segment->ack;
	} else {
		reset.ack = segment->seq + (uint32_t)segment->size + !!(segment->flags & TH_SYN) +
			    !!(segment->flags & TH_FIN);
		reset.flags |= TH_ACK;
	}
	queue_reset(responder, &reset);
}

static struct tcp_connection **find(struct responder *responder, const struct endpoint *peer)
{
	for (size_t i = 0; i < RESPONDER_MAX_CONNECTIONS; i++) {
		const struct tcp_connection *tcp = responder->connections[i];

		if (tcp && tcp->peer.port == peer->port &&
		    tcp->peer.address.s_addr == peer->address.s_addr)
			return &responder->connections[i];
	}
	return NULL;
}

/* If there is none, the connection that has been silent for longest has to go. */
static struct tcp_connection **make_room(struct responder *responder)
{
	struct tcp_connection **all = responder->connections, **oldest = all;

	for (struct tcp_connection **slot = all; slot < all + RESPONDER_MAX_CONNECTIONS; slot++) {
		if (!*slot)
			return slot;
		if ((*slot)->heard_ns < (*oldest)->heard_ns)
			oldest = slot;
	}
	queue_reset(responder,
		    &(struct segment){ responder->self, (*oldest)->peer, (*oldest)->send_max,
				       (*oldest)->receive_next, TH_RST | TH_ACK });
	return oldest;
}

static void take_syn(struct responder *responder, struct tcp_connection **slot,
		     const struct segment *syn, uint64_t now_ns)
{
	/* The same one again gets its answer when ours is repeated. */
	if (slot && (*slot)->receive_next == syn->seq + 1)
		return;
	slot = slot ?: make_room(responder);
	drop(slot);
	*slot = tcp_open(syn, now_ns);
}

static void take_segment(struct responder *responder, const struct segment *segment,
			 uint64_t now_ns)
{
	bool is_open = segment->to.port == RESPONDER_PORT;
	struct tcp_connection **slot = is_open ? find(responder, &segment->from) : NULL;
	int kind = segment->flags & (TH_SYN | TH_ACK);

	if (segment->flags & TH_RST) {
		if (slot && segment->seq - (*slot)->receive_next <= TCP_MAX_RECEIVED)
			drop(slot);
	} else if (is_open && kind == TH_SYN) {
		take_syn(responder, slot, segment, now_ns);
	} else if (!slot) {
		refuse(responder, segment);
	} else if (kind == TH_ACK) {
		tcp_take(*slot, segment, &responder->service, now_ns);
	}
}

void responder_take(struct responder *responder, const uint8_t *frame, size_t size, uint64_t now_ns)
{
	struct segment segment;

	if (frame_read_segment(frame, size, &segment))
		take_segment(responder, &segment, now_ns);
	else
		responder->arp_due |= frame_read_arp_request(frame, size, &responder->asker);
}

static size_t produce_from(const struct responder *responder, struct tcp_connection **slot,
			   uint8_t frame[ETH_FRAME_LEN], uint64_t now_ns)
{
	struct segment segment;
	size_t size = 0;

	if (tcp_produce(*slot, &segment, now_ns)) {
		segment.from = responder->self;
		size = frame_write_segment(frame, &segment);
	}
	if ((*slot)->broken || tcp_has_ended(*slot))
		drop(slot);
	return size;
}

size_t responder_produce(struct responder *responder, uint8_t frame[ETH_FRAME_LEN], uint64_t now_ns)
{
	size_t size = 0;

	if (responder->arp_due) {
		responder->arp_due = false;
		return frame_write_arp_reply(frame, &responder->self, &responder->asker);
	}
	if (responder->nr_resets)
		return frame_write_segment(frame, &responder->resets[--responder->nr_resets]);
	for (size_t i = 0; !size && i < RESPONDER_MAX_CONNECTIONS; i++) {
		struct tcp_connection **slot =
			&responder->connections[responder->turn++ % RESPONDER_MAX_CONNECTIONS];

		size = *slot ? produce_from(responder, slot, frame, now_ns) : 0;
	}
	return size;
}

uint64_t responder_deadline(const struct responder *responder)
{
	uint64_t deadline = 0;

	for (size_t i = 0; i < RESPONDER_MAX_CONNECTIONS; i++) {
		const struct tcp_connection *tcp = responder->connections[i];

		if (tcp && tcp->retry_ns)
			deadline = min_u64(deadline ?: UINT64_MAX, tcp->retry_ns);
	}
	return deadline;
}
