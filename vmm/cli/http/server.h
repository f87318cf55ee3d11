/* SPDX-License-Identifier: Apache-2.0 */
/* The HTTP server: connections, their limits and their deadlines. */
#ifndef VMM_CLI_HTTP_SERVER_H
#define VMM_CLI_HTTP_SERVER_H

#include "vmm/cli/firecracker/api.h"

#define SERVER_MAX_CONNECTIONS 32
#define SERVER_MAX_TARGET      512
#define SERVER_MAX_BODY	       51200 /* unless --http-api-max-payload-size says otherwise */
/* For a request to arrive once it has begun, and for a client to take more of a reply */
#define SERVER_PATIENCE_MS 5000

/* NULL, after a report, on failure. */
struct server *server_open(struct api *api, const char *path);
/* Send what can be sent at once, hang up, and remove the socket. Harmless on NULL. */
void server_close(struct server *server);

#endif
