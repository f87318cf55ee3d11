/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The PMU of --pebs=model: what KVM shows of an Ice Lake server's, except that every event is the
 * passing of time. Needs no KVM and no clock.
 */
#ifndef ARCH_X86_PEBS_PMU_H
#define ARCH_X86_PEBS_PMU_H

#include "arch/x86/cpuid.h"
#include "arch/x86/pebs/store.h"
#include "base/state.h"

#define MSR_PMC0		 0x0c1
#define MSR_PERFEVTSEL0		 0x186
#define MSR_FIXED_CTR0		 0x309
#define MSR_FIXED_CTR_CTRL	 0x38d
#define MSR_PERF_GLOBAL_STATUS	 0x38e
#define MSR_PERF_GLOBAL_CTRL	 0x38f
#define MSR_PERF_GLOBAL_OVF_CTRL 0x390
#define MSR_A_PMC0		 0x4c1

#define PMU_FIXED_COUNTERS 3
#define PMU_COUNTER_BITS   48

#define EVTSEL_USR BIT(16)
#define EVTSEL_OS  BIT(17)
#define EVTSEL_INT BIT(20)
#define EVTSEL_EN  BIT(22)

#define STATUS_OVF_BUFFER BIT(62)

/* Starts zeroed. */
struct pebs_pmu {
	/* The general-purpose counters, then the fixed ones */
	uint64_t counters[PEBS_COUNTERS + PMU_FIXED_COUNTERS];
	uint64_t evtsel[PEBS_COUNTERS];
	uint64_t fixed_ctrl, global_ctrl, global_status;
	uint64_t pebs_enable, ds_area;
	uint64_t interrupting; /* the bits of global_status that ask for a PMI */
	bool interrupted;      /* one was raised, and the guest has not reacted yet */
};

/* Present the CPU that has this PMU. Returns 0, or -E2BIG if the table is full. */
int pebs_pmu_edit_cpuid(struct cpuid *cpuid);

/* False means #GP. */
bool pebs_pmu_read(const struct pebs_pmu *pmu, uint32_t msr, uint64_t *value);
bool pebs_pmu_write(struct pebs_pmu *pmu, uint32_t msr, uint64_t value);
bool pebs_pmu_rdpmc(const struct pebs_pmu *pmu, uint32_t ecx, uint64_t *value);

void pebs_pmu_snapshot(struct pebs_pmu *pmu, struct state_io *io);

/* Whether any counter counts, in any ring. */
bool pebs_pmu_is_counting(const struct pebs_pmu *pmu);

/* Where the guest was found, which stands for all of the last @events. */
struct pebs_sample {
	uint64_t ip, tsc;
	bool user;
	uint64_t events; /* below 2^PMU_COUNTER_BITS */
};

enum pebs_outcome {
	PEBS_NO_RECORD,
	PEBS_RECORDED,
	PEBS_DROPPED,
};

/* Count @sample. The PEBS counters that it overflows share one record in @store. */
enum pebs_outcome pebs_pmu_count(struct pebs_pmu *pmu, struct pebs_store *store,
				 const struct x86_mmu *mmu, const struct pebs_sample *sample);

/* Whether to raise a PMI. Whoever does sets pmu->interrupted. */
static inline bool pebs_pmu_wants_interrupt(const struct pebs_pmu *pmu)
{
	return pmu->interrupting && !pmu->interrupted;
}

#endif
