// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/start_limit.h"

#include <poll.h>
#include <signal.h>
#include <time.h>

#include "base/util.h"
#include "vmm/cli/report.h"

/* A start that is only slow should end in the library, which then writes --stats. */
#define LEEWAY_SECONDS 3

static void on_limit(int signal)
{
	static const char text[] = "vmm: the guest had not started at the end of --timeout\n";
	struct pollfd out = { STDERR_FILENO, POLLOUT, 0 };
	ssize_t written = poll(&out, 1, 0) > 0 ? write(STDERR_FILENO, text, sizeof(text) - 1) : 0;

	(void)written; /* there is nobody else to tell */
	_exit(STATUS_TIMEOUT);
}

void start_limit_begin(const struct vmm *vm)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN };
	struct itimerspec when = { 0 };
	uint64_t ns = 0;
	timer_t timer;

	if (vmm_get_option(vm, "timeout", &ns) < 0 || !ns ||
	    timer_create(CLOCK_MONOTONIC, &event, &timer) < 0)
		return;
	when.it_value = (struct timespec){ (time_t)(ns / NS_PER_SEC) + LEEWAY_SECONDS,
					   (long)(ns % NS_PER_SEC) };
	signal(SIGRTMIN, on_limit);
	timer_settime(timer, 0, &when, NULL);
}

/* The sandbox does not let us delete the timer. */
void start_limit_end(void)
{
	signal(SIGRTMIN, SIG_IGN);
}
