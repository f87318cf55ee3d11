// SPDX-License-Identifier: Apache-2.0
/*
 * lab-library CASE KERNEL [OPTION[=VALUE]]...: exercises libvmm on real KVM, and prints "ok" or
 * what went wrong. KERNEL is the worker of tests/support/tiny.py, which speaks to
 * examples/device.c's device.
 *
 *   control    pausing, guest memory, a device, states
 *   many       64 VMs at once
 *   cycles     1000 VMs in turn, leaving nothing behind
 *   failures   each allocation and system call of a start fails in turn
 */
#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "faults.h"
#include "vmm.h"

#define check(condition) check_at(condition, #condition, __LINE__)

struct worker {
	struct vmm *vm;
	_Atomic uint64_t jobs, done, result;
	_Atomic int waited;
	atomic_bool hold, holding; /* in the callback */
};

static char **arguments;

static void check_at(bool holds, const char *condition, int line)
{
	if (!holds) {
		printf("line %d: %s; %s; %s\n", line, condition, vmm_error(), fault.hit ?: "");
		exit(1);
	}
}

static uint64_t next_job(void *opaque, uint64_t offset, unsigned int size)
{
	struct worker *worker = opaque;
	uint64_t ram, ram_size;

	check(vmm_get_ram(worker->vm, 0, &ram, &ram_size) == 0);
	while (worker->hold) {
		worker->holding = true;
		usleep(1000);
	}
	worker->waited = vmm_pause(worker->vm, -1);
	return worker->done < worker->jobs ? ram + ram_size / 2 : 0;
}

static void take_result(void *opaque, uint64_t offset, unsigned int size, uint64_t value)
{
	struct worker *worker = opaque;

	worker->result = value;
	worker->done++;
}

static int prepare(struct worker *worker, uint64_t jobs)
{
	uint64_t window, size;
	int ret;

	*worker = (struct worker){ .jobs = jobs };
	vmm_get_mmio_window(&window, &size);
	ret = vmm_create(&worker->vm) ?: vmm_set_option(worker->vm, "kernel", arguments[0]);
	ret = ret ?: vmm_set_option(worker->vm, "memory", "16M");
	for (char **option = arguments + 1; ret == 0 && *option; option++) {
		const char *value = strchr(*option, '=');
		char name[64];

		snprintf(name, sizeof(name), "%.*s", (int)strcspn(*option, "="), *option);
		ret = vmm_set_option(worker->vm, name, value ? value + 1 : NULL);
	}
	return ret ?: vmm_add_mmio(worker->vm, window, 16, next_job, take_result, worker);
}

static void wait_for_work(const struct worker *worker)
{
	uint64_t before = worker->done;

	for (int i = 0; worker->done == before && i < 60000; i++)
		usleep(1000);
	check(worker->done > before);
}

static void finish(struct worker *worker)
{
	check(vmm_wait(worker->vm, 120000) == 0);
	check(vmm_get_stop_reason(worker->vm) == VMM_STOP_POWEROFF);
	vmm_destroy(worker->vm);
}

static void control(void)
{
	uint64_t window, ram, size, value = 1000, done;
	struct worker worker;
	struct vmm *vm;

	check(prepare(&worker, UINT64_MAX) == 0);
	vm = worker.vm;
	vmm_get_mmio_window(&window, &size);
	check(vmm_add_mmio(vm, window + 8, 16, NULL, NULL, NULL) == -EEXIST);
	check(vmm_add_mmio(vm, window + size - 8, 16, NULL, NULL, NULL) == -EINVAL);
	check(vmm_read_memory(vm, 0, &value, 8) == -ESRCH);

	check(vmm_pause(vm, -1) == 0 && vmm_get_state(vm) == VMM_STATE_NEW);
	check(vmm_start(vm) == 0 && vmm_get_state(vm) == VMM_STATE_PAUSED);
	check(vmm_set_option(vm, "cpus", "2") == -EBUSY && vmm_start(vm) == -EBUSY);
	check(vmm_get_ram(vm, 0, &ram, &size) == 0 && vmm_get_ram(vm, 1, &ram, &size) == -ENOENT);
	check(vmm_write_memory(vm, ram + size - 4, &value, 8) == -EFAULT);
	check(vmm_write_memory(vm, ram + size / 2, &value, 8) == 0);
	check(vmm_wait(vm, 100) == -ETIMEDOUT && worker.done == 0);

	for (int round = 0; round < 50; round++) {
		check(vmm_resume(vm) == 0 && vmm_get_state(vm) == VMM_STATE_RUNNING);
		wait_for_work(&worker);
		check(vmm_pause(vm, -1) == 0);
		done = worker.done;
		check(vmm_read_memory(vm, ram + size / 2, &value, 8) == 0);
		usleep(2000);
		/* It may have stored one more than it has reported. */
		check(worker.done == done && worker.result == 1000 + done &&
		      value - worker.result <= 1);
	}
	check(worker.waited == -EDEADLK);

	worker.hold = true;
	check(vmm_resume(vm) == 0);
	for (int i = 0; !worker.holding && i < 60000; i++)
		usleep(1000);
	check(worker.holding);
	check(vmm_pause(vm, 50) == -ETIMEDOUT);
	worker.hold = false;
	check(vmm_pause(vm, 60000) == 0 && vmm_read_memory(vm, ram + size / 2, &value, 8) == 0);

	check(vmm_stop(vm) == 0 && poll(&(struct pollfd){ vmm_fd(vm), POLLIN, 0 }, 1, 60000) == 1);
	check(vmm_get_state(vm) == VMM_STATE_STOPPED);
	check(vmm_get_stop_reason(vm) == VMM_STOP_REQUESTED && vmm_resume(vm) == -ESHUTDOWN);
	check(vmm_read_memory(vm, ram + size / 2, &done, 8) == 0 && done == value);
	vmm_destroy(vm);
}

static void many(void)
{
	static struct worker workers[64];

	/* None can finish until the last has been seen to run, so they all run at once. */
	for (size_t i = 0; i < 64; i++)
		check(prepare(&workers[i], UINT64_MAX) == 0 && vmm_pause(workers[i].vm, -1) == 0 &&
		      vmm_start(workers[i].vm) == 0);
	for (size_t i = 0; i < 64; i++)
		check(vmm_resume(workers[i].vm) == 0);
	for (size_t i = 0; i < 64; i++) {
		while (!workers[i].done)
			wait_for_work(&workers[i]);
	}
	for (size_t i = 0; i < 64; i++)
		workers[i].jobs = 0;
	for (size_t i = 0; i < 64; i++) {
		finish(&workers[i]);
		check(workers[i].result == workers[i].done);
	}
}

struct usage {
	long fds, threads, pinned_kib, mapped_kib, allocations;
};

static struct usage measure(void)
{
	struct usage usage = { .allocations = fault.allocations };
	DIR *fds = opendir("/proc/self/fd");
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];

	check(fds && status);
	while (readdir(fds))
		usage.fds++;
	while (fgets(line, sizeof(line), status)) {
		long value = strtol(line + strcspn(line, ":") + 1, NULL, 10);

		usage.threads += strncmp(line, "Threads:", 8) == 0 ? value : 0;
		usage.pinned_kib += strncmp(line, "VmPin:", 6) == 0 ? value : 0;
	}
	usage.mapped_kib = fault.mapped_bytes / 1024;
	closedir(fds);
	fclose(status);
	return usage;
}

/* A thread that has been joined stays in /proc for a moment. */
static void check_usage(struct usage before)
{
	struct usage now = measure();

	for (int i = 0; now.threads > before.threads && i < 1000; i++, now = measure())
		usleep(1000);
	check(now.fds == before.fds);
	check(now.threads <= before.threads);
	check(now.pinned_kib == 0);
	check(now.mapped_kib == before.mapped_kib);
	check(now.allocations == before.allocations);
}

static void cycles(void)
{
	const char *count = getenv("CYCLES") ?: "1000";
	struct usage before = measure();

	for (long i = strtol(count, NULL, 10); i > 0; i--) {
		struct worker worker;

		check(prepare(&worker, i % 2 ? 1 : UINT64_MAX) == 0 && vmm_start(worker.vm) == 0);
		check(measure().mapped_kib > before.mapped_kib);
		if (i % 2)
			finish(&worker);
		else
			vmm_destroy(worker.vm);
	}
	check_usage(before);
}

static void failures(void)
{
	struct usage before = measure();
	unsigned int failed = 0;

	for (unsigned int nth = 1;; nth++) {
		struct worker worker;
		int ret;

		fault_arm(nth);
		ret = prepare(&worker, 1) ?: vmm_start(worker.vm);
		fault_arm(0);
		if (!fault.hit) {
			check(ret == 0);
			finish(&worker);
			break;
		}
		check(ret < 0 && *vmm_error());
		failed++;
		vmm_destroy(worker.vm);
		check_usage(before);
	}
	printf("%u failures\n", failed);
}

static void *do_nothing(void *unused)
{
	return NULL;
}

/* ThreadSanitizer starts a thread of its own along with the first, and that is no leak of ours. */
static void start_a_first_thread(void)
{
	pthread_t thread;

	check(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "control", control },
		{ "many", many },
		{ "cycles", cycles },
		{ "failures", failures },
	};

	arguments = argv + 2;
	start_a_first_thread();
	for (size_t i = 0; argc > 2 && i < sizeof(cases) / sizeof(cases[0]); i++) {
		if (strcmp(argv[1], cases[i].name) == 0) {
			cases[i].run();
			puts("ok");
			return 0;
		}
	}
	return 2;
}
