/* SPDX-License-Identifier: Apache-2.0 */
/* A file or a named pipe that takes lines, and loses them rather than make the writer wait. */
#ifndef VMM_CLI_FIRECRACKER_SINK_H
#define VMM_CLI_FIRECRACKER_SINK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct sink {
	pthread_mutex_t lock;
	int fd; /* -1 if there is none */
	bool torn;
	_Atomic uint64_t missed;
};

#define SINK_INIT                             \
	{                                     \
		PTHREAD_MUTEX_INITIALIZER, -1 \
	}

/* Create @path if need be, and add to it. Returns 0, or -1 and errno with @sink as it was. */
int sink_open(struct sink *sink, const char *path);
void sink_close(struct sink *sink);
/* From any thread. It adds the newline. Returns whether all of it went. */
bool sink_write(struct sink *sink, const char *line);

#endif
