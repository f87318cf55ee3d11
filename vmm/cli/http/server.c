// SPDX-License-Identifier: Apache-2.0
/*
 * Nothing here waits. A connection is read until one request is whole, and not again until the
 * reply has gone. Requests that follow stay in the socket meanwhile, so a client that sends many
 * and reads nothing costs one reply's memory, and takes its turn with the others.
 */
#include "vmm/cli/http/server.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "vmm/cli/http/http.h"
#include "vmm/cli/http/socket.h"

#define TICK_MS 250

enum phase {
	READING,
	WRITING,
	/* A client that is still sending would get EPIPE from a close, and miss the reply. */
	DRAINING,
};

struct connection {
	struct server *server;
	struct connection **slot;
	struct watch watch;
	enum phase phase;
	uint64_t deadline_ms; /* one that is idle may stay past it, until its slot is needed */
	struct http_reader reader;
	char head[192];
	struct reply reply;
	size_t sent;
};

struct server {
	struct api *api;
	struct watch listener, clock;
	bool ticking;
	struct connection *connections[SERVER_MAX_CONNECTIONS];
};

static uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void set_ticking(struct server *server, bool ticking)
{
	const struct timespec tick = { 0, ticking ? TICK_MS * 1000000L : 0 };

	if (server->ticking != ticking)
		timerfd_settime(server->clock.fd, 0, &(struct itimerspec){ tick, tick }, NULL);
	server->ticking = ticking;
}

static void renew_deadline(struct connection *connection)
{
	connection->deadline_ms = now_ms() + SERVER_PATIENCE_MS;
	set_ticking(connection->server, true);
}

static void enter(struct connection *connection, enum phase phase)
{
	connection->phase = phase;
	api_watch_for(connection->server->api, &connection->watch,
		      phase == WRITING ? EPOLLOUT : EPOLLIN);
	renew_deadline(connection);
}

static bool is_idle(const struct connection *connection)
{
	return connection->phase == READING && connection->reader.progress == REQUEST_NOT_BEGUN;
}

static void hang_up(struct connection **slot)
{
	struct connection *connection = *slot;

	*slot = NULL;
	api_unwatch(connection->server->api, &connection->watch);
	free(connection->reader.body);
	free(connection->reply.body);
	free(connection);
}

/* It goes out in a later round, by when the caller has seen what the request did to the VM. */
static void start_reply(struct connection *connection)
{
	const struct http_reader *reader = &connection->reader;
	struct reply *reply = &connection->reply;
	char content[128] = "";

	if (reply->status != HTTP_STATUS_NO_CONTENT)
		snprintf(content, sizeof(content), "Content-Type: %.64s\r\nContent-Length: %zu\r\n",
			 reply->type, reply->size);
	snprintf(connection->head, sizeof(connection->head),
		 "HTTP/1.1 %d %s\r\nConnection: %s\r\n%s\r\n", reply->status,
		 http_status_str((enum http_status)reply->status),
		 reader->keep_alive ? "keep-alive" : "close", content);
	if (reader->method && strcmp(reader->method, "HEAD") == 0)
		reply->size = 0;
	connection->sent = 0;
	enter(connection, WRITING);
}

static void reject(struct connection *connection, enum http_status status, const char *why)
{
	reply_fault(&connection->reply, (int)status, why);
	start_reply(connection);
}

static bool is_transient(ssize_t result)
{
	return result < 0 && (errno == EAGAIN || errno == EINTR);
}

/* These four return false when the connection is finished. */
static bool read_request(struct connection *connection)
{
	static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
	struct http_reader *reader = &connection->reader;
	bool was_idle = is_idle(connection);
	int fd = connection->watch.fd;
	char data[8192];
	ssize_t got = recv(fd, data, sizeof(data), MSG_PEEK);

	if (got == 0 && !was_idle) {
		reject(connection, HTTP_STATUS_BAD_REQUEST, "the request ends too soon");
		return true;
	}
	if (got <= 0)
		return is_transient(got);
	if (recv(fd, data, http_reader_feed(reader, data, (size_t)got), 0) < 0)
		return false;

	if (reader->progress == REQUEST_COMPLETE) {
		routes_answer(connection->server->api, reader, &connection->reply);
		start_reply(connection);
	} else if (reader->progress == REQUEST_MALFORMED) {
		reject(connection, HTTP_STATUS_BAD_REQUEST, reader->problem);
	} else {
		if (was_idle)
			renew_deadline(connection);
		if (reader->wants_continue)
			send(fd, go_on, strlen(go_on), MSG_NOSIGNAL);
		reader->wants_continue = false;
	}
	return true;
}

static bool write_reply(struct connection *connection)
{
	struct reply *reply = &connection->reply;
	size_t head_size = strlen(connection->head), sent = connection->sent;
	size_t of_head = sent < head_size ? sent : head_size, of_body = sent - of_head;
	struct iovec parts[] = {
		{ connection->head + of_head, head_size - of_head },
		{ reply->size ? reply->body + of_body : NULL, reply->size - of_body },
	};
	ssize_t taken = sendmsg(connection->watch.fd,
				&(struct msghdr){ .msg_iov = parts, .msg_iovlen = COUNT(parts) },
				MSG_NOSIGNAL);

	if (taken < 0)
		return is_transient(taken);
	connection->sent += (size_t)taken;
	if (connection->sent < head_size + reply->size) {
		renew_deadline(connection);
		return true;
	}
	free(reply->body);
	*reply = (struct reply){ 0 };
	if (!connection->reader.keep_alive)
		shutdown(connection->watch.fd, SHUT_WR);
	enter(connection, connection->reader.keep_alive ? READING : DRAINING);
	http_reader_reset(&connection->reader, connection->server->api->max_body);
	return true;
}

static bool drain(const struct connection *connection)
{
	char data[8192];
	ssize_t got = recv(connection->watch.fd, data, sizeof(data), 0);

	return got > 0 || is_transient(got);
}

static bool advance(struct connection *connection)
{
	if (connection->phase == DRAINING)
		return drain(connection);
	return connection->phase == READING ? read_request(connection) : write_reply(connection);
}

static void on_connection(void *opaque)
{
	struct connection *connection = opaque;

	if (!advance(connection))
		hang_up(connection->slot);
}

static bool is_overdue(const struct connection *connection)
{
	return connection && !is_idle(connection) && now_ms() >= connection->deadline_ms;
}

static bool is_ready(const struct connection *connection)
{
	struct pollfd fd = { connection->watch.fd,
			     connection->phase == WRITING ? POLLOUT : POLLIN };

	return poll(&fd, 1, 0) > 0;
}

static void on_tick(void *opaque)
{
	struct server *server = opaque;
	bool busy = false;
	uint64_t ticks;

	if (read(server->clock.fd, &ticks, sizeof(ticks)) < 0)
		return;
	for (size_t i = 0; i < SERVER_MAX_CONNECTIONS; i++) {
		struct connection **slot = &server->connections[i];

		/* It may be we who were slow, over another's request. */
		if (is_overdue(*slot) && is_ready(*slot) && !advance(*slot))
			hang_up(slot);
		if (is_overdue(*slot) && (*slot)->phase == READING)
			reject(*slot, HTTP_STATUS_REQUEST_TIMEOUT,
			       "the request took longer to arrive than the limit of " TEXT_OF(
				       SERVER_PATIENCE_MS) " ms");
		else if (is_overdue(*slot))
			hang_up(slot);
		busy |= *slot && !is_idle(*slot);
	}
	api_watch_for(server->api, &server->listener, EPOLLIN);
	set_ticking(server, busy);
}

/* A free one, or else that of a connection that has long been idle. */
static struct connection **find_slot(struct server *server)
{
	struct connection **idle = NULL;

	for (size_t i = 0; i < SERVER_MAX_CONNECTIONS; i++) {
		struct connection **slot = &server->connections[i];

		if (!*slot)
			return slot;
		if (is_idle(*slot) &&
		    (*slot)->deadline_ms <= (idle ? (*idle)->deadline_ms : now_ms()))
			idle = slot;
	}
	if (idle)
		hang_up(idle);
	return idle;
}

static void turn_away(struct server *server, int fd)
{
	struct connection connection = { .server = server, .watch.fd = fd };

	reject(&connection, HTTP_STATUS_SERVICE_UNAVAILABLE,
	       "there are " TEXT_OF(SERVER_MAX_CONNECTIONS) " connections already, the limit");
	write_reply(&connection);
	free(connection.reply.body);
	close(fd);
}

static void on_listener(void *opaque)
{
	struct server *server = opaque;
	int fd = accept4(server->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct connection **slot, *connection;

	if (fd < 0) {
		/* With no descriptor to be had it stays readable. Try again at the next tick. */
		api_watch_for(server->api, &server->listener, 0);
		set_ticking(server, true);
		return;
	}
	slot = find_slot(server);
	connection = slot ? malloc(sizeof(*connection)) : NULL;
	if (!connection) {
		turn_away(server, fd);
		return;
	}
	*connection = (struct connection){ server, slot, { fd, on_connection, connection } };
	*slot = connection;
	http_reader_reset(&connection->reader, server->api->max_body);
	renew_deadline(connection);
	if (!api_watch(server->api, &connection->watch))
		hang_up(slot);
}

struct server *server_open(struct api *api, const char *path)
{
	struct server *server = malloc(sizeof(*server));

	if (!server) {
		report("out of memory");
		return NULL;
	}
	*server = (struct server){ api,
				   { socket_listen(path), on_listener, server },
				   { -1, on_tick, server } };
	if (server->listener.fd >= 0) {
		server->clock.fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
		if (api_watch(api, &server->clock) && api_watch(api, &server->listener))
			return server;
		report("cannot serve %s: %s", path, strerror(errno));
	}
	server_close(server);
	return NULL;
}

void server_close(struct server *server)
{
	if (!server)
		return;
	socket_remove();
	for (size_t i = 0; i < SERVER_MAX_CONNECTIONS; i++) {
		struct connection *connection = server->connections[i];

		if (connection && connection->phase == WRITING)
			write_reply(connection);
		if (connection)
			hang_up(&server->connections[i]);
	}
	api_unwatch(server->api, &server->listener);
	api_unwatch(server->api, &server->clock);
	free(server);
}
