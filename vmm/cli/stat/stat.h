/* SPDX-License-Identifier: Apache-2.0 */
/*
 * `vmm stat`. The VM tells its totals and its vCPUs' threads, and this process opens the perf
 * events on those, so that the VM's sandbox need not allow that. See docs/stat.md.
 */
#ifndef VMM_CLI_STAT_STAT_H
#define VMM_CLI_STAT_STAT_H

#include "base/perf_event.h"
#include "vmm/cli/http/json.h"

#define MAX_EVENTS 64

/* As read(2) gives it */
struct count {
	uint64_t value, enabled_ns, running_ns;
};

/* One event on one thread */
struct counter {
	int fd;
	struct count last;
};

struct event {
	struct perf_spec spec;
	struct counter *counters;
	size_t nr_counters; /* one for each vCPU, or none */
};

struct event_list {
	struct event events[MAX_EVENTS];
	size_t count;
};

#define THREADS_OUT_OF_SIGHT                  \
	"the VM's threads are not in /proc\n" \
	"run this in the VM's PID namespace or one above it, as its user"

/* The VM's process, by the IDs that it has in our PID namespace */
struct target {
	pid_t pid;
	pid_t *threads; /* of each vCPU; NULL if they are out of our sight */
	size_t nr_vcpus;
};

/* counters.c: add a list in perf's spelling, such as "cycles:G,r11". Returns 0, or reports. */
int events_parse(struct event_list *list, const char *text);
/* False, with nothing left open, if it cannot be counted on every vCPU. */
bool event_open(struct event *event, const struct target *target, struct error *why);
void event_close(struct event *event);
/* Add the event's count since the last call to the array @counts. True if it is an estimate. */
bool event_read(struct event *event, json_object *counts);

/* host.c: find the threads of the @vcpus that the VM at @socket has described. */
void target_find(struct target *target, const char *socket, const json_object *vcpus);
/* The time that they have spent in the guest. False if that cannot be told. */
bool target_guest_time(const struct target *target, uint64_t *ns);

/*
 * summary.c: add what has changed between two answers of GET /stat, to which the caller may have
 * added "guest_ns".
 */
void summary_add_changes(json_object *summary, const json_object *before, const json_object *after);
/* Whether it says how things stand, and not how often they have happened. */
bool counter_is_level(const char *group, const char *name);

/* table.c */
void table_print(const json_object *summary);

#endif
