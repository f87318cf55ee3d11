/* SPDX-License-Identifier: Apache-2.0 */
/* A Unix stream socket in the file system, for its owner alone. */
#ifndef BASE_LISTENER_H
#define BASE_LISTENER_H

#include <sys/stat.h>
#include <sys/un.h>

#include "base/error.h"

struct listener {
	int fd; /* non-blocking; -1 when closed */
	struct sockaddr_un address;
	struct stat file;
};

/*
 * A socket at @path is replaced if nobody listens on it, or if its listener ends within a moment.
 * Anything else there is an error.
 */
int listener_open(struct listener *listener, const char *path, struct error *err);
/*
 * Remove the file too, unless another has taken its place. Harmless if it is closed, and safe in a
 * signal handler.
 */
void listener_close(struct listener *listener);

/* Connect to the socket at @path without waiting. Returns a non-blocking fd or -errno. */
int listener_connect(const char *path);
/* The same with these SOCK_* @flags. With none it waits for its turn, and the fd blocks. */
int listener_connect_with(const char *path, int flags);

#endif
