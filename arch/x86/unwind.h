/* SPDX-License-Identifier: Apache-2.0 */
/* From a vCPU's registers to a sample. */
#ifndef ARCH_X86_UNWIND_H
#define ARCH_X86_UNWIND_H

#include "arch/common/sample.h"
#include "arch/x86/mmu.h"

struct x86_context {
	struct x86_mmu mmu;
	uint64_t rip, rsp, rbp;
	bool user;
	bool is_64; /* the code segment */
	bool halted;
};

/* @sample refers to @context afterwards. */
void x86_unwind(const struct x86_context *context, struct cpu_sample *sample);

#endif
