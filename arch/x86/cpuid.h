/* SPDX-License-Identifier: Apache-2.0 */
/* Turns the CPUID that KVM supports into what one vCPU shows. */
#ifndef ARCH_X86_CPUID_H
#define ARCH_X86_CPUID_H

#include "arch/common/cpu_template.h"

#define CPUID_MAX_LEAVES  256
#define CPUID_HAS_SUBLEAF 1

/* These two have the layout of kvm_cpuid_entry2 and kvm_cpuid2, which only x86's headers have. */
struct cpuid_leaf {
	uint32_t function, index, flags;
	uint32_t eax, ebx, ecx, edx;
	uint32_t padding[3];
};

struct cpuid {
	uint32_t count;
	uint32_t padding;
	struct cpuid_leaf leaves[CPUID_MAX_LEAVES];
};

/* NULL if there is no such leaf. */
struct cpuid_leaf *cpuid_find(struct cpuid *cpuid, uint32_t function, uint32_t index);
/* A copy of the leaf, or zeroes. */
struct cpuid_leaf cpuid_get(const struct cpuid *cpuid, uint32_t function, uint32_t index);
/* Find the leaf, or add it as zeroes. NULL if the table is full. */
struct cpuid_leaf *cpuid_add(struct cpuid *cpuid, uint32_t function, uint32_t index);

/* AMD or Hygon, as opposed to Intel and those who follow it. */
bool cpuid_is_amd(const struct cpuid *cpuid);
unsigned int cpuid_physical_bits(const struct cpuid *cpuid);
bool cpuid_has_la57(const struct cpuid *cpuid);
bool cpuid_has_pmu(const struct cpuid *cpuid);

/* The register at @index: EAX, EBX, ECX or EDX. */
uint32_t *cpuid_register(struct cpuid_leaf *leaf, unsigned int index);
/* Fails if @template is for another vendor, or sets bits in a leaf that is missing. */
int cpuid_apply_template(struct cpuid *cpuid, const struct cpu_template *template,
			 struct error *err);

/* Add what KVM provides and may not list: the hypervisor bit, and the APIC's deadline timer. */
void cpuid_set_virtual(struct cpuid *cpuid, bool tsc_deadline);

/*
 * Describe CPU @id of one package of @nr_cpus. Each core has one of them, or with @smt two, and its
 * own caches but for the third level. The APIC ID is @id. Returns 0, or -E2BIG if the table is
 * full.
 */
int cpuid_set_topology(struct cpuid *cpuid, unsigned int id, unsigned int nr_cpus, bool smt);
/* Remove every sign of performance counters. */
void cpuid_hide_pmu(struct cpuid *cpuid);
/* KVM lists AMX's instructions even to a process that it does not give their registers. */
void cpuid_hide_unusable_amx(struct cpuid *cpuid);
/* Remove the debug store, which holds PEBS records. */
void cpuid_hide_debug_store(struct cpuid *cpuid);

#endif
