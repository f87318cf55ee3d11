/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A thread that copies a stream between a socket of ours and a descriptor of the caller's. That one
 * may be a file or a terminal, and other processes share its flags, so it cannot be kept from
 * blocking.
 */
#ifndef VMM_COMMAND_STREAM_COPY_H
#define VMM_COMMAND_STREAM_COPY_H

#include "base/error.h"

enum copy_direction {
	COPY_TO_SOCKET,
	COPY_FROM_SOCKET,
	COPY_WRITES, /* from the socket, which carries struct file_write, to a file */
};

struct stream_copy;

/* It works on copies of the descriptors. When it ends it shuts @socket down, and signals @ended. */
int stream_copy_start(struct stream_copy **copy, int fd, int socket, enum copy_direction direction,
		      int ended, struct error *err);
/* -EINPROGRESS while it runs; then 0 if the stream ended or its reader left, or else -errno. */
int stream_copy_result(const struct stream_copy *copy);
/* Let it copy what needs no waiting, and free it. Harmless on NULL. */
void stream_copy_stop(struct stream_copy *copy);

#endif
