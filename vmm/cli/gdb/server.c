// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/gdb/server.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/listener.h"
#include "vmm/cli/gdb/port.h"
#include "vmm/cli/gdb/session.h"
#include "vmm/cli/report.h"
#include "vmm/cli/settings.h"

struct gdb_server {
	struct run *run;
	struct listener listener; /* either this is open, or @port */
	struct port port;
	char target[sizeof(struct sockaddr_un)]; /* as gdb takes it */
	struct loop_source arrivals, client, stops;
	bool has_announced; /* that the guest waits for a debugger */
	bool has_warned;
	struct gdb_session session;
};

static bool has_client(const struct gdb_server *server)
{
	return server->client.fd >= 0;
}

/* gdb reads each reply before it asks again, so there is room unless the peer is no gdb. */
static bool send_to_client(void *opaque, const char *bytes, size_t size)
{
	const struct gdb_server *server = opaque;

	return send(server->client.fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

/* After each event: hang up if need be, and listen for a stop if anybody wants to hear of it. */
static void settle(struct gdb_server *server)
{
	bool wants_stop;

	if (has_client(server) && server->session.is_over) {
		gdb_session_end(&server->session);
		loop_close(&server->run->loop, &server->client);
		server->has_announced &= !server->session.is_attached;
	}
	wants_stop = has_client(server) ? server->session.is_running : !server->has_announced;
	loop_watch(&server->run->loop, &server->stops, wants_stop ? EPOLLIN : 0);
}

static void announce(struct gdb_server *server)
{
	size_t vcpu;
	int event = vmm_debug_wait(server->run->vm, &vcpu, NULL, NULL, 0);

	server->has_announced = event != -ETIMEDOUT;
	if (event >= 0 && report_has_room())
		report("the guest %s a debugger\nin gdb, type: target remote %s",
		       event == VMM_DEBUG_PANIC ? "has panicked, and waits for" : "waits for",
		       server->target);
}

static void on_stop(void *opaque)
{
	struct gdb_server *server = opaque;

	if (has_client(server))
		gdb_session_tell_stop(&server->session);
	else
		announce(server);
	settle(server);
}

static void on_client(void *opaque)
{
	struct gdb_server *server = opaque;
	char bytes[4096];
	ssize_t got = recv(server->client.fd, bytes, sizeof(bytes), 0);

	if (got > 0)
		gdb_session_receive(&server->session, bytes, (size_t)got);
	else if (got == 0 || (errno != EAGAIN && errno != EINTR))
		server->session.is_over = true;
	settle(server);
}

static void warn_once(struct gdb_server *server, const char *text)
{
	if (!server->has_warned && report_has_room())
		report("warning: %s", text);
	server->has_warned = true;
}

static void on_arrival(void *opaque)
{
	struct gdb_server *server = opaque;
	struct error err = { "" };
	auto_close int fd = server->port.fd >= 0 ? port_accept(&server->port, &err) :
						   accept4(server->listener.fd, NULL, NULL,
							   SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (*err.text)
		warn_once(server, err.text);
	if (fd < 0)
		return;
	/* The one before may have left this very moment. */
	if (has_client(server))
		on_client(server);
	if (has_client(server) && server->session.is_attached) {
		warn_once(server, "refused a second debugger\ndetach the first");
		return;
	}
	loop_close(&server->run->loop, &server->client);
	server->client.fd = take_fd(&fd);
	server->session = (struct gdb_session){ server->run->vm, send_to_client, server };
	server->session.is_over = loop_add(&server->run->loop, &server->client, &err) < 0;
	settle(server);
}

/* Its connections would come from passt, which runs as the port's owner. */
static bool may_reach_loopback(const struct run *run)
{
	for (const struct setting *setting = run->settings; setting; setting = setting->next) {
		if (strcmp(setting->name, "net") == 0 && strcasestr(setting->value, "loopback"))
			return true;
	}
	return run_setting(run, "restore");
}

static int listen_at(struct gdb_server *server, const char *where, struct error *err)
{
	uint16_t number;
	int ret = port_parse(where, &number, err);

	if (ret > 0 && may_reach_loopback(server->run))
		return error_set(
			err, -EINVAL,
			"with host-loopback, which a snapshot can have too, any program in the "
			"guest could reach the port\n"
			"give the path of a socket");
	if (ret == 0) {
		ret = listener_open(&server->listener, where, err);
		server->arrivals.fd = server->listener.fd;
		snprintf(server->target, sizeof(server->target), "%s", where);
	} else if (ret > 0) {
		ret = port_open(&server->port, number, err);
		server->arrivals.fd = server->port.fd;
		snprintf(server->target, sizeof(server->target), "127.0.0.1:%u",
			 ntohs(server->port.address.sin_port));
	}
	return ret;
}

int gdb_server_open(struct run *run, struct error *err)
{
	const char *where = run_setting(run, "gdb");
	struct gdb_server *server;
	int ret;

	gdb_server_close(run, 0);
	if (!where)
		return 0;
	ret = vmm_enable_debug(run->vm);
	if (ret < 0)
		return error_set(err, ret, "%s", vmm_error());
	server = run->gdb = calloc(1, sizeof(*server));
	if (!server)
		return error_no_memory(err);
	server->run = run;
	server->listener.fd = server->port.fd = -1;
	server->arrivals = (struct loop_source){ -1, on_arrival, server };
	server->client = (struct loop_source){ -1, on_client, server };
	/* A copy, which stays ours even if a failed boot makes way for another VM. */
	server->stops = (struct loop_source){ fcntl(vmm_debug_fd(run->vm), F_DUPFD_CLOEXEC, 0),
					      on_stop, server };

	ret = listen_at(server, where, err) ?: loop_add(&run->loop, &server->arrivals, err);
	ret = ret ?: loop_add(&run->loop, &server->stops, err);
	return ret < 0 ? error_wrap(err, ret, "--gdb") : 0;
}

void gdb_server_close(struct run *run, int status)
{
	struct gdb_server *server = run->gdb;

	if (!server)
		return;
	if (has_client(server))
		gdb_session_tell_exit(&server->session, status);
	loop_close(&run->loop, &server->client);
	loop_close(&run->loop, &server->stops);
	listener_close(&server->listener);
	close_fd(&server->port.fd);
	free(server);
	run->gdb = NULL;
}
