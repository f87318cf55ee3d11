// SPDX-License-Identifier: Apache-2.0
#include "devices/net/tcp.h"

#define LEAST_MSS 28		/* that of the smallest MTU */
#define MAX_REPLY (2 * GiB - 2) /* so that sequence numbers can be compared */

/* The wait doubles each time, so a guest has 100 s to answer. */
#define FIRST_WAIT_NS (200 * NS_PER_MS)
#define MAX_RETRIES   8

static bool is_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static uint32_t reply_end(const struct tcp_connection *tcp)
{
	return tcp->reply_seq + tcp->reply_size;
}

static bool all_is_acked(const struct tcp_connection *tcp)
{
	return tcp->send_unacked == reply_end(tcp) + tcp->closing;
}

struct tcp_connection *tcp_open(const struct segment *syn, uint64_t now_ns)
{
	struct tcp_connection *tcp = calloc(1, sizeof(*tcp));
	uint32_t first = (uint32_t)(now_ns / 4000); /* the clock of section 3.4.1 */

	if (!tcp)
		return NULL;
	tcp->peer = syn->from;
	tcp->heard_ns = now_ns;
	tcp->receive_next = syn->seq + 1;
	tcp->send_unacked = tcp->send_next = tcp->send_max = first;
	tcp->reply_seq = first + 1;
	tcp->mss =
		(uint16_t)max_u64(min_u64(syn->mss ?: TCP_MSS_DEFAULT, FRAME_MAX_DATA), LEAST_MSS);
	return tcp;
}

void tcp_destroy(struct tcp_connection *tcp)
{
	if (tcp)
		free(tcp->reply);
	free(tcp);
}

static void take_ack(struct tcp_connection *tcp, const struct segment *segment)
{
	tcp->window = segment->window;
	tcp->nr_retries = 0;
	if (segment->ack == tcp->send_unacked)
		return;
	tcp->established = true;
	tcp->send_unacked = segment->ack;
	tcp->retry_ns = 0;
	if (is_before(tcp->send_next, segment->ack))
		tcp->send_next = segment->ack;
}

static void take_data(struct tcp_connection *tcp, const struct segment *segment)
{
	size_t known = (uint32_t)(tcp->receive_next - segment->seq), count;

	tcp->ack_due |= known || segment->size || (segment->flags & TH_FIN);
	if (known > segment->size || tcp->peer_closed)
		return;
	count = min_u64(segment->size - known, TCP_MAX_RECEIVED - tcp->nr_received);
	if (count && !tcp->closing) {
		memcpy(tcp->received + tcp->nr_received, (const char *)segment->data + known,
		       count);
		tcp->nr_received += count;
		tcp->has_news = true;
	}
	tcp->peer_closed = (segment->flags & TH_FIN) && known + count == segment->size;
	tcp->receive_next += (uint32_t)count + tcp->peer_closed;
}

static void ask_service(struct tcp_connection *tcp, const struct tcp_service *service)
{
	size_t size = 0, used;
	int ret;

	tcp->reply_seq = reply_end(tcp);
	free(tcp->reply);
	tcp->reply = NULL;
	ret = service->serve(service->opaque, tcp->received, tcp->nr_received, &tcp->reply, &size);
	tcp->broken = tcp->reply && size > MAX_REPLY;
	tcp->reply_size = tcp->reply && !tcp->broken ? (uint32_t)size : 0;

	used = ret < 0 ? tcp->nr_received : min_u64((size_t)ret, tcp->nr_received);
	tcp->nr_received -= used;
	memmove(tcp->received, tcp->received + used, tcp->nr_received);
	tcp->ack_due |= used != 0; /* the window has opened */
	tcp->has_news = used && tcp->nr_received;
	tcp->closing = ret < 0 || tcp->nr_received == TCP_MAX_RECEIVED;
}

void tcp_take(struct tcp_connection *tcp, const struct segment *segment,
	      const struct tcp_service *service, uint64_t now_ns)
{
	tcp->heard_ns = now_ns;
	if (segment->ack - tcp->send_unacked <= tcp->send_max - tcp->send_unacked)
		take_ack(tcp, segment);
	if (!tcp->established)
		return;
	take_data(tcp, segment);
	while (tcp->has_news && all_is_acked(tcp) && !tcp->closing && !tcp->broken)
		ask_service(tcp, service);
	tcp->closing |= tcp->peer_closed && !tcp->has_news;
}

static void retry_if_due(struct tcp_connection *tcp, uint64_t now_ns)
{
	if (!tcp->retry_ns || now_ns < tcp->retry_ns)
		return;
	tcp->retry_ns = 0;
	tcp->broken |= tcp->nr_retries++ == MAX_RETRIES;
	tcp->send_next = tcp->send_unacked;
	tcp->window = tcp->window ?: 1; /* a probe */
}

static void add_data(const struct tcp_connection *tcp, struct segment *segment)
{
	uint32_t in_flight = tcp->send_next - tcp->send_unacked;
	uint32_t offset = tcp->send_next - tcp->reply_seq;

	if (offset < tcp->reply_size && in_flight < tcp->window) {
		segment->data = tcp->reply + offset;
		segment->size = min_u64(min_u64(tcp->reply_size - offset, tcp->mss),
					tcp->window - in_flight);
		segment->flags |= TH_PUSH;
	}
	if (tcp->closing && offset + segment->size == tcp->reply_size)
		segment->flags |= TH_FIN;
}

bool tcp_produce(struct tcp_connection *tcp, struct segment *segment, uint64_t now_ns)
{
	uint32_t length;

	retry_if_due(tcp, now_ns);
	*segment = (struct segment){
		.to = tcp->peer,
		.seq = tcp->send_next,
		.ack = tcp->receive_next,
		.flags = TH_ACK,
		.window = (uint16_t)(TCP_MAX_RECEIVED - tcp->nr_received),
	};
	if (tcp->broken) {
		segment->seq = tcp->send_max;
		segment->flags |= TH_RST;
		return true;
	}
	if (tcp->established) {
		add_data(tcp, segment);
	} else if (tcp->send_next == tcp->send_unacked) {
		segment->flags |= TH_SYN;
		segment->mss = FRAME_MAX_DATA;
	}

	length = (uint32_t)segment->size + !!(segment->flags & (TH_SYN | TH_FIN));
	tcp->send_next += length;
	if (is_before(tcp->send_max, tcp->send_next))
		tcp->send_max = tcp->send_next;
	if (!tcp->retry_ns && !all_is_acked(tcp))
		tcp->retry_ns = now_ns + (FIRST_WAIT_NS << tcp->nr_retries);
	if (!length && !tcp->ack_due)
		return false;
	tcp->ack_due = false;
	return true;
}

bool tcp_has_ended(const struct tcp_connection *tcp)
{
	return tcp->peer_closed && tcp->closing && all_is_acked(tcp) && !tcp->ack_due;
}
