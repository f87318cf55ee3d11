/* SPDX-License-Identifier: Apache-2.0 */
/* What pebs.c shares with the two sources of records: the host's hardware and the model. */
#ifndef ARCH_X86_PEBS_PEBS_H
#define ARCH_X86_PEBS_PEBS_H

#include <time.h>

#include "arch/x86/pebs/pmu.h"
#include "arch/x86/x86.h"

struct pebs_vcpu {
	struct pebs_store store;
	bool enabled;		/* IA32_PEBS_ENABLE is not 0 */
	_Atomic uint64_t exits; /* for writes to that and to IA32_DS_AREA */

	/* The hardware's: how things stood at the last enable */
	uint64_t progress, enabled_ns;

	/* The model's */
	struct pebs_pmu pmu;
	struct mmu_view code_view;
	timer_t timer;
	bool has_timer, ticking;
	uint64_t due_ns;
	unsigned int jitter_seed;
};

struct pebs {
	const struct pebs_source *source;
	struct pebs_vcpu *vcpus;
	struct pin_uring *uring;
	bool can_pre_fault;
	atomic_bool warned; /* each source has one warning, which it gives once */

	/* The hardware's */
	uint64_t capabilities; /* IA32_PERF_CAPABILITIES */
	atomic_bool has_recorded;
	_Atomic uint64_t silent_ns;
};

struct msr_range {
	uint32_t first, count; /* up to 64 */
};

struct pebs_source {
	/* The accesses that exit */
	const struct msr_range *msrs;
	size_t nr_msrs;
	uint32_t filter_flags;
	uint64_t synced_registers;

	int (*edit_cpuid)(const struct machine *machine, struct cpuid *cpuid, struct error *err);
	/* Serve vcpu->run->msr. Returns 0, -EPERM for a #GP, or an error. */
	int (*access_msr)(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err);
	/* Take up where the registers that were loaded have left off. */
	int (*resume)(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err);
};

extern const struct pebs_source pebs_hardware, pebs_model;

/* pebs.c */
/* As it was at the last exit. */
struct x86_mmu pebs_mmu(const struct machine *machine, const struct kvm_vcpu *vcpu);
/* Pin for a vCPU's IA32_DS_AREA and IA32_PEBS_ENABLE, as they are about to be. */
void pebs_follow(struct machine *machine, const struct kvm_vcpu *vcpu, uint64_t ds_area,
		 bool enabled);

/* pebs_hardware.c */
int pebs_hardware_probe(struct machine *machine, struct error *err);

/* pebs_model.c */
void pebs_model_free(struct pebs_vcpu *state);

#endif
