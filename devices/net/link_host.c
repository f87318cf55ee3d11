// SPDX-License-Identifier: Apache-2.0
#include "devices/net/link_host.h"

#define MAX_RESETS 16

struct link_host {
	struct endpoint self;
	struct tcp_service service;

	/* What is lost here, the guest asks for again. */
	bool arp_due;
	struct endpoint asker;
	struct segment resets[MAX_RESETS];
	size_t nr_resets;

	struct tcp_connection *connections[LINK_HOST_MAX_CONNECTIONS]; /* or NULL */
	size_t turn;
	struct link_host_counts counts;
};

struct link_host *link_host_create(struct in_addr address, struct tcp_service service)
{
	struct link_host *link_host = malloc(sizeof(*link_host));

	/* The MAC address is Firecracker's, for guests that have it written down. */
	if (link_host)
		*link_host = (struct link_host){
			{ { 0x06, 0x01, 0x23, 0x45, 0x67, 0x01 }, LINK_HOST_PORT, address }, service
		};
	return link_host;
}

static void drop(struct link_host *link_host, struct tcp_connection **slot)
{
	link_host->counts.closed += *slot != NULL;
	tcp_destroy(*slot);
	*slot = NULL;
}

void link_host_reset(struct link_host *link_host)
{
	for (size_t i = 0; link_host && i < LINK_HOST_MAX_CONNECTIONS; i++)
		drop(link_host, &link_host->connections[i]);
}

void link_host_destroy(struct link_host *link_host)
{
	link_host_reset(link_host);
	free(link_host);
}

bool link_host_claims(const struct link_host *link_host, const uint8_t *head, size_t size)
{
	return frame_is_for(head, size, link_host->self.address);
}

static void queue_reset(struct link_host *link_host, const struct segment *reset)
{
	if (link_host->nr_resets < MAX_RESETS)
		link_host->resets[link_host->nr_resets++] = *reset;
}

/* RFC 9293, 3.10.7.1 */
static void refuse(struct link_host *link_host, const struct segment *segment)
{
	struct segment reset = { link_host->self, segment->from, .flags = TH_RST };

	reset.from.port = segment->to.port;
	if (segment->flags & TH_ACK) {
		reset.seq = segment->ack;
	} else {
		reset.ack = segment->seq + (uint32_t)segment->size + !!(segment->flags & TH_SYN) +
			    !!(segment->flags & TH_FIN);
		reset.flags |= TH_ACK;
	}
	queue_reset(link_host, &reset);
}

static struct tcp_connection **find(struct link_host *link_host, const struct endpoint *peer)
{
	for (size_t i = 0; i < LINK_HOST_MAX_CONNECTIONS; i++) {
		const struct tcp_connection *tcp = link_host->connections[i];

		if (tcp && tcp->peer.port == peer->port &&
		    tcp->peer.address.s_addr == peer->address.s_addr)
			return &link_host->connections[i];
	}
	return NULL;
}

/* If there is none, the connection that has been silent for longest has to go. */
static struct tcp_connection **make_room(struct link_host *link_host)
{
	struct tcp_connection **all = link_host->connections, **oldest = all;

	for (struct tcp_connection **slot = all; slot < all + LINK_HOST_MAX_CONNECTIONS; slot++) {
		if (!*slot)
			return slot;
		if ((*slot)->heard_ns < (*oldest)->heard_ns)
			oldest = slot;
	}
	queue_reset(link_host,
		    &(struct segment){ link_host->self, (*oldest)->peer, (*oldest)->send_max,
				       (*oldest)->receive_next, TH_RST | TH_ACK });
	return oldest;
}

static void take_syn(struct link_host *link_host, struct tcp_connection **slot,
		     const struct segment *syn, uint64_t now_ns)
{
	/* The same one again gets its answer when ours is repeated. */
	if (slot && (*slot)->receive_next == syn->seq + 1)
		return;
	slot = slot ?: make_room(link_host);
	drop(link_host, slot);
	*slot = tcp_open(syn, now_ns);
	link_host->counts.opened += *slot != NULL;
}

static void take_segment(struct link_host *link_host, const struct segment *segment,
			 uint64_t now_ns)
{
	bool is_open = segment->to.port == LINK_HOST_PORT;
	struct tcp_connection **slot = is_open ? find(link_host, &segment->from) : NULL;
	int kind = segment->flags & (TH_SYN | TH_ACK);

	if (segment->flags & TH_RST) {
		if (slot && segment->seq - (*slot)->receive_next <= TCP_MAX_RECEIVED)
			drop(link_host, slot);
	} else if (is_open && kind == TH_SYN) {
		take_syn(link_host, slot, segment, now_ns);
	} else if (!slot) {
		refuse(link_host, segment);
	} else if (kind == TH_ACK) {
		tcp_take(*slot, segment, &link_host->service, now_ns);
	}
}

void link_host_take(struct link_host *link_host, const uint8_t *frame, size_t size, uint64_t now_ns)
{
	struct segment segment;

	if (frame_read_segment(frame, size, &segment))
		take_segment(link_host, &segment, now_ns);
	else
		link_host->arp_due |= frame_read_arp_request(frame, size, &link_host->asker);
}

static size_t produce_from(struct link_host *link_host, struct tcp_connection **slot,
			   uint8_t frame[ETH_FRAME_LEN], uint64_t now_ns)
{
	struct segment segment;
	size_t size = 0;

	if (tcp_produce(*slot, &segment, now_ns)) {
		segment.from = link_host->self;
		size = frame_write_segment(frame, &segment);
	}
	if ((*slot)->broken || tcp_has_ended(*slot))
		drop(link_host, slot);
	return size;
}

size_t link_host_produce(struct link_host *link_host, uint8_t frame[ETH_FRAME_LEN], uint64_t now_ns)
{
	size_t size = 0;

	if (link_host->arp_due) {
		link_host->arp_due = false;
		return frame_write_arp_reply(frame, &link_host->self, &link_host->asker);
	}
	if (link_host->nr_resets)
		return frame_write_segment(frame, &link_host->resets[--link_host->nr_resets]);
	for (size_t i = 0; !size && i < LINK_HOST_MAX_CONNECTIONS; i++) {
		struct tcp_connection **slot =
			&link_host->connections[link_host->turn++ % LINK_HOST_MAX_CONNECTIONS];

		size = *slot ? produce_from(link_host, slot, frame, now_ns) : 0;
	}
	return size;
}

uint64_t link_host_deadline(const struct link_host *link_host)
{
	uint64_t deadline = 0;

	for (size_t i = 0; i < LINK_HOST_MAX_CONNECTIONS; i++) {
		const struct tcp_connection *tcp = link_host->connections[i];

		if (tcp && tcp->retry_ns)
			deadline = min_u64(deadline ?: UINT64_MAX, tcp->retry_ns);
	}
	return deadline;
}

struct link_host_counts link_host_take_counts(struct link_host *link_host)
{
	const struct link_host_counts counts = link_host->counts;

	link_host->counts = (struct link_host_counts){ 0 };
	return counts;
}
