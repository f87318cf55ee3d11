// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/pmu_filter.h"

/* Each of Intel's fixed counters has an architectural event, and a code that only perf uses. */
static const uint16_t fixed_events[][2] = {
	{ 0x00c0, 0x0100 }, /* instructions */
	{ 0x003c, 0x0200 }, /* cycles */
	{ 0x013c, 0x0300 }, /* reference cycles */
};

bool pmu_filter_has(const struct pmu_filter *filter, uint64_t event)
{
	for (uint32_t i = 0; i < filter->nr_events; i++) {
		if (filter->events[i] == event)
			return true;
	}
	return false;
}

int pmu_filter_build(struct pmu_filter *filter, const struct pmu_events *events, struct error *err)
{
	*filter = (struct pmu_filter){ 0 };
	for (size_t i = 0; i < events->count; i++) {
		for (uint32_t event = events->ranges[i].first; event <= events->ranges[i].last;
		     event++) {
			if (pmu_filter_has(filter, event))
				continue;
			if (filter->nr_events == PMU_FILTER_MAX_EVENTS)
				return error_set(err, -E2BIG,
						 "--pmu-allow: KVM takes at most %d events on x86\n"
						 "use narrower ranges",
						 PMU_FILTER_MAX_EVENTS);
			filter->events[filter->nr_events++] = event;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(fixed_events); i++) {
		if (pmu_filter_has(filter, fixed_events[i][0]) ||
		    pmu_filter_has(filter, fixed_events[i][1]))
			filter->fixed_counters |= 1U << i;
	}
	return 0;
}
