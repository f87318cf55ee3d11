// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/notify.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "vmm/cli/report.h"

static int manager = -1;

void notify_connect(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *name = getenv("NOTIFY_SOCKET") ?: "";
	size_t length = strlen(name);

	if (!length)
		return;
	memcpy(address.sun_path, name, length < sizeof(address.sun_path) ? length : 0);
	if (name[0] == '@')
		address.sun_path[0] = '\0';
	manager = length < sizeof(address.sun_path) ?
			  socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) :
			  -1;
	if (manager < 0 ||
	    connect(manager, (struct sockaddr *)&address,
		    (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
		report("warning: cannot reach the service manager at %s, which NOTIFY_SOCKET names",
		       name);
	/* Helper programs must not speak for us. */
	unsetenv("NOTIFY_SOCKET");
}

void notify(const char *message)
{
	if (manager >= 0)
		send(manager, message, strlen(message), MSG_NOSIGNAL);
}
