// SPDX-License-Identifier: Apache-2.0
/*
 * An entry says, for a run of instructions, where the frame ends and where the caller's RBP is,
 * each as a base and an offset. What lies at the frame's end is a return address, or the registers
 * of an interrupt. See Documentation/arch/x86/orc-unwinder.rst in Linux.
 */
#include "vmm/profiler/linux/orc.h"

#define NR_BASES	 16
#define IRET_FRAME_SP	 24 /* after RIP, CS and RFLAGS */
#define ENTRIES_TO_STUDY 4096

enum base {
	BASE_NONE,
	BASE_FRAME_END,
	BASE_SP,
	BASE_BP,
	BASE_AT_SP, /* the word at SP, plus the offset */
	BASE_AT_BP, /* the word at BP plus the offset */
	BASE_AX,
	BASE_DX,
	BASE_DI,
	BASE_R10,
	BASE_R13,
};

/* Linux 7 has renumbered them. */
static const uint8_t numberings[][NR_BASES] = {
	{ BASE_NONE, BASE_FRAME_END, BASE_DX, BASE_DI, BASE_BP, BASE_SP, BASE_R10, BASE_R13,
	  BASE_AT_BP, BASE_AT_SP, BASE_AX },
	{ BASE_NONE, BASE_AX, BASE_DX, BASE_SP, BASE_BP, BASE_DI, BASE_R10, BASE_R13,
	  BASE_FRAME_END, BASE_AT_SP, BASE_AT_BP },
};

enum type {
	TYPE_CALL,
	TYPE_REGS,
	TYPE_IRET_FRAME,
	TYPE_END,
};

struct entry {
	int16_t end_offset, bp_offset;
	enum base end_base, bp_base;
	enum type type;
};

static struct entry decode(const struct orc_format *format, const uint8_t *bytes)
{
	/* Linux 6.4 has widened the type, and put two kinds of end before the others. */
	unsigned int type = format->type_bits == 3 ? (bytes[5] & 7U) - 2 : bytes[5] & 3U;

	return (struct entry){ (int16_t)load_le(bytes, 2), (int16_t)load_le(bytes + 2, 2),
			       format->bases[bytes[4] % NR_BASES],
			       format->bases[bytes[4] / NR_BASES],
			       type < TYPE_END ? type : TYPE_END };
}

/*
 * The kernel has a hash of the format, but that changes with every addition to it. The entries tell
 * as much: in the right numbering, most frames end above SP, and RBP is saved near that end.
 */
static bool is_plausible(const struct orc_format *format, const struct orc_table *table)
{
	size_t step = table->count / ENTRIES_TO_STUDY + 1, calls = 0, usual = 0;

	for (size_t i = 0; i < table->count; i += step) {
		struct entry entry = decode(format, table->entries + i * ORC_ENTRY_SIZE);

		if (entry.type != TYPE_CALL || !entry.end_offset)
			continue;
		calls++;
		usual += entry.end_base == BASE_SP &&
			 entry.bp_base == (entry.bp_offset ? BASE_FRAME_END : BASE_NONE);
	}
	return usual > calls / 4 * 3;
}

void orc_recognise(struct orc_format *format, const struct orc_table *table)
{
	for (size_t i = 0; i < ARRAY_SIZE(numberings); i++) {
		format->bases = numberings[i];
		if ((format->type_bits == 2 || format->type_bits == 3) &&
		    is_plausible(format, table))
			return;
	}
	format->bases = NULL;
}

void orc_free(struct orc_table *table)
{
	free(table->starts);
	free(table->entries);
	*table = (struct orc_table){ 0 };
}

static uint64_t start_of(const struct orc_table *table, size_t index)
{
	return table->address + index * sizeof(*table->starts) +
	       (uint64_t)(int64_t)table->starts[index];
}

bool orc_covers(const struct orc_table *table, uint64_t address)
{
	return table->count && address >= start_of(table, 0) &&
	       address < start_of(table, table->count - 1);
}

static struct entry find_entry(const struct orc_format *format, const struct orc_table *table,
			       uint64_t address)
{
	static const struct entry with_frame_pointer = { 16, -16, BASE_BP, BASE_FRAME_END };
	size_t low = 1, high;

	if (!format->bases || !table || !orc_covers(table, address))
		return with_frame_pointer;
	for (high = table->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (start_of(table, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return decode(format, table->entries + (low - 1) * ORC_ENTRY_SIZE);
}

static bool find_end(const struct entry *entry, const struct registers *registers,
		     const struct stack_reader *stack, uint64_t *end)
{
	static const uint8_t numbers[] = {
		[BASE_NONE] = NR_REGISTERS, [BASE_FRAME_END] = NR_REGISTERS,
		[BASE_SP] = X86_SP,	    [BASE_BP] = X86_BP,
		[BASE_AT_SP] = X86_SP,	    [BASE_AT_BP] = X86_BP,
		[BASE_AX] = X86_AX,	    [BASE_DX] = X86_DX,
		[BASE_DI] = X86_DI,	    [BASE_R10] = X86_R10,
		[BASE_R13] = X86_R13,
	};

	if (!register_get(registers, numbers[entry->end_base], end) ||
	    (entry->end_base == BASE_AT_SP && !stack_read(stack, *end, end)))
		return false;
	if (entry->end_base <= BASE_AT_BP)
		*end += (uint64_t)(int64_t)entry->end_offset;
	return entry->end_base != BASE_AT_BP || stack_read(stack, *end, end);
}

static bool load_register(struct registers *registers, unsigned int number,
			  const struct stack_reader *stack, uint64_t address)
{
	uint64_t value;

	registers->known &= ~BIT(number);
	if (!stack_read(stack, address, &value))
		return false;
	register_set(registers, number, value);
	return true;
}

bool orc_step(const struct orc_format *format, const struct orc_table *table, uint64_t address,
	      const struct linux_layout *layout, const struct stack_reader *stack,
	      struct registers *registers, bool *is_call)
{
	const struct entry entry = find_entry(format, table, address);
	const uint64_t bp_offset = (uint64_t)(int64_t)entry.bp_offset,
		       bp = registers->values[X86_BP];
	uint64_t end, pc;

	if (entry.type == TYPE_END || !find_end(&entry, registers, stack, &end))
		return false;
	*is_call = entry.type == TYPE_CALL;
	if (entry.type == TYPE_CALL) {
		pc = end - sizeof(pc);
		registers->known &= BIT(X86_BP);
		register_set(registers, X86_SP, end);
	} else if (entry.type == TYPE_REGS) {
		pc = end + layout->members[REGS_PC];
		for (unsigned int i = 0; i < X86_NR_REGISTERS; i++)
			load_register(registers, i, stack, end + layout->registers[i]);
	} else {
		pc = end;
		load_register(registers, X86_SP, stack, end + IRET_FRAME_SP);
	}
	if (entry.bp_base != BASE_NONE)
		load_register(registers, X86_BP, stack,
			      (entry.bp_base == BASE_BP ? bp : end) + bp_offset);
	return stack_read(stack, pc, &registers->pc);
}
