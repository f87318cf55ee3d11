// SPDX-License-Identifier: Apache-2.0
/*
 * Nothing here waits. A connection is read until one request is whole, and not again until the
 * reply has gone. Requests that follow stay in the socket meanwhile, so a client that sends many
 * and reads nothing costs one reply's memory, and takes its turn with the others.
 */
#include "vmm/cli/http/server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/listener.h"
#include "base/loop.h"
#include "vmm/cli/http/http.h"
#include "vmm/cli/report.h"
#include "vmm/cli/signals.h"

#define TICK_NS (250 * NS_PER_MS)

enum phase {
	READING,
	WRITING,
	/* A client that is still sending would get EPIPE from a close, and miss the reply. */
	DRAINING,
};

struct connection {
	struct server *server;
	struct connection **slot;
	struct loop_source source;
	enum phase phase;
	uint64_t deadline_ns; /* one that is idle may stay past it, until its slot is needed */
	struct http_message request;
	struct http_head head;
	struct reply reply;
	size_t sent;
};

struct server {
	struct api *api;
	struct loop *loop;
	struct loop_source arrivals, clock;
	bool ticking;
	struct connection *connections[SERVER_MAX_CONNECTIONS];
};

/* A process has one server at most, and a signal handler has to find its socket. */
static struct listener listener = { .fd = -1 };

static void schedule_tick(struct server *server)
{
	if (!server->ticking)
		timer_set(&server->clock, TICK_NS);
	server->ticking = true;
}

static void renew_deadline(struct connection *connection)
{
	connection->deadline_ns = clock_now_ns() + SERVER_PATIENCE_MS * NS_PER_MS;
	schedule_tick(connection->server);
}

static void enter(struct connection *connection, enum phase phase)
{
	connection->phase = phase;
	loop_watch(connection->server->loop, &connection->source,
		   phase == WRITING ? EPOLLOUT : EPOLLIN);
	renew_deadline(connection);
}

static bool is_idle(const struct connection *connection)
{
	return connection->phase == READING && connection->request.progress == HTTP_NOT_BEGUN;
}

static void close_descriptor(struct reply *reply)
{
	if (reply->has_descriptor)
		close(reply->descriptor);
	reply->has_descriptor = false;
}

static void hang_up(struct connection **slot)
{
	struct connection *connection = *slot;

	*slot = NULL;
	loop_close(connection->server->loop, &connection->source);
	http_reset(&connection->request);
	close_descriptor(&connection->reply);
	free(connection->reply.body);
	free(connection);
}

/* It goes out in a later round, by when the caller has seen what the request did to the VM. */
static void start_reply(struct connection *connection)
{
	const struct http_message *request = &connection->request;
	struct reply *reply = &connection->reply;

	connection->head =
		http_reply_head(reply->status, reply->type, reply->size, request->keep_alive,
				reply->is_deprecated ? "Deprecation: true\r\n" : "");
	if (request->method && strcmp(request->method, "HEAD") == 0)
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
	struct http_message *request = &connection->request;
	bool was_idle = is_idle(connection);
	int fd = connection->source.fd;
	char data[8192];
	ssize_t got = recv(fd, data, sizeof(data), MSG_PEEK);

	if (got == 0 && !was_idle) {
		reject(connection, HTTP_BAD_REQUEST, "the request ends too soon");
		return true;
	}
	if (got <= 0)
		return is_transient(got);
	if (recv(fd, data, http_read(request, data, (size_t)got), 0) < 0)
		return false;

	if (request->progress == HTTP_COMPLETE) {
		routes_answer(connection->server->api, request, &connection->reply);
		start_reply(connection);
	} else if (request->progress == HTTP_MALFORMED) {
		reject(connection, HTTP_BAD_REQUEST, request->problem);
	} else {
		if (was_idle)
			renew_deadline(connection);
		if (request->wants_continue)
			send(fd, go_on, strlen(go_on), MSG_NOSIGNAL);
		request->wants_continue = false;
	}
	return true;
}

static bool write_reply(struct connection *connection)
{
	struct reply *reply = &connection->reply;
	size_t head_size = strlen(connection->head.text), sent = connection->sent;
	size_t of_head = sent < head_size ? sent : head_size, of_body = sent - of_head;
	struct iovec parts[] = {
		{ connection->head.text + of_head, head_size - of_head },
		{ reply->size ? reply->body + of_body : NULL, reply->size - of_body },
	};
	ssize_t taken = descriptors_send(connection->source.fd, parts, ARRAY_SIZE(parts),
					 &reply->descriptor, reply->has_descriptor);

	if (taken < 0)
		return is_transient(taken);
	close_descriptor(reply);
	connection->sent += (size_t)taken;
	if (connection->sent < head_size + reply->size) {
		renew_deadline(connection);
		return true;
	}
	if (reply->take_over) {
		loop_watch(connection->server->loop, &connection->source, 0);
		reply->take_over(connection->server->api, take_fd(&connection->source.fd));
		return false;
	}
	free(reply->body);
	*reply = (struct reply){ 0 };
	if (!connection->request.keep_alive)
		shutdown(connection->source.fd, SHUT_WR);
	enter(connection, connection->request.keep_alive ? READING : DRAINING);
	http_reset(&connection->request);
	return true;
}

static bool drain(const struct connection *connection)
{
	char data[8192];
	ssize_t got = recv(connection->source.fd, data, sizeof(data), 0);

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
	return connection && !is_idle(connection) && clock_now_ns() >= connection->deadline_ns;
}

static bool is_ready(const struct connection *connection)
{
	struct pollfd fd = { connection->source.fd,
			     connection->phase == WRITING ? POLLOUT : POLLIN };

	return poll(&fd, 1, 0) > 0;
}

static void on_tick(void *opaque)
{
	struct server *server = opaque;

	timer_set(&server->clock, 0);
	server->ticking = false;
	for (size_t i = 0; i < SERVER_MAX_CONNECTIONS; i++) {
		struct connection **slot = &server->connections[i];

		/* It may be we who were slow, over another's request. */
		if (is_overdue(*slot) && is_ready(*slot) && !advance(*slot))
			hang_up(slot);
		if (is_overdue(*slot) && (*slot)->phase == READING)
			reject(*slot, HTTP_REQUEST_TIMEOUT,
			       "the request took longer to arrive than the limit of " TEXT_OF(
				       SERVER_PATIENCE_MS) " ms");
		else if (is_overdue(*slot))
			hang_up(slot);
		if (*slot && !is_idle(*slot))
			schedule_tick(server);
	}
	loop_watch(server->loop, &server->arrivals, EPOLLIN);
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
		    (*slot)->deadline_ns <= (idle ? (*idle)->deadline_ns : clock_now_ns()))
			idle = slot;
	}
	if (idle)
		hang_up(idle);
	return idle;
}

static void turn_away(struct server *server, int fd)
{
	struct connection connection = { .server = server, .source.fd = fd };

	reject(&connection, HTTP_SERVICE_UNAVAILABLE,
	       "there are " TEXT_OF(SERVER_MAX_CONNECTIONS) " connections already, the limit");
	write_reply(&connection);
	free(connection.reply.body);
	loop_close(server->loop, &connection.source);
}

static void on_arrival(void *opaque)
{
	struct server *server = opaque;
	int fd = accept4(listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct connection **slot, *connection;

	if (fd < 0) {
		/* With no descriptor to be had it stays readable. Try again at the next tick. */
		loop_watch(server->loop, &server->arrivals, 0);
		schedule_tick(server);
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
	connection->request.max_target = SERVER_MAX_TARGET;
	connection->request.max_body = server->api->max_body;
	renew_deadline(connection);
	if (loop_watch(server->loop, &connection->source, EPOLLIN) < 0)
		hang_up(slot);
}

static void remove_and_die(int signal)
{
	listener_close(&listener);
	raise(signal);
	/* The first process of a PID namespace, as in a jail, outlives that. */
	_exit(128 + signal);
}

static int start_serving(struct server *server, const char *path, struct error *err)
{
	const struct sigaction action = { .sa_handler = remove_and_die,
					  .sa_flags = (int)(SA_RESETHAND | SA_NODEFER) };
	int ret;

	/* While a guest runs these are blocked, and end it in good order. */
	signals_catch_endings(&action);
	ret = listener_open(&listener, path, err);
	if (ret < 0)
		return ret;
	ret = loop_add_timer(server->loop, &server->clock, err);
	if (ret < 0)
		return ret;
	server->arrivals.fd = listener.fd;
	return loop_add(server->loop, &server->arrivals, err);
}

struct server *server_open(struct api *api, const char *path)
{
	struct server *server = malloc(sizeof(*server));
	struct error err;

	if (!server) {
		report("out of memory");
		return NULL;
	}
	*server = (struct server){ .api = api,
				   .loop = &api->run->loop,
				   .arrivals = { -1, on_arrival, server },
				   .clock = { -1, on_tick, server } };
	if (start_serving(server, path, &err) == 0)
		return server;
	report("--api-sock: %s", err.text);
	server_close(server);
	return NULL;
}

void server_close(struct server *server)
{
	if (!server)
		return;
	loop_watch(server->loop, &server->arrivals, 0);
	listener_close(&listener);
	for (size_t i = 0; i < SERVER_MAX_CONNECTIONS; i++) {
		struct connection *connection = server->connections[i];

		/* There is no VM left to take a connection over. */
		if (connection && connection->phase == WRITING && !connection->reply.take_over)
			write_reply(connection);
		if (connection)
			hang_up(&server->connections[i]);
	}
	loop_close(server->loop, &server->clock);
	free(server);
}
