// SPDX-License-Identifier: Apache-2.0
#include "base/thread.h"

#include <signal.h>
#include <sys/prctl.h>

#define STACK_SIZE MiB

struct launch {
	struct thread_gate *gate; /* or NULL */
	void *(*main)(void *);
	void *argument;
};

static _Thread_local struct thread_gate *closed_gate;

void thread_gate_close(struct thread_gate *gate)
{
	*gate = (struct thread_gate){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
	closed_gate = gate;
}

int thread_gate_step(struct thread_gate *gate, thread_step_fn *step, void *opaque)
{
	pthread_mutex_lock(&gate->lock);
	gate->step = step;
	gate->opaque = opaque;
	pthread_cond_broadcast(&gate->changed);
	while (gate->nr_stepped < gate->nr_threads)
		pthread_cond_wait(&gate->changed, &gate->lock);
	pthread_mutex_unlock(&gate->lock);
	return gate->error;
}

void thread_gate_open(struct thread_gate *gate)
{
	closed_gate = NULL;
	pthread_mutex_lock(&gate->lock);
	gate->is_open = true;
	pthread_cond_broadcast(&gate->changed);
	pthread_mutex_unlock(&gate->lock);
}

static void pass_gate(struct thread_gate *gate)
{
	pthread_mutex_lock(&gate->lock);
	while (!gate->is_open && !gate->step)
		pthread_cond_wait(&gate->changed, &gate->lock);
	if (gate->step) {
		gate->error = gate->error ?: gate->step(gate->opaque);
		if (++gate->nr_stepped == gate->nr_threads)
			pthread_cond_broadcast(&gate->changed);
	}
	while (!gate->is_open)
		pthread_cond_wait(&gate->changed, &gate->lock);
	pthread_mutex_unlock(&gate->lock);
}

static void *launch_main(void *opaque)
{
	const struct launch launch = *(struct launch *)opaque;

	free(opaque);
	if (launch.gate)
		pass_gate(launch.gate);
	return launch.main(launch.argument);
}

static int set_attributes(pthread_attr_t *attributes, const cpu_set_t *cpus)
{
	int ret = pthread_attr_setstacksize(attributes, STACK_SIZE);

	if (!ret && cpus)
		ret = pthread_attr_setaffinity_np(attributes, sizeof(*cpus), cpus);
	return ret;
}

/*
 * The thread inherits its mask. One given as an attribute would be lost under the AddressSanitizer
 * of GCC 14, and the kernel would then discard every kick, as a signal that is ignored.
 */
static int create_blocked(pthread_t *thread, const pthread_attr_t *attributes,
			  struct launch *launch)
{
	/* Blocking these would not stop them, only skip the process's crash handler. */
	static const int faults[] = { SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP };
	sigset_t blocked, own;
	int ret;

	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);

	pthread_sigmask(SIG_SETMASK, &blocked, &own);
	ret = pthread_create(thread, attributes, launch_main, launch);
	pthread_sigmask(SIG_SETMASK, &own, NULL);
	return ret;
}

static int create(pthread_t *thread, const cpu_set_t *cpus, struct launch *launch)
{
	pthread_attr_t attributes;
	int ret = pthread_attr_init(&attributes);

	if (ret)
		return ret;
	ret = set_attributes(&attributes, cpus);
	if (!ret)
		ret = create_blocked(thread, &attributes, launch);
	pthread_attr_destroy(&attributes);
	return ret;
}

int thread_start(pthread_t *thread, const char *name, const cpu_set_t *cpus, void *(*main)(void *),
		 void *argument, struct error *err)
{
	struct launch *launch = malloc(sizeof(*launch));
	char own_name[16] = "";
	int ret;

	if (!launch)
		return error_no_memory(err);
	*launch = (struct launch){ closed_gate, main, argument };

	/* A thread inherits its name. Naming it afterwards takes /proc, which a sandbox denies. */
	prctl(PR_GET_NAME, own_name);
	prctl(PR_SET_NAME, name);
	ret = create(thread, cpus, launch);
	prctl(PR_SET_NAME, own_name);
	if (ret) {
		free(launch);
		return error_code(err, -ret, "cannot start the thread %s", name);
	}
	if (closed_gate)
		closed_gate->nr_threads++;
	return 0;
}

int thread_start_ungated(pthread_t *thread, const char *name, void *(*main)(void *), void *argument,
			 struct error *err)
{
	struct thread_gate *gate = closed_gate;
	int ret;

	closed_gate = NULL;
	ret = thread_start(thread, name, NULL, main, argument, err);
	closed_gate = gate;
	return ret;
}
