/* SPDX-License-Identifier: Apache-2.0 */
/* Lets a guest's kernel use RDPMC on the model, where KVM would give it #GP. Needs no KVM. */
#ifndef ARCH_X86_PEBS_RDPMC_H
#define ARCH_X86_PEBS_RDPMC_H

#include "arch/x86/pebs/pmu.h"

/* The guest's #GP handler starts with a write to this port, which no PC device uses. */
#define RDPMC_TRAP_PORT 0xe7

/* Whether the handler is of a kind that can have the trap. */
bool rdpmc_can_trap(struct mmu_view *view, const struct x86_mmu *mmu, struct guest_range idt);
/* Plant the trap, if it is not there yet. False if the handler cannot have it. */
bool rdpmc_plant_trap(struct mmu_view *view, const struct x86_mmu *mmu, struct guest_range idt);

struct rdpmc_registers {
	uint64_t rax, rcx, rdx, rsp, rip, rflags;
	uint16_t cs;
};

/*
 * The vCPU has reached the trap in ring 0. If the fault was an RDPMC in the kernel, carry it out,
 * leave the handler, and return true. Any other fault is the guest's, and nothing changes.
 */
bool rdpmc_emulate(struct mmu_view *view, const struct x86_mmu *mmu, const struct pebs_pmu *pmu,
		   struct rdpmc_registers *registers);

#endif
