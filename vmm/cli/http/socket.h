/* SPDX-License-Identifier: Apache-2.0 */
/* The API's Unix socket. A process listens on one at most. */
#ifndef VMM_CLI_HTTP_SOCKET_H
#define VMM_CLI_HTTP_SOCKET_H

/* Returns a non-blocking socket that only its owner can reach, or reports why not and gives -1. */
int socket_listen(const char *path);
/* Remove the file, if it is still ours. A signal that ends the process does that too. */
void socket_remove(void);
/* Returns a descriptor, or a negative errno. @flags are those of a socket's type. */
int socket_connect(const char *path, int flags);

#endif
