/* SPDX-License-Identifier: Apache-2.0 */
/* The host's PMUs, as perf's sysfs describes them. */
#ifndef ARCH_COMMON_HOST_PMU_H
#define ARCH_COMMON_HOST_PMU_H

#include <limits.h>
#include <sched.h>

#include "base/error.h"

#define HOST_PMU_ROOT "/sys/bus/event_source/devices"

struct host_pmu {
	const char *root;
	char name[NAME_MAX + 1];
	int type;
	cpu_set_t cpus;
};

/*
 * Of the PMUs under @root whose names start with @prefix and that list their CPUs in the file
 * @cpus_file, choose the one that has most of the CPUs @within. Of equals, take the one with the
 * highest CPU, since the big cores usually come last.
 *
 * Returns 0, -ENOENT if there is no such PMU, or -ENXIO if none has any of those CPUs. In that
 * case @pmu is one of them, for the message.
 */
int host_pmu_choose(struct host_pmu *pmu, const char *root, const char *prefix,
		    const char *cpus_file, const cpu_set_t *within);

/* What sysfs would say of a PMU, for a process that cannot see it. Zeroed if it is not given. */
struct host_pmu_id {
	int type;
	cpu_set_t cpus;
};

/* "TYPE", which is on every CPU, or "TYPE:CPULIST". On failure @id is as it was. */
int host_pmu_parse_id(const char *text, struct host_pmu_id *id, struct error *err);
/* Fill @pmu in from @id, under the name @name. False if @id is not given. */
bool host_pmu_from_id(struct host_pmu *pmu, const struct host_pmu_id *id, const char *name);

#define PMU_MAX_EVENT_RANGES 256

struct pmu_events {
	struct pmu_event_range {
		uint16_t first, last;
	} ranges[PMU_MAX_EVENT_RANGES];
	size_t count;
};

/*
 * Parse a list such as "cycles,l1d_cache,r11,0x20-0x2f". Names are @pmu's own, in sysfs, or
 * perf's generic ones.
 */
int host_pmu_parse_events(const struct host_pmu *pmu, const char *list, struct pmu_events *events,
			  struct error *err);

#endif
