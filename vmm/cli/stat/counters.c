// SPDX-License-Identifier: Apache-2.0
/* Perf events on the vCPUs' threads, and why they cannot be had. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "vmm/cli/stat/stat.h"

/* On ourselves, if @thread is 0. Returns a descriptor or a negative errno. */
static int open_counter(struct perf_event_attr attributes, pid_t thread)
{
	long fd;

	attributes.size = sizeof(attributes);
	attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	fd = syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : (int)fd;
}

static int try_on_ourselves(struct perf_event_attr attributes)
{
	int fd = open_counter(attributes, 0);

	return fd < 0 ? fd : close(fd);
}

static bool is_denial(int error)
{
	return error == -EACCES || error == -EPERM;
}

/* Linux has one errno for all of these. */
static void explain_denial(const struct event *event, struct error *why)
{
	int most = event->attributes.exclude_kernel ? 2 : 1;
	long level = host_perf_paranoia();

	if (!is_denial(try_on_ourselves(event->attributes)))
		error_format(why, "the VM is another user's, or cannot be traced, as after --user\n"
				  "run vmm stat as root, or with CAP_PERFMON");
	else if (level > most)
		error_format(why,
			     "kernel.perf_event_paranoid is %ld\n"
			     "run vmm stat as root, or: sudo sysctl kernel.perf_event_paranoid=%d",
			     level, most);
	else
		error_format(why, "a seccomp filter or a security module forbids perf_event_open\n"
				  "run vmm stat outside the container, or give that CAP_PERFMON");
}

static void explain_failure(const struct event *event, int error, struct error *why)
{
	const struct perf_event_attr cycles = { PERF_TYPE_HARDWARE, .exclude_kernel = 1,
						.config = PERF_COUNT_HW_CPU_CYCLES };

	if (event_is_hardware(event) && try_on_ourselves(cycles) == -ENOENT)
		error_format(why, "this host has no PMU\n"
				  "if it is a VM itself, give it one; vmm profile needs none");
	else if (is_denial(error))
		explain_denial(event, why);
	else if (error == -ENOENT || error == -EOPNOTSUPP || error == -EINVAL)
		error_format(why, "this CPU has no such event\nperf list shows those that it has");
	else if (error == -EMFILE)
		error_format(why,
			     "each event takes a file descriptor for each vCPU\nraise ulimit -Hn");
	else if (error == -ENOSYS)
		error_format(why,
			     "this kernel has no perf events\nuse one with CONFIG_PERF_EVENTS");
	else
		error_format(why, "%s\ncheck that the VM still runs", strerror(-error));
}

static int open_counters(struct event *event, const struct target *target)
{
	event->counters = calloc(target->nr_vcpus, sizeof(*event->counters));
	if (!event->counters)
		return -ENOMEM;
	for (; event->nr_counters < target->nr_vcpus; event->nr_counters++) {
		int fd = open_counter(event->attributes, target->threads[event->nr_counters]);

		if (fd < 0)
			return fd;
		event->counters[event->nr_counters].fd = fd;
	}
	return 0;
}

bool event_open(struct event *event, const struct target *target, struct error *why)
{
	int ret;

	if (!target->threads) {
		error_format(why,
			     "the VM's threads are not in /proc\n"
			     "run vmm stat in the VM's PID namespace or one above it, as its user");
		return false;
	}
	ret = open_counters(event, target);
	if (ret == 0)
		return true;
	event_close(event);
	explain_failure(event, ret, why);
	return false;
}

void event_close(struct event *event)
{
	while (event->nr_counters)
		close(event->counters[--event->nr_counters].fd);
	free(event->counters);
	event->counters = NULL;
}

bool event_read(struct event *event, json_object *counts)
{
	uint64_t enabled_ns = 0, running_ns = 0;
	json_object *entry = json_append(counts, json_object_new_object());
	double estimate = 0;

	for (size_t i = 0; i < event->nr_counters; i++) {
		struct counter *counter = &event->counters[i];
		struct count before = counter->last, now;

		if (read(counter->fd, &now, sizeof(now)) != sizeof(now))
			continue;
		counter->last = now;
		enabled_ns += now.enabled_ns - before.enabled_ns;
		running_ns += now.running_ns - before.running_ns;
		if (now.running_ns > before.running_ns)
			estimate += (double)(now.value - before.value) *
				    ((double)(now.enabled_ns - before.enabled_ns) /
				     (double)(now.running_ns - before.running_ns));
	}
	json_set_text(entry, "name", event->name);
	if (running_ns || !enabled_ns)
		json_set_number(entry, "count", (uint64_t)estimate);
	else
		json_set_text(entry, "count", NULL);
	json_set_number(entry, "enabled_ns", enabled_ns);
	json_set_number(entry, "running_ns", running_ns);
	return running_ns < enabled_ns;
}
