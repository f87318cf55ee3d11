/* SPDX-License-Identifier: Apache-2.0 */
/* A file or a named pipe that takes lines, and loses them rather than make the writer wait. */
#ifndef VMM_CLI_FIRECRACKER_SINK_H
#define VMM_CLI_FIRECRACKER_SINK_H

#include <pthread.h>

#include "base/claim.h"

struct sink {
	pthread_mutex_t lock;
	int fd; /* -1 if there is none */
	struct claim *claim;
	bool is_used;
	char *rest; /* of a line that did not all fit */
	_Atomic uint64_t missed;
};

#define SINK_INIT                             \
	{                                     \
		PTHREAD_MUTEX_INITIALIZER, -1 \
	}

/* Create @path if need be, and add to it. A failure leaves @sink as it was. */
int sink_open(struct sink *sink, const char *path, const char *role, struct error *err);
void sink_close(struct sink *sink);
/* From any thread. It adds the newline. Returns false if the line is lost. */
bool sink_write(struct sink *sink, const char *line);

#endif
