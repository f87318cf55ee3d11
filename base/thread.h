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
/* Start one that waits at no gate. It is not confined, so it must end before the gate opens. */
int thread_start_ungated(pthread_t *thread, const char *name, void *(*main)(void *), void *argument,
			 struct error *err);

/* Each thread calls it on itself. It returns 0 or a negative errno. */
typedef int thread_step_fn(void *opaque);

/*
 * Where a VM's threads wait until the start can no longer fail. Every thread that is started
 * between thread_gate_close() and thread_gate_open() by the caller of those two waits here, so no
 * device can have one that misses the sandbox. The gate must outlive its threads.
 */
struct thread_gate {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool is_open;
	unsigned int nr_threads, nr_stepped;
	thread_step_fn *step;
	void *opaque;
	int error;
};

void thread_gate_close(struct thread_gate *gate);
/* Have each waiting thread call @step, once for each gate. Returns the first failure, or 0. */
int thread_gate_step(struct thread_gate *gate, thread_step_fn *step, void *opaque);
void thread_gate_open(struct thread_gate *gate);

#endif
