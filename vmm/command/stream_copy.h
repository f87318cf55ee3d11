/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A thread that copies a stream between a socket of ours and a descriptor of the caller's. That one
 * may be a file or a terminal, and other processes share its flags, so it cannot be kept from
 * blocking.
 */
#ifndef VMM_COMMAND_STREAM_COPY_H
#define VMM_COMMAND_STREAM_COPY_H

#include "base/error.h"

enum pump_direction {
	PUMP_TO_SOCKET,
	PUMP_FROM_SOCKET,
};

struct pump;

/* It works on copies of the descriptors. When it ends it shuts @socket down, and signals @ended. */
int pump_start(struct pump **pump, int fd, int socket, enum pump_direction direction, int ended,
	       struct error *err);
/* -EINPROGRESS while it runs; then 0 if the stream ended or its reader left, or else -errno. */
int pump_result(const struct pump *pump);
/* Let it copy what needs no waiting, and free it. Harmless on NULL. */
void pump_stop(struct pump *pump);

#endif
