// SPDX-License-Identifier: Apache-2.0
#include "devices/net/stream.h"

#include <sys/socket.h>

#define PREFIX sizeof(uint32_t)

static int read_more(struct net_stream *stream)
{
	ssize_t got;

	stream->in_end -= stream->in_start;
	memmove(stream->in, stream->in + stream->in_start, stream->in_end);
	stream->in_start = 0;
	got = recv(stream->fd, stream->in + stream->in_end, sizeof(stream->in) - stream->in_end,
		   MSG_DONTWAIT);
	if (got <= 0)
		return got ? last_errno() : -EPIPE;
	stream->in_end += (size_t)got;
	return 0;
}

ssize_t net_stream_receive(struct net_stream *stream, uint8_t frame[NET_STREAM_MAX_FRAME])
{
	for (;;) {
		const uint8_t *next = stream->in + stream->in_start;
		size_t have = stream->in_end - stream->in_start;
		size_t size = have < PREFIX ? 0 : be32toh((uint32_t)load_le(next, PREFIX));
		int ret;

		if (size > NET_STREAM_MAX_FRAME)
			return -EPROTO;
		if (have >= PREFIX + size) {
			memcpy(frame, next + PREFIX, size);
			stream->in_start += PREFIX + size;
			return (ssize_t)size;
		}
		ret = read_more(stream);
		if (ret < 0)
			return ret;
	}
}

bool net_stream_flush(struct net_stream *stream)
{
	while (stream->out_start < stream->out_end) {
		ssize_t sent =
			send(stream->fd, stream->out + stream->out_start,
			     stream->out_end - stream->out_start, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent < 0 && errno == EAGAIN)
			return false;
		/* It is for the receiving side to notice that the peer has gone. */
		stream->out_start = sent < 0 ? stream->out_end : stream->out_start + (size_t)sent;
	}
	return true;
}

uint8_t *net_stream_room(struct net_stream *stream)
{
	return stream->out + PREFIX;
}

void net_stream_commit(struct net_stream *stream, size_t size)
{
	store_le(stream->out, PREFIX, htobe32((uint32_t)size));
	stream->out_start = 0;
	stream->out_end = PREFIX + size;
}
