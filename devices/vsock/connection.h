/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One vsock stream, relayed to a Unix socket: its handshake, its credit and its two half-closes.
 * The caller feeds it the socket's edge-triggered events and the guest's packets, and asks it for
 * packets when the guest has room. Nothing waits.
 */
#ifndef DEVICES_VSOCK_CONNECTION_H
#define DEVICES_VSOCK_CONNECTION_H

#include <linux/virtio_vsock.h>

#include "base/iov.h"

/* How far the guest may write ahead of the host's reader, beyond what the socket holds. */
#define VSOCK_WINDOW (256 * KiB)

enum vsock_state {
	VSOCK_GREETING,	  /* the host's client has yet to name a port */
	VSOCK_REQUESTING, /* the guest has yet to be asked */
	VSOCK_REQUESTED,
	VSOCK_ACCEPTING, /* the guest has connected, and has yet to be told */
	VSOCK_OPEN,
	/* The caller ends these two. For the first, the guest needs a reset. */
	VSOCK_BROKEN,
	VSOCK_CLOSED,
};

struct vsock_connection {
	int fd;
	enum vsock_state state;
	uint32_t host_port, guest_port;
	/* VIRTIO_VSOCK_SHUTDOWN_* of each side, and those of the host that the guest knows */
	uint32_t guest_shutdown, host_shutdown, told_shutdown;
	uint32_t passed_shutdown; /* those of the guest that the socket knows */

	/* To the guest. The counts wrap. */
	bool readable, asked_for_credit;
	uint32_t sent, guest_buf_alloc, guest_fwd_cnt;

	/* To the host */
	bool credit_requested;
	uint32_t fwd_cnt, told_fwd_cnt;
	uint8_t *backlog; /* a ring of VSOCK_WINDOW bytes, once the socket has been full */
	size_t backlog_start, backlog_size;
	bool awaits_room; /* the caller watches for EPOLLOUT */

	bool has_failed_to_read, has_failed_to_write; /* each ends its direction */
};

/* It takes @fd over. @state is VSOCK_GREETING or VSOCK_ACCEPTING. */
void vsock_connection_init(struct vsock_connection *connection, int fd, enum vsock_state state,
			   uint32_t host_port, uint32_t guest_port);
/* Returns how many of the guest's bytes are lost although the host's side was still there. */
size_t vsock_connection_close(struct vsock_connection *connection);

void vsock_connection_on_socket(struct vsock_connection *connection, uint32_t events);
/* @data is guest RAM, and as long as @header says. */
void vsock_connection_on_packet(struct vsock_connection *connection,
				const struct virtio_vsock_hdr *header, struct iov *data);

/* Whether it may have a packet for the guest. */
bool vsock_connection_is_ready(const struct vsock_connection *connection);
/* Whether that would be one of data. */
bool vsock_connection_would_read(const struct vsock_connection *connection);
/* Fill in @header but for its CIDs and type, and the data in @room. False if it had none. */
bool vsock_connection_produce(struct vsock_connection *connection, struct virtio_vsock_hdr *header,
			      struct iov *room);

#endif
