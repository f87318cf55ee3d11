// SPDX-License-Identifier: Apache-2.0
#include "base/thread.h"

#include <signal.h>
#include <sys/prctl.h>

#define STACK_SIZE MiB

static int set_attributes(pthread_attr_t *attributes, const cpu_set_t *cpus)
{
	/* Blocking these would not stop them, only skip the process's crash handler. */
	static const int faults[] = { SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP };
	sigset_t blocked;
	int ret;

	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);

	ret = pthread_attr_setsigmask_np(attributes, &blocked);
	if (!ret)
		ret = pthread_attr_setstacksize(attributes, STACK_SIZE);
	if (!ret && cpus)
		ret = pthread_attr_setaffinity_np(attributes, sizeof(*cpus), cpus);
	return ret;
}

int thread_start(pthread_t *thread, const char *name, const cpu_set_t *cpus, void *(*main)(void *),
		 void *argument, struct error *err)
{
	pthread_attr_t attributes;
	int ret = pthread_attr_init(&attributes);
	char own_name[16] = "";

	/* A thread inherits its name. Naming it afterwards takes /proc, which a sandbox denies. */
	prctl(PR_GET_NAME, own_name);
	prctl(PR_SET_NAME, name);
	if (!ret) {
		ret = set_attributes(&attributes, cpus);
		if (!ret)
			ret = pthread_create(thread, &attributes, main, argument);
		pthread_attr_destroy(&attributes);
	}
	prctl(PR_SET_NAME, own_name);
	if (ret)
		return error_code(err, -ret, "cannot start the thread %s", name);
	return 0;
}
