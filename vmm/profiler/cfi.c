// SPDX-License-Identifier: Apache-2.0
/*
 * One step by .eh_frame. libdw finds the rules for an address, each as an expression of DWARF's,
 * and these are worked out here on the sample's registers and stack. (Its own unwinder wants a
 * process with all its files at hand, and cannot go on by other means where a file has no rules.)
 */
#include <dwarf.h>

#include "vmm/profiler/object.h"

#define MAX_OPERANDS	  16
#define ARM64_FIRST_SAVED 19 /* a call keeps none of those below */
#define X86_PC		  16 /* its number in expressions */

struct evaluation {
	const struct registers *registers;
	const struct stack_reader *stack;
	unsigned int machine;
	uint64_t cfa;
	uint64_t operands[MAX_OPERANDS];
	size_t depth;
	bool is_value; /* and not the address of one */
};

static bool push(struct evaluation *state, uint64_t value)
{
	if (state->depth == MAX_OPERANDS)
		return false;
	state->operands[state->depth++] = value;
	return true;
}

static bool pop(struct evaluation *state, uint64_t *value)
{
	if (!state->depth)
		return false;
	*value = state->operands[--state->depth];
	return true;
}

static bool push_register(struct evaluation *state, uint64_t number, uint64_t offset)
{
	uint64_t value = state->registers->pc;

	return ((state->machine == EM_X86_64 && number == X86_PC) ||
		register_get(state->registers, number, &value)) &&
	       push(state, value + offset);
}

static bool combine(struct evaluation *state, uint8_t operation)
{
	uint64_t a, b;

	if (!pop(state, &b) || !pop(state, &a))
		return false;
	switch (operation) {
	case DW_OP_plus:
		return push(state, a + b);
	case DW_OP_minus:
		return push(state, a - b);
	case DW_OP_mul:
		return push(state, a * b);
	case DW_OP_and:
		return push(state, a & b);
	case DW_OP_or:
		return push(state, a | b);
	case DW_OP_shl:
		return push(state, b < 64 ? a << b : 0);
	case DW_OP_shr:
		return push(state, b < 64 ? a >> b : 0);
	case DW_OP_ge:
		return push(state, (int64_t)a >= (int64_t)b);
	case DW_OP_lt:
		return push(state, (int64_t)a < (int64_t)b);
	default:
		return false;
	}
}

/* What compilers, linkers and the C library's assembly use. There are no branches. */
static bool execute(struct evaluation *state, const Dwarf_Op *op)
{
	uint64_t top;

	switch (op->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return push(state, (uint64_t)(op->atom - DW_OP_lit0));
	case DW_OP_const1u ... DW_OP_consts:
		return push(state, op->number);
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(state, (uint64_t)(op->atom - DW_OP_breg0), op->number);
	case DW_OP_bregx:
		return push_register(state, op->number, op->number2);
	case DW_OP_regx:
		state->is_value = true;
		return push_register(state, op->number, 0);
	case DW_OP_call_frame_cfa:
		return push(state, state->cfa);
	case DW_OP_stack_value:
		state->is_value = true;
		return true;
	case DW_OP_plus_uconst:
		return pop(state, &top) && push(state, top + op->number);
	case DW_OP_deref:
		return pop(state, &top) && stack_read(state->stack, top, &top) && push(state, top);
	case DW_OP_dup:
		return pop(state, &top) && push(state, top) && push(state, top);
	case DW_OP_drop:
		return pop(state, &top);
	default:
		return combine(state, op->atom);
	}
}

static bool evaluate(struct evaluation *state, const Dwarf_Op *ops, size_t count, uint64_t *result)
{
	state->depth = 0;
	state->is_value = false;
	for (size_t i = 0; i < count; i++) {
		if (!execute(state, &ops[i]))
			return false;
	}
	return pop(state, result);
}

/*
 * After a step by the frame pointer, arm64's SP is not known, since a frame's record can be
 * anywhere in it. But the rule for the frame pointer says how far that record is from the frame's
 * end.
 */
static bool find_cfa_by_record(struct evaluation *state, Dwarf_Frame *frame)
{
	Dwarf_Op room[3], *ops;
	uint64_t record;
	size_t count;

	if (state->machine != EM_AARCH64 || !register_get(state->registers, ARM64_FP, &record) ||
	    dwarf_frame_register(frame, ARM64_FP, room, &ops, &count) != 0 || count != 2 ||
	    ops[1].atom != DW_OP_plus_uconst)
		return false;
	state->cfa = record - ops[1].number;
	return true;
}

static bool find_cfa(struct evaluation *state, Dwarf_Frame *frame)
{
	uint64_t cfa;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) != 0 || !evaluate(state, ops, count, &cfa))
		return find_cfa_by_record(state, frame);
	state->cfa = cfa;
	return true;
}

enum rule {
	RULE_FOUND,
	RULE_LOST, /* it is saved where the sample does not reach */
	RULE_SAME,
	RULE_UNDEFINED,
};

static enum rule restore(struct evaluation *state, Dwarf_Frame *frame, int number, uint64_t *value)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
		return RULE_LOST;
	if (!count)
		return ops ? RULE_UNDEFINED : RULE_SAME;
	if (!evaluate(state, ops, count, value))
		return RULE_LOST;
	return state->is_value || stack_read(state->stack, *value, value) ? RULE_FOUND : RULE_LOST;
}

enum cfi_result cfi_step(const struct object *object, uint64_t address,
			 const struct stack_reader *stack, struct registers *registers)
{
	const int count = object->machine == EM_X86_64 ? X86_NR_REGISTERS : NR_REGISTERS;
	struct evaluation state = { registers, stack, object->machine };
	struct registers caller = *registers;
	auto_free Dwarf_Frame *frame = NULL;
	bool is_signal = false;
	uint64_t value;
	enum rule rule;
	int link;

	if (!object->cfi || dwarf_cfi_addrframe(object->cfi, address, &frame) != 0 ||
	    !find_cfa(&state, frame))
		return CFI_UNKNOWN;
	link = dwarf_frame_info(frame, NULL, NULL, &is_signal);
	rule = restore(&state, frame, link, &caller.pc);
	if (rule != RULE_FOUND &&
	    (rule != RULE_SAME || !register_get(registers, (uint64_t)link, &caller.pc)))
		return CFI_END;

	register_set(&caller, stack_pointer(object->machine), state.cfa);
	/* libdw calls some registers undefined that a function has merely left alone. */
	for (int number = object->machine == EM_X86_64 ? 0 : ARM64_FIRST_SAVED; number < count;
	     number++) {
		rule = restore(&state, frame, number, &value);
		if (rule == RULE_FOUND)
			register_set(&caller, (unsigned int)number, value);
		else if (rule == RULE_LOST)
			caller.known &= ~BIT(number);
	}
	*registers = caller;
	return is_signal ? CFI_INTERRUPTED : CFI_CALLER;
}
