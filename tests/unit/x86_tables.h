/* SPDX-License-Identifier: Apache-2.0 */
/* x86-64 page tables in guest memory, and the PEBS structures of a Linux guest. */
#ifndef TESTS_UNIT_X86_TABLES_H
#define TESTS_UNIT_X86_TABLES_H

#include "arch/x86/pebs/store.h"
#include "unit.h"

#define X86_AREA   UINT64_C(0xfffffe0000001000)
#define X86_BUFFER UINT64_C(0xfffffe0000010000)

struct x86_tables {
	struct x86_mmu mmu;
	uint64_t next_table;
};

static inline uint64_t *x86_word(const struct x86_tables *tables, uint64_t gpa)
{
	uint64_t *word = guest_memory_at(tables->mmu.memory, gpa, sizeof(*word));

	require(word);
	return word;
}

static inline uint64_t x86_new_table(struct x86_tables *tables)
{
	tables->next_table += X86_PAGE_SIZE;
	return tables->next_table - X86_PAGE_SIZE;
}

/* Empty tables, taken from the zeroed memory at @gpa onward. */
static inline struct x86_tables x86_tables(const struct guest_memory *memory, uint64_t gpa,
					   unsigned int levels)
{
	return (struct x86_tables){
		.mmu = { memory, .cr0 = BIT(31) | 1, .cr3 = gpa, .cr4 = levels == 5 ? 0x1020 : 0x20,
			 .efer = 0x500 },
		.next_table = gpa + X86_PAGE_SIZE,
	};
}

/* The entry that spans 2^@shift bytes at @va. Adds the tables above it. */
static inline uint64_t *x86_entry(struct x86_tables *tables, uint64_t va, unsigned int shift)
{
	uint64_t table = tables->mmu.cr3 & GENMASK(51, 12);

	for (unsigned int at = tables->mmu.cr4 & BIT(12) ? 48 : 39;; at -= 9) {
		uint64_t *entry = x86_word(tables, table + 8 * (va >> at & 511));

		if (at == shift)
			return entry;
		if (!*entry)
			*entry = x86_new_table(tables) | 0x63;
		table = *entry & GENMASK(51, 12);
	}
}

/* With execute-disable and PAT: attributes on both sides of the address. */
static inline void x86_map(struct x86_tables *tables, uint64_t va, uint64_t gpa, uint64_t size,
			   unsigned int shift)
{
	for (uint64_t done = 0; done < size; done += BIT(shift))
		*x86_entry(tables, va + done, shift) =
			(gpa + done) | BIT(63) | 0xe3 | (shift > 12 ? BIT(12) : 0);
}

/* Change to a new top table with the same entries, and another PCID. */
static inline void x86_switch_process(struct x86_tables *tables)
{
	uint64_t top = x86_new_table(tables);

	memcpy(x86_word(tables, top), x86_word(tables, tables->mmu.cr3 & GENMASK(51, 12)),
	       X86_PAGE_SIZE);
	tables->mmu.cr3 = top | (top >> 12 & 0xfff);
}

/* Map X86_AREA to @area and X86_BUFFER to @buffer, with an interrupt after each record. */
static inline struct ds_area *x86_debug_store(struct x86_tables *tables, uint64_t area,
					      uint64_t buffer)
{
	struct ds_area *ds = (struct ds_area *)x86_word(tables, area);

	x86_map(tables, X86_AREA, area, X86_PAGE_SIZE, 12);
	x86_map(tables, X86_BUFFER, buffer, 64 * KiB, 12);
	*ds = (struct ds_area){ .base = X86_BUFFER,
				.index = X86_BUFFER,
				.maximum = X86_BUFFER + 64 * KiB,
				.threshold = X86_BUFFER + 32 };
	return ds;
}

#endif
