// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/gdb/port.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/units.h"

#define SOCKETS_FILE "/proc/net/tcp"

int port_parse(const char *text, uint16_t *number, struct error *err)
{
	const char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : text;
	int host_length = colon ? (int)(colon - text) : 0;
	uint64_t value;

	if (strchr(text, '/') || !*digits || digits[strspn(digits, "0123456789")])
		return 0;
	if (host_length && strncmp(text, "localhost:", (size_t)host_length + 1) != 0 &&
	    strncmp(text, "127.0.0.1:", (size_t)host_length + 1) != 0)
		return error_set(err, -EINVAL,
				 "cannot listen on '%.*s': a debugger has the whole guest, so only "
				 "loopback is served\ngive just the port, and reach it with ssh -L",
				 host_length, text);
	if (parse_count(digits, &value, err) < 0 || value > UINT16_MAX)
		return error_set(
			err, -ERANGE,
			"there is no port %.32s\ngive one up to 65535, or ./%.32s for a socket",
			digits, digits);
	*number = (uint16_t)value;
	return 1;
}

int port_open(struct port *port, uint16_t number, struct error *err)
{
	auto_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr *address = (struct sockaddr *)&port->address;
	socklen_t size = sizeof(port->address);
	const int on = 1;

	*port = (struct port){ -1,
			       { AF_INET, htons(number), { htonl(INADDR_LOOPBACK) } },
			       geteuid() };
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    bind(fd, address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, address, &size) < 0) {
		int ret = error_errno(err, "cannot listen on port %u", number);

		return error_hint(err, ret,
				  "choose another port, 0 for any, or the path of a socket");
	}
	port->fd = take_fd(&fd);
	return 0;
}

/* TCP has no SO_PEERCRED. But the peer is on this host, so the kernel lists its socket. */
static bool is_owner(const struct port *port, const struct sockaddr_in *peer)
{
	FILE *sockets = fopen(SOCKETS_FILE, "re");
	char line[256], ends[48], user[16] = "";
	const char *rest = NULL;

	if (!sockets)
		return false;
	/* Once a socket is closed it is listed as root's, so it has to be ESTABLISHED. */
	snprintf(ends, sizeof(ends), " %08X:%04X %08X:%04X %02X ", peer->sin_addr.s_addr,
		 ntohs(peer->sin_port), port->address.sin_addr.s_addr,
		 ntohs(port->address.sin_port), TCP_ESTABLISHED);
	while (!rest && fgets(line, sizeof(line), sockets))
		rest = strstr(line, ends);
	fclose(sockets);
	/* Its queues, its timer and its retries come before its user. */
	if (!rest || sscanf(rest + strlen(ends), "%*s %*s %*s %15s", user) != 1)
		return false;
	return strtoul(user, NULL, 10) == port->owner || strcmp(user, "0") == 0;
}

int port_accept(const struct port *port, struct error *err)
{
	struct sockaddr_in peer = { 0 };
	socklen_t size = sizeof(peer);
	auto_close int fd =
		accept4(port->fd, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0)
		return last_errno();
	if (!is_owner(port, &peer))
		return error_set(err, -EPERM,
				 "refused a debugger that " SOCKETS_FILE
				 " does not show to be yours\n"
				 "run gdb as the user who started vmm, or give --gdb a path");
	return take_fd(&fd);
}
