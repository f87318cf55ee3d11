/* SPDX-License-Identifier: Apache-2.0 */
/* The guest's translation of linear addresses, with four or five levels or with paging off. */
#ifndef ARCH_X86_MMU_H
#define ARCH_X86_MMU_H

#include "pin/walk.h"

#define X86_PAGE_SHIFT 12
#define X86_PAGE_SIZE  BIT(X86_PAGE_SHIFT)

struct x86_mmu {
	const struct guest_memory *memory;
	uint64_t cr0, cr3, cr4, efer;
};

/* Whether the bits of @address from @va_bits - 1 up are all the same. */
bool x86_is_canonical(uint64_t address, unsigned int va_bits);

/*
 * Describe the tables that translate @address, from below the top level. Each process has a top
 * table of its own, but they share the kernel's lower ones: so for a kernel address the result
 * is the same whatever CR3 holds. A walk of it ends where the top-level entry does.
 *
 * False if the address is not canonical, that entry is invalid, or paging is of a 32-bit kind.
 */
bool x86_page_table(const struct x86_mmu *mmu, uint64_t address, struct page_table *table);

#endif
