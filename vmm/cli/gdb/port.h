/* SPDX-License-Identifier: Apache-2.0 */
/* A TCP port on loopback that, like a socket of mode 600, serves only its owner and root. */
#ifndef VMM_CLI_GDB_PORT_H
#define VMM_CLI_GDB_PORT_H

#include <netinet/in.h>

#include "base/error.h"

struct port {
	int fd; /* non-blocking; -1 when closed */
	struct sockaddr_in address;
	uid_t owner;
};

/* Returns 1 if @text names a port, such as "1234" or "localhost:1234", and 0 if it is a path. */
int port_parse(const char *text, uint16_t *number, struct error *err);
/* A @number of 0 takes any that is free. */
int port_open(struct port *port, uint16_t number, struct error *err);
/* Returns a non-blocking descriptor, -EPERM with a message for a stranger, or another -errno. */
int port_accept(const struct port *port, struct error *err);

#endif
