// SPDX-License-Identifier: Apache-2.0
/*
 * lab-spe-churn MODULE THREAD BYSTANDER ROUNDS
 *
 * In each round, load vmm_spe, open its event on the vCPU THREAD and on a child, move both vCPUs
 * between CPUs 0 and 1, kill the child, close the events and unload. BYSTANDER is another VM's
 * vCPU, which must never be sampled. It ends with status 1 if the module answers wrongly.
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/perf_event.h"

#define TURN_US 5000

static void expect(long result, int code, const char *what)
{
	if (code ? result >= 0 || errno != code : result < 0)
		err(1, "%s gave %ld", what, result);
}

static int open_event(pid_t thread, int cpu, bool inherit)
{
	struct perf_event_attr attr = { (uint32_t)perf_pmu_type(PERF_PMU_ROOT, "vmm_spe"),
					sizeof(attr), .inherit = inherit };

	return (int)syscall(SYS_perf_event_open, &attr, thread, cpu, -1, 0);
}

static void shuffle(const pid_t *threads, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		cpu_set_t only;

		CPU_ZERO(&only);
		CPU_SET((size_t)random() % 2, &only);
		sched_setaffinity(threads[i], sizeof(only), &only);
	}
	usleep(TURN_US);
}

static pid_t start_spinner(void)
{
	pid_t child = fork();

	expect(child, 0, "fork");
	if (child)
		return child;
	for (;;)
		sched_yield();
}

static void play_round(int module, pid_t thread, pid_t bystander)
{
	const pid_t child = start_spinner(), threads[] = { thread, bystander, child };
	int events[2];

	expect(syscall(SYS_finit_module, module, "", 0), 0, "loading");
	expect(open_event(-1, 0, false), EINVAL, "an event of a whole CPU");
	expect(open_event(thread, -1, true), EINVAL, "an inherited event");
	expect(events[0] = open_event(thread, -1, false), 0, "the vCPU's event");
	expect(events[1] = open_event(child, -1, false), 0, "the child's event");
	expect(open_event(thread, -1, false), EBUSY, "a second event");
	shuffle(threads, 3);
	ioctl(events[0], PERF_EVENT_IOC_DISABLE, 0);
	shuffle(threads, 3);
	ioctl(events[0], PERF_EVENT_IOC_ENABLE, 0);
	kill(child, SIGKILL);
	shuffle(threads, 3);
	waitpid(child, NULL, 0);
	for (int first = (int)random() % 2, i = 0; i < 2; i++) {
		expect(syscall(SYS_delete_module, "vmm_spe", O_NONBLOCK), EWOULDBLOCK,
		       "unloading while in use");
		close(events[i ^ first]);
		shuffle(threads, 2);
	}
	expect(syscall(SYS_delete_module, "vmm_spe", O_NONBLOCK), 0, "unloading");
}

int main(int argc, char **argv)
{
	int module;

	if (argc != 5)
		errx(2, "usage: see tests/guests/arm64_spe_churn.c");
	module = open(argv[1], O_RDONLY);
	expect(module, 0, argv[1]);
	for (long rounds = strtol(argv[4], NULL, 10); rounds > 0; rounds--)
		play_round(module, (pid_t)strtol(argv[2], NULL, 10),
			   (pid_t)strtol(argv[3], NULL, 10));
	return 0;
}
