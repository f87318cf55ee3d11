/* SPDX-License-Identifier: Apache-2.0 */
/* Passing descriptors over a Unix socket, with some bytes. Both functions return as sendmsg() does.
 */
#ifndef BASE_DESCRIPTORS_H
#define BASE_DESCRIPTORS_H

#include <sys/uio.h>

#include "base/util.h"

#define DESCRIPTORS_MAX 8

/* The @nr_fds descriptors, of which there may be none, go with the first byte. */
ssize_t descriptors_send(int socket, struct iovec *parts, size_t nr_parts, const int *fds,
			 size_t nr_fds);
/* Each descriptor that comes takes the place of a -1 in @fds. Any beyond those are closed. */
ssize_t descriptors_receive(int socket, void *data, size_t size, int *fds, size_t nr_fds);

#endif
