/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Helper programs, such as virtiofsd and passt. A helper has a session of its own, so the
 * terminal's signals miss it, and it is killed when this process ends, however that happens.
 */
#ifndef BASE_HELPER_H
#define BASE_HELPER_H

#include <limits.h>
#include <pthread.h>

#include "base/loop.h"

#define HELPER_FIRST_FD 3
#define HELPER_MAX_FDS	4

struct helper_command {
	const char *path;
	const char *const *argv; /* ends with NULL; argv[0] names it in messages */
	/* fds[i] becomes its descriptor HELPER_FIRST_FD + i. The caller still closes them. */
	int fds[HELPER_MAX_FDS];
	size_t nr_fds;
	/*
	 * Optional. It runs in the child just before the exec, so it must be async-signal-safe. It
	 * returns NULL, or sets errno and returns a string literal such as "cannot mount".
	 */
	const char *(*set_up)(const void *opaque);
	const void *opaque;
	/* Optional. This loop reads its output. Without one, what overflows a pipe is lost. */
	struct loop *loop;
	/*
	 * Optional, and only for a process with one thread. The child executes nothing, but exits
	 * with what this returns for @opaque. It keeps the descriptors @kept, under their numbers.
	 */
	int (*main)(const void *opaque);
	const int *kept;
	size_t nr_kept;
};

/* Starts zeroed, and stays in place for as long as the loop runs. */
struct helper {
	pid_t pid; /* 0 unless it has been started and not stopped */
	int pidfd; /* readable once it has ended; the caller may watch it until helper_stop() */

	char name[32];
	int lifeline[2], output_pipe[2];
	struct loop *loop;
	struct loop_source output;
	pthread_mutex_t lock; /* of @tail */
	char tail[512];	      /* the end of its stdout and stderr */
};

/* Look for @name on PATH, then in the directories @places, which end with NULL or are NULL. */
bool helper_find(char path[PATH_MAX], const char *name, const char *const *places);

/* Its stdin is empty, its signals are as by default, and it inherits no other descriptor. */
int helper_start(struct helper *helper, const struct helper_command *command, struct error *err);

/* Wait for it to end, for at most @timeout_ms, and tell whether it has. */
bool helper_wait(const struct helper *helper, int timeout_ms);
/* What it has printed last, on one line. Any thread may call this and the next. */
void helper_output(struct helper *helper, char *text, size_t size);
/* Set @err to "NAME exited with status 1: what it printed last", or the like. It does not wait. */
void helper_explain(struct helper *helper, struct error *err);

/* Kill it and its process group, without waiting. Any thread may call this. */
void helper_kill(const struct helper *helper);
/* Kill it, and reap it. Harmless on a zeroed or stopped helper. */
void helper_stop(struct helper *helper);

#endif
