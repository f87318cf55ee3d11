// SPDX-License-Identifier: Apache-2.0
/*
 * Much x86 code has no frame pointer and keeps data in RBP. So a word counts as a return address
 * only if a CALL ends there.
 */
#include "arch/x86/unwind.h"

#include <elf.h>

#define CALL_RELATIVE	   0xe8
#define CALL_RELATIVE_SIZE 5
#define CALL_INDIRECT	   0xff /* with 2 in the middle of its ModR/M */
#define LONGEST_CALL	   7	/* without prefixes */

#define STI 0xfb
#define HLT 0xf4

/* How far into a function a PC is believed to be */
#define FUNCTION_REACH (2 * KiB)

enum call {
	NO_CALL,
	DIRECT_CALL,
	INDIRECT_CALL,
};

/* The size of an indirect CALL that starts at @code, which has at least three bytes, or 0. */
static size_t indirect_call_size(const uint8_t *code)
{
	unsigned int mod = code[1] >> 6, operation = code[1] >> 3 & 7, rm = code[1] & 7;
	bool has_sib = mod != 3 && rm == 4;
	unsigned int base = has_sib ? code[2] & 7 : rm;

	if (code[0] != CALL_INDIRECT || operation != 2)
		return 0;
	if (mod == 2 || (mod == 0 && base == 5))
		return 6U + has_sib;
	return 2U + has_sib + (mod == 1);
}

/* What ends at @address. A direct call gives its @target. */
static enum call call_before(const struct virtual_memory *view, uint64_t address, uint64_t *target)
{
	uint8_t code[LONGEST_CALL + 1] = { 0 };
	const uint8_t *end = code + LONGEST_CALL;

	if (!virtual_read(view, address - LONGEST_CALL, code, LONGEST_CALL))
		return NO_CALL;
	if (end[-CALL_RELATIVE_SIZE] == CALL_RELATIVE) {
		*target = address + (uint64_t)(int32_t)load_le(end - 4, 4);
		return DIRECT_CALL;
	}
	for (size_t size = 2; size <= LONGEST_CALL; size++) {
		if (indirect_call_size(end - size) == size)
			return INDIRECT_CALL;
	}
	return NO_CALL;
}

static uint64_t return_address(const struct virtual_memory *view, uint64_t word)
{
	uint64_t target;

	return call_before(view, word, &target) == NO_CALL ? 0 : word;
}

/*
 * The top of the stack holds the return address of a function that has pushed nothing, but may
 * also hold one that an earlier call left behind. Programs align their stacks so that only the
 * first can be 8 past a multiple of 16. Kernels do not, so there the call must aim at this code.
 */
static uint64_t find_link(const struct x86_context *context, const struct virtual_memory *view,
			  size_t word_size)
{
	uint64_t word = 0, target;
	enum call call;

	if (!virtual_read(view, context->rsp, &word, word_size))
		return 0;
	call = call_before(view, word, &target);
	if (context->user && context->is_64)
		return call != NO_CALL && context->rsp % 16 == 8 ? word : 0;
	return call == DIRECT_CALL && context->rip - target < FUNCTION_REACH ? word : 0;
}

/* KVM calls a vCPU runnable as soon as an interrupt is due, and its thread may take long to wake.
 */
static bool was_waiting(const struct x86_context *context, const struct virtual_memory *view)
{
	uint8_t code[2];

	return !context->user &&
	       virtual_read(view, context->rip - sizeof(code), code, sizeof(code)) &&
	       code[0] == STI && code[1] == HLT;
}

static bool find_table(const void *mmu, uint64_t address, struct page_table *table)
{
	return x86_page_table(mmu, address, table);
}

void x86_unwind(const struct x86_context *context, struct cpu_sample *sample)
{
	const struct frame_format format = { context->is_64 ? 8 : 4, return_address };

	sample->view = (struct virtual_memory){ context->mmu.memory, find_table, &context->mmu };
	if (context->halted || was_waiting(context, &sample->view))
		sample->mode = CPU_IDLE;
	else
		sample->mode = context->user ? CPU_USER : CPU_KERNEL;
	sample->address_space = context->mmu.cr3 & GENMASK(51, X86_PAGE_SHIFT);
	sample->paging = context->mmu.cr4;
	sample->machine = context->is_64 ? EM_X86_64 : EM_386;
	sample->stack[0] = context->rip;
	sample->depth = 1;
	sample->link = 0;
	if (sample->mode == CPU_IDLE)
		return;
	sample->link = find_link(context, &sample->view, format.word_size);
	sample_follow_frames(sample, &format, context->rbp < context->rsp ? 0 : context->rbp);
}
