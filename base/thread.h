/* SPDX-License-Identifier: Apache-2.0 */
/* The library's threads, which take no part in the process's signal handling. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>
#include <sched.h>

#include "base/error.h"

/* Start @main with asynchronous signals blocked, on @cpus unless that is NULL. */
int thread_start(pthread_t *thread, const char *name, const cpu_set_t *cpus, void *(*main)(void *),
		 void *argument, struct error *err);

#endif
