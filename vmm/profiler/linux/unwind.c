// SPDX-License-Identifier: Apache-2.0
/* The kernel's stacks: by ORC on x86-64, and by frame records on arm64. */
#include "vmm/profiler/linux/kernel.h"

#define INSTRUCTION_SIZE 4

/* From Linux 6.13, an exception leaves a record of zeros, with this after it if it came from EL1.
 */
#define FRAME_HAS_REGS 2

/* From the stack of an exception to an interrupt's, and to a task's */
#define MAX_STACK_SWITCHES 3

static void unwind_x86(struct linux_kernel *kernel, struct registers registers,
		       const struct stack_reader *stack, struct call_chain *chain)
{
	unsigned int switches = 0;
	bool is_call = false;

	while (is_kernel_address(registers.pc) && chain_add(chain, registers.pc - is_call)) {
		uint64_t address = registers.pc - is_call, sp = registers.values[X86_SP];
		const struct orc_table *table = orc_covers(&kernel->orc, address) ?
							&kernel->orc :
							linux_module_orc(kernel, address);

		if (!orc_step(&kernel->orc_format, table, address, &kernel->view.layout, stack,
			      &registers, &is_call) ||
		    (registers.values[X86_SP] < sp + is_call && ++switches > MAX_STACK_SWITCHES))
			break;
	}
}

/*
 * Code that has not made its record yet, or makes none, has its caller only in LR. Otherwise LR is
 * in the record too, or leads back into the same function, or holds anything.
 */
static void add_link(struct linux_kernel *kernel, uint64_t pc, uint64_t lr, uint64_t fp,
		     const struct stack_reader *stack, struct call_chain *chain)
{
	const uint64_t tcr = kernel->view.layout.paging.control;
	struct symbol_match caller, callee;
	uint64_t next, saved;

	lr = strip_signature(tcr, lr);
	if (!is_kernel_address(lr) || lr % INSTRUCTION_SIZE ||
	    (stack_read_frame(stack, fp, &next, &saved) && strip_signature(tcr, saved) == lr))
		return;
	if (linux_name(kernel, lr - 1, &caller) && linux_name(kernel, pc, &callee) &&
	    caller.start != callee.start)
		chain_add(chain, lr - 1);
}

/* If the @record, which holds @next and @pc, is that of an exception from EL1: its registers. */
static bool find_exception(const struct linux_kernel *kernel, const struct stack_reader *stack,
			   uint64_t record, uint64_t next, uint64_t pc, struct registers *at)
{
	const struct linux_layout *layout = &kernel->view.layout;
	uint64_t regs = record - kernel->frame_record, type;

	if (!stack_read(stack, regs + layout->members[REGS_PC], &at->pc) ||
	    !stack_read(stack, regs + layout->registers[ARM64_FP], &at->values[ARM64_FP]) ||
	    !stack_read(stack, regs + layout->registers[ARM64_LR], &at->values[ARM64_LR]) ||
	    !is_kernel_address(at->pc))
		return false;
	if (kernel->frame_type == NO_MEMBER)
		return at->pc == pc && at->values[ARM64_FP] == next;
	return !next && !pc && stack_read(stack, regs + kernel->frame_type, &type) &&
	       type == FRAME_HAS_REGS;
}

static void unwind_arm64(struct linux_kernel *kernel, struct registers at,
			 const struct stack_reader *stack, struct call_chain *chain)
{
	uint64_t record = at.values[ARM64_FP], next, pc;
	unsigned int switches = 0;

	chain_add(chain, at.pc);
	if (at.known & BIT(ARM64_LR))
		add_link(kernel, at.pc, at.values[ARM64_LR], record, stack, chain);
	for (; chain->depth < MAX_CHAIN_DEPTH && stack_read_frame(stack, record, &next, &pc);
	     record = next) {
		if (find_exception(kernel, stack, record, next, pc, &at)) {
			next = at.values[ARM64_FP];
			chain_add(chain, at.pc);
			add_link(kernel, at.pc, at.values[ARM64_LR], next, stack, chain);
		} else {
			pc = strip_signature(kernel->view.layout.paging.control, pc);
			if (!is_kernel_address(pc))
				break;
			chain_add(chain, pc - 1);
		}
		if (next <= record && ++switches > MAX_STACK_SWITCHES)
			break;
	}
}

void linux_unwind(struct linux_kernel *kernel, struct registers registers,
		  const struct stack_reader *stack, struct call_chain *chain)
{
	if (kernel->view.layout.machine == EM_X86_64)
		unwind_x86(kernel, registers, stack, chain);
	else
		unwind_arm64(kernel, registers, stack, chain);
}
