// SPDX-License-Identifier: Apache-2.0
#include "arch/arm64/unwind.h"

#include <elf.h>

#define PSTATE_M       GENMASK(3, 0) /* 0 at EL0, in either execution state */
#define PSTATE_AARCH32 BIT(4)

#define TTBR_BADDR GENMASK(47, 1)

#define INSTRUCTION_SIZE 4
#define WFI		 0xd503207fU
#define WFIT		 0xd5031020U /* with a register in bits 4:0 */
#define BL		 0x94000000U
#define BL_MASK		 0xfc000000U
#define BLR		 0xd63f0000U /* and its forms that authenticate */
#define BLR_MASK	 0xfefff000U

bool arm64_is_user(uint64_t pstate)
{
	return !(pstate & PSTATE_M);
}

/* 0, which is undefined, if it cannot be read. */
static uint32_t instruction_before(const struct virtual_memory *view, uint64_t address)
{
	uint32_t instruction;

	if (!virtual_read(view, address - INSTRUCTION_SIZE, &instruction, sizeof(instruction)))
		return 0;
	return instruction;
}

/* KVM does not say that a vCPU waits. But it steps over the WFI when a signal ends the wait. */
static bool was_waiting(const struct virtual_memory *view, uint64_t pc)
{
	uint32_t instruction = instruction_before(view, pc);

	return instruction == WFI || (instruction & ~0x1fU) == WFIT;
}

/* Pointer authentication signs it in the bits that the tables do not translate. */
static uint64_t return_address(const struct virtual_memory *view, uint64_t word)
{
	bool upper = word & BIT(55);
	struct page_table table;
	uint64_t signature;

	if (word % INSTRUCTION_SIZE || !view->find_table(view->mmu, upper ? UINT64_MAX : 0, &table))
		return 0;
	signature = GENMASK(63, table.va_bits);
	return upper ? word | signature : word & ~signature;
}

/* A function that has saved LR may keep anything there. */
static uint64_t find_link(const struct virtual_memory *view, uint64_t lr)
{
	uint64_t link = return_address(view, lr);
	uint32_t instruction = instruction_before(view, link);

	return (instruction & BL_MASK) == BL || (instruction & BLR_MASK) == BLR ? link : 0;
}

static bool find_table(const void *mmu, uint64_t address, struct page_table *table)
{
	return arm64_page_table(mmu, address, table);
}

void arm64_unwind(const struct arm64_context *context, struct cpu_sample *sample)
{
	static const struct frame_format format = { sizeof(uint64_t), return_address };

	sample->view = (struct virtual_memory){ context->memory, find_table, &context->mmu };
	sample->address_space = context->mmu.ttbr0 & TTBR_BADDR;
	sample->paging = context->mmu.tcr;
	sample->machine = context->pstate & PSTATE_AARCH32 ? EM_ARM : EM_AARCH64;
	sample->stack[0] = context->pc;
	sample->depth = 1;
	sample->link = 0;
	if (arm64_is_user(context->pstate))
		sample->mode = CPU_USER;
	else if (context->powered_off || was_waiting(&sample->view, context->pc))
		sample->mode = CPU_IDLE;
	else
		sample->mode = CPU_KERNEL;

	/* Compilers do not agree on what a 32-bit frame looks like. */
	if (sample->mode == CPU_IDLE || (context->pstate & PSTATE_AARCH32))
		return;
	sample->link = find_link(&sample->view, context->lr);
	sample_follow_frames(sample, &format, context->fp);
}
