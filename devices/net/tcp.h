/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One TCP connection (RFC 9293) that a guest has opened, with requests going up and replies coming
 * down. The link keeps order and seldom loses a frame, so a segment that comes early is dropped,
 * and after a loss all is sent again. There is no congestion control, and no option but the MSS.
 */
#ifndef DEVICES_NET_TCP_H
#define DEVICES_NET_TCP_H

#include "devices/net/frames.h"

#define TCP_MAX_RECEIVED (8 * KiB)

/* @serve is a vmm_metadata_fn. */
struct tcp_service {
	int (*serve)(void *opaque, const char *received, size_t size, char **reply,
		     size_t *reply_size);
	void *opaque;
};

struct tcp_connection {
	struct endpoint peer;
	uint64_t heard_ns;
	bool established, ack_due;
	bool peer_closed, closing;
	bool broken; /* it is to be reset */

	/* Sequence numbers. Our SYN comes before the first reply, and our FIN after the last. */
	uint32_t receive_next;
	uint32_t send_unacked, send_next, send_max;
	uint16_t window, mss; /* the peer's */
	uint64_t retry_ns;    /* when to send again, or 0 */
	unsigned int nr_retries;

	/* The service hears of nothing more until the guest has all of this. */
	char *reply;
	uint32_t reply_seq, reply_size;

	bool has_news; /* for the service */
	size_t nr_received;
	char received[TCP_MAX_RECEIVED];
};

/* For a SYN. NULL with no memory. */
struct tcp_connection *tcp_open(const struct segment *syn, uint64_t now_ns);
/* Harmless on NULL. */
void tcp_destroy(struct tcp_connection *tcp);

/* Take a segment that has an ACK, and neither SYN nor RST. */
void tcp_take(struct tcp_connection *tcp, const struct segment *segment,
	      const struct tcp_service *service, uint64_t now_ns);
/* False if it has nothing to send. It leaves @segment->from to the caller. */
bool tcp_produce(struct tcp_connection *tcp, struct segment *segment, uint64_t now_ns);
/* Both sides have closed it, and nothing is left to say. */
bool tcp_has_ended(const struct tcp_connection *tcp);

#endif
