/* SPDX-License-Identifier: Apache-2.0 */
/* Decides what to do about a vCPU's SPE buffer. Needs no KVM. */
#ifndef ARCH_ARM64_SPE_BUFFER_H
#define ARCH_ARM64_SPE_BUFFER_H

#include <stdatomic.h>

#include "arch/arm64/mmu.h"
#include "pin/pool.h"

#define PMBSR_S	 BIT(17)
#define PMBSR_DL BIT(19)
#define PMBSR_EC GENMASK(31, 26)

#define EC_STAGE1_ABORT 0x24
#define EC_STAGE2_ABORT 0x25

#define PMBSR_BUFFER_FULL (PMBSR_S | 1)
/*
 * "Access not allowed", with data lost. Linux marks the recording as truncated, and leaves it to
 * perf to try again. "Full" would say that nothing was lost, and "full" with DL can hang it.
 */
#define PMBSR_REFUSED (PMBSR_S | PMBSR_DL)

/* The guest's buffer is enabled, and the hardware has no limit. */
struct spe_question {
	struct arm64_mmu mmu;
	uint64_t pmblimitr, pmbptr;
	uint64_t event; /* the PMBSR that stopped the hardware with nothing lost, or 0 */
	uint32_t max_record;
};

/* At most one member is not 0. With neither, the buffer is held: enabled, but not sampled. */
struct spe_answer {
	uint64_t limit;	   /* for the hardware */
	uint64_t syndrome; /* for the guest */
};

/* One for each vCPU. */
struct spe_buffer {
	struct pin_pool *pool;
	unsigned int window;
	enum pin_mode mode;
	bool faulted;		/* the last question came from a stage 2 fault, */
	uint64_t fault_pointer; /* with this PMBPTR */
	_Atomic uint64_t exits;

	/* The last syndrome that the guest got. A grant clears the first two. */
	uint64_t told_syndrome, told_pointer;
	uint64_t quiet_until_ns;  /* it gets no other before this, */
	uint64_t repeat_after_ns; /* and that one again not before this */
};

struct spe_answer spe_buffer_answer(struct spe_buffer *buffer, const struct spe_question *question,
				    uint64_t now_ns);

#endif
