/* SPDX-License-Identifier: Apache-2.0 */
/* Ethernet frames on a stream socket, each after its size as 32 big-endian bits. */
#ifndef DEVICES_NET_STREAM_H
#define DEVICES_NET_STREAM_H

#include "devices/net/link.h"

#define NET_STREAM_MAX_FRAME (NET_MAX_PACKET - NET_HEADER_SIZE)

/* Starts zeroed but for the socket, which is the caller's. */
struct net_stream {
	int fd;
	size_t in_start, in_end, out_start, out_end;
	uint8_t in[4 * NET_STREAM_MAX_FRAME];
	uint8_t out[4 + NET_STREAM_MAX_FRAME];
};

/* Returns the frame's size, -EAGAIN, or why the stream has ended. It reads ahead. */
ssize_t net_stream_receive(struct net_stream *stream, uint8_t frame[NET_STREAM_MAX_FRAME]);

/* Send what is left of the last frame, and tell whether that was all. */
bool net_stream_flush(struct net_stream *stream);
/* After that has succeeded: where to put the next frame, and the way to send it. */
uint8_t *net_stream_room(struct net_stream *stream);
void net_stream_commit(struct net_stream *stream, size_t size);

#endif
