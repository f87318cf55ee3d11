// SPDX-License-Identifier: Apache-2.0
/* Sections 5.10.6.3 and 5.10.6.5 of the virtio 1.2 specification. */
#include "devices/vsock/connection.h"

#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/units.h"

#define NO_RECEIVE VIRTIO_VSOCK_SHUTDOWN_RCV
#define NO_SEND	   VIRTIO_VSOCK_SHUTDOWN_SEND
#define NEITHER	   (NO_RECEIVE | NO_SEND)

#define MAX_PACKET_DATA (64 * KiB)
#define MAX_GREETING	32

/* Linux doubles @size, and allows 416 KiB unless net.core.wmem_max is changed. */
static void set_send_buffer(const struct vsock_connection *connection, int size)
{
	setsockopt(connection->fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
}

void vsock_connection_init(struct vsock_connection *connection, int fd, enum vsock_state state,
			   uint32_t host_port, uint32_t guest_port)
{
	*connection = (struct vsock_connection){ fd, state, host_port, guest_port };
	/* This leaves room to grow by a whole backlog, when the connection closes. */
	set_send_buffer(connection, 64 * KiB);
}

/* Give the socket what it takes of @data, and drop that. If nobody reads, drop it all. */
static void forward(struct vsock_connection *connection, struct iov *data)
{
	struct msghdr message = { .msg_iov = data->pieces, .msg_iovlen = data->count };
	ssize_t sent = data->size ? sendmsg(connection->fd, &message, MSG_NOSIGNAL) : 0;

	if (sent < 0 && errno == EAGAIN)
		return;
	if (sent < 0) {
		connection->has_failed_to_write = true;
		connection->host_shutdown |= NO_RECEIVE;
		sent = (ssize_t)data->size;
	}
	connection->fwd_cnt += (uint32_t)sent;
	iov_skip(data, (size_t)sent);
}

/* @size bytes of the backlog's ring, which begin @offset after its oldest. */
static struct iov part_of_backlog(const struct vsock_connection *connection, size_t offset,
				  size_t size, struct iovec pieces[2])
{
	const size_t start = (connection->backlog_start + offset) % VSOCK_WINDOW;
	const size_t first = min_u64(size, VSOCK_WINDOW - start);

	pieces[0] = (struct iovec){ connection->backlog + start, first };
	pieces[1] = (struct iovec){ connection->backlog, size - first };
	return (struct iov){ pieces, first < size ? 2 : 1, size };
}

static void flush(struct vsock_connection *connection)
{
	struct iovec pieces[2];
	struct iov rest;

	if (!connection->backlog_size)
		return;
	rest = part_of_backlog(connection, 0, connection->backlog_size, pieces);
	forward(connection, &rest);
	connection->backlog_start += connection->backlog_size - rest.size;
	connection->backlog_start = rest.size ? connection->backlog_start % VSOCK_WINDOW : 0;
	connection->backlog_size = rest.size;
}

/* What the guest has written stays in the socket for its reader, even after the VMM has gone. */
size_t vsock_connection_close(struct vsock_connection *connection)
{
	if (connection->backlog_size)
		set_send_buffer(connection, INT_MAX / 2);
	flush(connection);
	close_fd(&connection->fd);
	free(connection->backlog);
	return connection->backlog_size;
}

/* Each direction only once: a shutdown() is an event on the socket, which leads back here. */
static void pass_on_shutdown(struct vsock_connection *connection)
{
	uint32_t due = connection->guest_shutdown & ~connection->passed_shutdown &
		       (connection->backlog_size ? NO_RECEIVE : NEITHER);

	if (due & NO_RECEIVE)
		shutdown(connection->fd, SHUT_RD);
	if (due & NO_SEND)
		shutdown(connection->fd, SHUT_WR);
	connection->passed_shutdown |= due;
}

/* "CONNECT 52\n". What follows it is the first data, and stays in the socket. */
static void read_greeting(struct vsock_connection *connection, bool ended)
{
	static const char verb[] = "CONNECT ";
	char line[MAX_GREETING], *end;
	ssize_t got = recv(connection->fd, line, sizeof(line), MSG_PEEK);
	struct error unused;
	uint64_t port;

	end = got > 0 ? memchr(line, '\n', (size_t)got) : NULL;
	if (!end && !ended && got < (ssize_t)sizeof(line))
		return;
	connection->state = VSOCK_CLOSED;
	if (!end || recv(connection->fd, line, (size_t)(end + 1 - line), 0) < 0)
		return;
	end[end > line && end[-1] == '\r' ? -1 : 0] = '\0';
	if (strncasecmp(line, verb, strlen(verb)) != 0 ||
	    parse_count(line + strlen(verb), &port, &unused) < 0 || port > UINT32_MAX)
		return;
	connection->guest_port = (uint32_t)port;
	connection->state = VSOCK_REQUESTING;
}

void vsock_connection_on_socket(struct vsock_connection *connection, uint32_t events)
{
	bool ended = events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR);

	connection->readable |= ended || (events & EPOLLIN);
	if (connection->state == VSOCK_GREETING)
		read_greeting(connection, ended);
	if (connection->backlog_size) {
		flush(connection);
		pass_on_shutdown(connection);
	}
	if (events & EPOLLHUP)
		connection->host_shutdown |= NO_RECEIVE;
}

static bool take_data(struct vsock_connection *connection, struct iov *data)
{
	struct iovec pieces[2];
	struct iov room;

	if (data->size > VSOCK_WINDOW - connection->backlog_size ||
	    (connection->guest_shutdown & NO_SEND))
		return false;
	if (!connection->backlog_size)
		forward(connection, data);
	if (!data->size)
		return true;
	connection->backlog = connection->backlog ?: malloc(VSOCK_WINDOW);
	if (!connection->backlog)
		return false;
	room = part_of_backlog(connection, connection->backlog_size, data->size, pieces);
	for (size_t i = 0; i < room.count; i++)
		iov_take(data, pieces[i].iov_base, pieces[i].iov_len);
	connection->backlog_size += room.size;
	return true;
}

/* The socket is empty, so the line fits. A client that has left may still have sent data. */
static void confirm(struct vsock_connection *connection)
{
	char line[MAX_GREETING];
	int length = snprintf(line, sizeof(line), "OK %u\n", connection->host_port);

	send(connection->fd, line, (size_t)length, MSG_NOSIGNAL);
	connection->state = VSOCK_OPEN;
}

static bool take_packet(struct vsock_connection *connection, const struct virtio_vsock_hdr *header,
			struct iov *data)
{
	switch (header->op) {
	case VIRTIO_VSOCK_OP_RW:
		return take_data(connection, data);
	case VIRTIO_VSOCK_OP_CREDIT_REQUEST:
		connection->credit_requested = true;
		return true;
	case VIRTIO_VSOCK_OP_SHUTDOWN:
		connection->guest_shutdown |= header->flags & NEITHER;
		pass_on_shutdown(connection);
		return connection->guest_shutdown != NEITHER;
	default:
		return header->op == VIRTIO_VSOCK_OP_CREDIT_UPDATE;
	}
}

void vsock_connection_on_packet(struct vsock_connection *connection,
				const struct virtio_vsock_hdr *header, struct iov *data)
{
	enum vsock_state state = connection->state;

	connection->guest_buf_alloc = header->buf_alloc;
	connection->guest_fwd_cnt = header->fwd_cnt;
	if (header->op == VIRTIO_VSOCK_OP_RST)
		connection->state = VSOCK_CLOSED;
	else if (state == VSOCK_ACCEPTING && header->op == VIRTIO_VSOCK_OP_REQUEST)
		return;
	else if (state == VSOCK_REQUESTED && header->op == VIRTIO_VSOCK_OP_RESPONSE)
		confirm(connection);
	else if (state != VSOCK_OPEN || !take_packet(connection, header, data))
		connection->state = VSOCK_BROKEN;
}

static uint32_t credit(const struct vsock_connection *connection)
{
	uint32_t in_flight = connection->sent - connection->guest_fwd_cnt;

	return in_flight < connection->guest_buf_alloc ? connection->guest_buf_alloc - in_flight :
							 0;
}

static bool may_have_data(const struct vsock_connection *connection)
{
	return connection->readable && !(connection->host_shutdown & NO_SEND) &&
	       !(connection->guest_shutdown & NO_RECEIVE);
}

/* A guest may keep less in flight than we allow, if its own buffer is smaller. */
static bool owes_credit(const struct vsock_connection *connection)
{
	return connection->credit_requested ||
	       connection->fwd_cnt - connection->told_fwd_cnt >
		       min_u64(VSOCK_WINDOW, connection->guest_buf_alloc) / 4;
}

static uint16_t next_op(const struct vsock_connection *connection)
{
	if (connection->state == VSOCK_REQUESTING)
		return VIRTIO_VSOCK_OP_REQUEST;
	if (connection->state == VSOCK_ACCEPTING)
		return VIRTIO_VSOCK_OP_RESPONSE;
	if (connection->state != VSOCK_OPEN)
		return VIRTIO_VSOCK_OP_INVALID;
	if (may_have_data(connection) && credit(connection))
		return VIRTIO_VSOCK_OP_RW;
	if (connection->host_shutdown != connection->told_shutdown)
		return VIRTIO_VSOCK_OP_SHUTDOWN;
	if (may_have_data(connection) && !connection->asked_for_credit)
		return VIRTIO_VSOCK_OP_CREDIT_REQUEST;
	return owes_credit(connection) ? VIRTIO_VSOCK_OP_CREDIT_UPDATE : VIRTIO_VSOCK_OP_INVALID;
}

bool vsock_connection_is_ready(const struct vsock_connection *connection)
{
	return next_op(connection) != VIRTIO_VSOCK_OP_INVALID;
}

bool vsock_connection_would_read(const struct vsock_connection *connection)
{
	return next_op(connection) == VIRTIO_VSOCK_OP_RW;
}

static uint32_t read_data(struct vsock_connection *connection, struct iov *room)
{
	ssize_t got;

	iov_truncate(room, min_u64(credit(connection), MAX_PACKET_DATA));
	got = readv(connection->fd, room->pieces, (int)room->count);
	connection->has_failed_to_read |= got < 0 && errno != EAGAIN;
	if (got < 0 && errno == EAGAIN)
		connection->readable = false;
	else if (got <= 0)
		connection->host_shutdown |= NO_SEND;
	if (got <= 0)
		return 0;
	connection->sent += (uint32_t)got;
	connection->asked_for_credit = false;
	return (uint32_t)got;
}

/* Once neither direction can carry anything, that is a full close, whoever shut which. */
static uint32_t tell_shutdown(struct vsock_connection *connection)
{
	uint32_t host = connection->host_shutdown;

	connection->told_shutdown = host;
	if (!(host & NO_RECEIVE) ||
	    !((host & NO_SEND) || (connection->guest_shutdown & NO_RECEIVE)))
		return host;
	connection->state = VSOCK_CLOSED;
	return NEITHER;
}

bool vsock_connection_produce(struct vsock_connection *connection, struct virtio_vsock_hdr *header,
			      struct iov *room)
{
	*header = (struct virtio_vsock_hdr){
		.src_port = connection->host_port,
		.dst_port = connection->guest_port,
		.op = next_op(connection),
		.buf_alloc = VSOCK_WINDOW,
		.fwd_cnt = connection->fwd_cnt,
	};
	switch (header->op) {
	case VIRTIO_VSOCK_OP_INVALID:
		return false;
	case VIRTIO_VSOCK_OP_REQUEST:
		connection->state = VSOCK_REQUESTED;
		break;
	case VIRTIO_VSOCK_OP_RESPONSE:
		connection->state = VSOCK_OPEN;
		break;
	case VIRTIO_VSOCK_OP_RW:
		header->len = read_data(connection, room);
		if (!header->len)
			return false;
		break;
	case VIRTIO_VSOCK_OP_SHUTDOWN:
		header->flags = tell_shutdown(connection);
		break;
	case VIRTIO_VSOCK_OP_CREDIT_REQUEST:
		connection->asked_for_credit = true;
		break;
	default:
		break;
	}
	connection->told_fwd_cnt = connection->fwd_cnt;
	connection->credit_requested = false;
	return true;
}
