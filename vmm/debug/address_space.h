/* SPDX-License-Identifier: Apache-2.0 */
/* The virtual addresses of a vCPU that stands still. */
#ifndef VMM_DEBUG_ADDRESS_SPACE_H
#define VMM_DEBUG_ADDRESS_SPACE_H

#include "arch/arch.h"

/* Read the MMU of @vcpu. Where Linux hides its half from user space, this still sees that half. */
int address_space_read(struct cpu_mmu *mmu, const struct machine *machine,
		       const struct kvm_vcpu *vcpu, struct error *err);
/* The same for the first vCPU that runs a kernel in the upper half, or else for vCPU 0. */
int address_space_of_kernel(struct cpu_mmu *mmu, const struct machine *machine, struct error *err);
bool address_space_has_kernel(const struct cpu_mmu *mmu);

static inline struct virtual_memory address_space_view(const struct cpu_mmu *mmu)
{
	return (struct virtual_memory){ mmu->memory, arch_find_table, mmu };
}

must_check bool address_space_translate(const struct cpu_mmu *mmu, uint64_t address, uint64_t *gpa);

/* Addresses that lead to one stretch of RAM */
struct mapping {
	uint64_t address, gpa, size;
};

struct mappings {
	struct mapping *list; /* ascending; the caller frees it, even after a failure */
	size_t count;
};

/*
 * List the @max largest mappings that start at @from or above. The tables are the guest's, so none
 * is walked twice: what a table maps at several addresses is listed only at the first. And the
 * walk ends after 16 million descriptors.
 */
int address_space_list(const struct cpu_mmu *mmu, uint64_t from, size_t max,
		       struct mappings *mappings, struct error *err);

#endif
