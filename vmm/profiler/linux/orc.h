/* SPDX-License-Identifier: Apache-2.0 */
/* ORC, the tables with which x86 Linux unwinds its stacks. */
#ifndef VMM_PROFILER_LINUX_ORC_H
#define VMM_PROFILER_LINUX_ORC_H

#include "vmm/profiler/linux/view.h"

#define ORC_ENTRY_SIZE 6

/* What differs between releases */
struct orc_format {
	unsigned int type_bits; /* the width of an entry's type, from BTF */
	const uint8_t *bases; /* what each number of a register means; NULL if that is not known */
};

/* Both arrays are from malloc(). */
struct orc_table {
	uint64_t address; /* of @starts in the guest */
	int32_t *starts;  /* of the code that each entry covers, from the element's own address */
	uint8_t *entries;
	size_t count;
};

/* Set format->bases from the kernel's own @table. */
void orc_recognise(struct orc_format *format, const struct orc_table *table);
bool orc_covers(const struct orc_table *table, uint64_t address);
void orc_free(struct orc_table *table);

/*
 * Turn @registers into the caller's, by the entry for the code at @address. If @table is NULL, or
 * has no entry, follow the frame pointer. *@is_call is false if the code was interrupted rather
 * than calling. False at the end of the stack.
 */
bool orc_step(const struct orc_format *format, const struct orc_table *table, uint64_t address,
	      const struct linux_layout *layout, const struct stack_reader *stack,
	      struct registers *registers, bool *is_call);

#endif
