// SPDX-License-Identifier: Apache-2.0
/*
 * An overflow makes the guest exit, and its signal keeps the vCPU out until it has sampled its
 * stack. So each sample belongs to the last overflow before it.
 */
#include <fcntl.h>
#include <signal.h>

#include "base/file.h"
#include "vmm/profiler/events/source.h"

/* The fields of PERF_RECORD_SAMPLE and PERF_RECORD_LOST */
enum {
	SAMPLE_TIME,
	SAMPLE_PERIOD
};
enum {
	LOST_ID,
	LOST_COUNT
};

/* perf's clock is in no time namespace. The file's first line is "monotonic SECONDS NS". */
static uint64_t clock_offset_ns(pid_t thread)
{
	char line[64] = "", *rest;
	uint64_t seconds;

	file_read_line(line, sizeof(line), "/proc/%d/timens_offsets", thread);
	seconds = (uint64_t)strtoll(line + strcspn(line, " "), &rest, 10);
	return seconds * NS_PER_SEC + strtoull(rest, NULL, 10);
}

int counter_connect(struct event_source *source, int fd, pid_t thread, struct error *err)
{
	const struct f_owner_ex owner = { F_OWNER_TID, thread };

	/* Linux would drop the signals without a word. */
	if (kill(thread, 0) < 0 && errno == EPERM)
		return error_set(err, -EPERM,
				 "cannot sample on %s: its overflows may not signal the VM, which "
				 "is another user's\nrun this as that user, or as root",
				 source->event.name);
	if (fcntl(fd, F_SETOWN_EX, &owner) < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0 ||
	    fcntl(fd, F_SETFL, O_ASYNC) < 0)
		return error_errno(err, "cannot have %s signal the VM", source->event.name);
	source->clock_offset_ns = clock_offset_ns(thread);
	return 0;
}

uint64_t counter_weigh(struct event_source *source, uint32_t vcpu, uint64_t time_ns)
{
	struct perf_record record;
	uint64_t period = 0;

	while (vcpu < source->nr_vcpus && perf_ring_peek(&source->vcpus[vcpu].ring, &record)) {
		if (record.header.type == PERF_RECORD_SAMPLE) {
			if (record.words[SAMPLE_TIME] + source->clock_offset_ns > time_ns)
				break;
			source->lost += period != 0;
			period = record.words[SAMPLE_PERIOD];
		} else if (record.header.type == PERF_RECORD_LOST) {
			source->lost += record.words[LOST_COUNT];
		} else if (record.header.type == PERF_RECORD_THROTTLE) {
			source->throttled++;
		}
		perf_ring_drop(&source->vcpus[vcpu].ring, &record);
	}
	return period;
}
