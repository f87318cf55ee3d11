/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A host on the guest's link that exists only here: it answers ARP for its address, and serves TCP
 * on one port. It is told the time, makes no system call, and keeps no backlog of frames.
 */
#ifndef DEVICES_NET_LINK_HOST_H
#define DEVICES_NET_LINK_HOST_H

#include "devices/net/tcp.h"

#define LINK_HOST_PORT		  80
#define LINK_HOST_MAX_CONNECTIONS 32
/* No window of ours invites a longer frame, even from a guest that leaves segmenting to the host.
 */
#define LINK_HOST_MAX_FRAME (FRAME_MAX_HEADERS + TCP_MAX_RECEIVED)

struct link_host;

/* NULL with no memory. */
struct link_host *link_host_create(struct in_addr address, struct tcp_service service);
/* These two are harmless on NULL. Resetting forgets every connection. */
void link_host_destroy(struct link_host *link_host);
void link_host_reset(struct link_host *link_host);

/* Whether a frame that begins with these bytes, FRAME_HEAD_SIZE if it has as many, is for it. */
bool link_host_claims(const struct link_host *link_host, const uint8_t *head, size_t size);
/* Take such a frame, in a copy that the guest cannot change. */
void link_host_take(struct link_host *link_host, const uint8_t *frame, size_t size,
		    uint64_t now_ns);
/* The next frame for the guest. Returns its size, or 0 if there is none. */
size_t link_host_produce(struct link_host *link_host, uint8_t frame[ETH_FRAME_LEN],
			 uint64_t now_ns);
/* After that 0: when it has more to send if it hears nothing. 0 for never. */
uint64_t link_host_deadline(const struct link_host *link_host);

struct link_host_counts {
	uint32_t opened, closed;
};

/* Of connections, since the last call */
struct link_host_counts link_host_take_counts(struct link_host *link_host);

#endif
