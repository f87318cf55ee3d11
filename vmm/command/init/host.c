// SPDX-License-Identifier: Apache-2.0
/* The way to the host: the console's ports, and the messages on one of them. */
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/reboot.h>

#include "base/loop.h"
#include "vmm/command/init/init.h"

#define RETRY_US	1000
#define CONNECT_SECONDS 30

int ports[NR_PORTS] = { [0 ... NR_PORTS - 1] = -1 };

static int open_port(int port)
{
	char pattern[32];
	glob_t found;
	int fd = -1;

	snprintf(pattern, sizeof(pattern), "/dev/vport*p%d", port);
	if (glob(pattern, 0, NULL, &found) == 0)
		fd = open(found.gl_pathv[0], O_RDWR | O_NONBLOCK | O_CLOEXEC);
	globfree(&found);
	return fd;
}

/* The ports appear, and then open, some time after their driver has started. */
int host_open_port(int port)
{
	struct pollfd opened = { -1, POLLOUT, 0 };
	uint64_t deadline_ns = clock_now_ns() + CONNECT_SECONDS * NS_PER_SEC;

	for (int tries = 0; !(opened.revents & POLLOUT); tries++) {
		if (clock_now_ns() > deadline_ns)
			fail("the guest's kernel did not find its virtio console\n"
			     "try another --transport, or --append loglevel=7 to see why");
		if (tries)
			usleep(RETRY_US);
		if (opened.fd < 0)
			opened.fd = open_port(port);
		poll(&opened, 1, 0);
	}
	return opened.fd;
}

void host_connect(void)
{
	ports[PORT_CONTROL] = host_open_port(PORT_CONTROL);
	for (int port = 0; port < PORT_CONTROL; port++) {
		ports[port] = open_port(port);
		if (ports[port] < 0)
			fail("the guest cannot open port %d of its virtio console: %m", port);
	}
}

static bool host_is_connected(void)
{
	return ports[PORT_CONTROL] >= 0;
}

/* The driver takes this much whole, or not at all. */
static void send_message(const struct message *message)
{
	struct pollfd control = { ports[PORT_CONTROL], POLLOUT, 0 };

	while (write(control.fd, message, sizeof(*message)) < 0 && errno == EAGAIN)
		poll(&control, 1, -1);
}

void host_send(enum message_type type, uint64_t value)
{
	send_message(&(struct message){ type, value });
}

int host_receive(struct message *message)
{
	static struct message partial;
	static size_t size;
	ssize_t got = read(ports[PORT_CONTROL], (char *)&partial + size, sizeof(partial) - size);

	size += got > 0 ? (size_t)got : 0;
	if (size < sizeof(partial))
		return got == 0 || (got < 0 && errno != EAGAIN) ? -1 : 0;
	*message = partial;
	size = 0;
	return 1;
}

static void send_text(enum message_type type, const char *fmt, va_list args)
{
	struct message message = { type };

	vsnprintf(message.text, sizeof(message.text), fmt, args);
	if (host_is_connected()) {
		send_message(&message);
	} else {
		dprintf(STDERR_FILENO, "init: %s\n", message.text);
		tcdrain(STDERR_FILENO);
	}
}

void host_send_text(enum message_type type, const char *text)
{
	struct message message = { type };

	if (snprintf(message.text, sizeof(message.text), "%s", text) < (int)sizeof(message.text))
		send_message(&message);
}

void warning(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	send_text(MESSAGE_WARNING, fmt, args);
	va_end(args);
}

void fail(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	send_text(MESSAGE_FAILED, fmt, args);
	va_end(args);
	if (getpid() != 1)
		_exit(1);
	if (!host_is_connected())
		reboot(RB_AUTOBOOT);
	for (;;)
		pause();
}
