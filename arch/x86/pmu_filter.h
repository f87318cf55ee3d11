/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the events of --pmu-allow into KVM's filter. */
#ifndef ARCH_X86_PMU_FILTER_H
#define ARCH_X86_PMU_FILTER_H

#include "arch/common/host_pmu.h"

#define PMU_FILTER_MAX_EVENTS 300

/* The layout of kvm_pmu_event_filter. Zeroed, it allows nothing. */
struct pmu_filter {
	uint32_t action;
	uint32_t nr_events;
	uint32_t fixed_counters;
	uint32_t flags;
	uint32_t padding[4];
	uint64_t events[PMU_FILTER_MAX_EVENTS]; /* the unit mask above the event select */
};

/* Allow @events, and the fixed counters that count any of them. */
int pmu_filter_build(struct pmu_filter *filter, const struct pmu_events *events, struct error *err);
bool pmu_filter_has(const struct pmu_filter *filter, uint64_t event);

#endif
