// SPDX-License-Identifier: Apache-2.0
/*
 * No step reads the guest's code, which a forked child need not have mapped. What is not in the
 * sample comes from files.
 */
#include "vmm/profiler/unwind_program.h"

#include "vmm/profiler/linux/signal_frame.h"

#define LONGEST_SIGRETURN 16

/* Where an address is in its file. @object is NULL if that is not known. */
struct site {
	const struct object *object;
	uint64_t offset, address;
};

static struct site locate(const struct program_stack *program, uint64_t address)
{
	const struct code_mapping *mapping = process_find(program->process, address);
	struct site site = { 0 };

	if (!mapping || !mapping->file)
		return site;
	site.object = guest_files_object(program->files, mapping->file);
	site.offset = mapping_offset(mapping, address);
	if (site.object->machine != program->machine ||
	    !object_address(site.object, site.offset, &site.address))
		site.object = NULL;
	return site;
}

/* arm64's vDSO has no true rules for the code that a handler returns to, and musl has none at all.
 */
static bool is_sigreturn(const struct program_stack *program, uint64_t pc)
{
	const struct signal_frame *frame = signal_frame_of(program->machine);
	const struct site site = locate(program, pc);
	uint8_t code[LONGEST_SIGRETURN];

	return site.object && object_read(site.object, site.offset, code, frame->code_size) &&
	       memcmp(code, frame->code, frame->code_size) == 0;
}

static enum cfi_result step_over_signal(const struct program_stack *program,
					struct registers *registers)
{
	const struct signal_frame *frame = signal_frame_of(program->machine);
	const struct stack_reader *stack = &program->stack;
	uint64_t context, sp, fp, lr;

	if (!register_get(registers, stack_pointer(program->machine), &context))
		return CFI_UNKNOWN;
	context += frame->context;
	if (!stack_read(stack, context + frame->pc, &registers->pc) ||
	    !stack_read(stack, context + frame->sp, &sp) ||
	    !stack_read(stack, context + frame->fp, &fp))
		return CFI_END;
	registers->known = 0;
	register_set(registers, stack_pointer(program->machine), sp);
	register_set(registers, frame_pointer(program->machine), fp);
	if (frame->lr && stack_read(stack, context + frame->lr, &lr))
		register_set(registers, ARM64_LR, lr);
	return CFI_INTERRUPTED;
}

/* To look at the code of a file on the host takes a system call, so there the rules come first. */
static enum cfi_result step_by_rules(const struct program_stack *program, uint64_t address,
				     struct registers *registers)
{
	const struct site site = locate(program, address);
	enum cfi_result result = CFI_UNKNOWN;

	if (site.object && !(site.object->code.bytes && is_sigreturn(program, registers->pc)))
		result = cfi_step(site.object, site.address, &program->stack, registers);
	if (result == CFI_UNKNOWN && is_sigreturn(program, registers->pc))
		return step_over_signal(program, registers);
	return result;
}

static uint64_t plain_address(const struct program_stack *program, uint64_t address)
{
	return program->machine == EM_AARCH64 ? strip_signature(program->control, address) :
						address;
}

static enum cfi_result step_by_record(const struct program_stack *program,
				      struct registers *registers)
{
	const unsigned int fp = frame_pointer(program->machine),
			   sp = stack_pointer(program->machine);
	uint64_t record, next, lowest = 0;

	register_get(registers, sp, &lowest);
	if (!register_get(registers, fp, &record) || record < lowest ||
	    !stack_read_frame(&program->stack, record, &next, &registers->pc))
		return CFI_END;
	registers->known = 0;
	if (program->machine == EM_X86_64)
		register_set(registers, sp, record + 2 * sizeof(uint64_t));
	/* On x86-64 the caller may keep anything there, and have rules. On arm64 it has to climb.
	 */
	if (program->machine == EM_X86_64 || next > record)
		register_set(registers, fp, next);
	return CFI_CALLER;
}

static bool function_of(const struct program_stack *program, uint64_t address,
			struct symbol_match *match)
{
	const struct site site = locate(program, address);

	return site.object && symtab_find(&site.object->symtab, site.address, match);
}

/* Whether @link can be where the function at @pc returns to */
static bool is_caller(const struct program_stack *program, uint64_t link, uint64_t pc)
{
	struct symbol_match caller, callee;

	return link && function_of(program, link, &caller) && function_of(program, pc, &callee) &&
	       caller.name != callee.name;
}

/*
 * The leaves of arm64's vDSO have neither rules nor a frame. Going by the frame pointer would lose
 * SP, which the rules of their callers need.
 */
static bool step_out_of_leaf(const struct program_stack *program, struct registers *registers)
{
	uint64_t link, record, next, saved;

	if (program->machine != EM_AARCH64 || !register_get(registers, ARM64_LR, &link))
		return false;
	link = plain_address(program, link);
	if (!is_caller(program, link, registers->pc) ||
	    (register_get(registers, frame_pointer(program->machine), &record) &&
	     stack_read_frame(&program->stack, record, &next, &saved) &&
	     plain_address(program, saved) == link))
		return false;
	registers->pc = link;
	return true;
}

void unwind_program(const struct program_stack *program, struct registers registers,
		    struct call_chain *chain)
{
	const unsigned int sp = stack_pointer(program->machine);
	const size_t first = chain->depth;
	bool is_call = false;

	do {
		const struct registers before = registers;
		const uint64_t address = registers.pc - is_call;
		enum cfi_result result = step_by_rules(program, address, &registers);

		if (!chain_add(chain, result == CFI_INTERRUPTED ? before.pc : address))
			break;
		if (result == CFI_UNKNOWN && !is_call && step_out_of_leaf(program, &registers)) {
			result = CFI_CALLER;
		} else if (result == CFI_UNKNOWN) {
			/* A function with no frame has its caller only in the link. */
			if (chain->depth == first + 1 && is_caller(program, program->link, address))
				chain_add(chain, program->link);
			result = step_by_record(program, &registers);
		}
		/* Only code that was stopped in its tracks can have left SP where its caller had
		 * it. */
		if (result == CFI_END ||
		    (result == CFI_CALLER && (before.known & registers.known & BIT(sp)) &&
		     registers.values[sp] < before.values[sp] + is_call))
			break;
		is_call = result == CFI_CALLER;
		registers.pc = plain_address(program, registers.pc);
	} while (process_find(program->process, registers.pc - is_call) ||
		 process_find(program->process, registers.pc));
}
