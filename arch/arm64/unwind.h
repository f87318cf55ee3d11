/* SPDX-License-Identifier: Apache-2.0 */
/* From a vCPU's registers to a sample. */
#ifndef ARCH_ARM64_UNWIND_H
#define ARCH_ARM64_UNWIND_H

#include "arch/arm64/mmu.h"
#include "arch/common/sample.h"

struct arm64_context {
	const struct guest_memory *memory;
	struct arm64_mmu mmu;
	uint64_t pc, pstate, fp, lr;
	bool powered_off;
};

bool arm64_is_user(uint64_t pstate);

/* @sample refers to @context afterwards. */
void arm64_unwind(const struct arm64_context *context, struct cpu_sample *sample);

#endif
