/* SPDX-License-Identifier: Apache-2.0 */
/* The guest's stage 1 translation of the EL1&0 regime, for 64-bit descriptors. */
#ifndef ARCH_ARM64_MMU_H
#define ARCH_ARM64_MMU_H

#include "pin/walk.h"

struct arm64_mmu {
	uint64_t sctlr, tcr, ttbr0, ttbr1;
};

/* Describe the tables that translate @address. False means a translation fault at level 0. */
bool arm64_page_table(const struct arm64_mmu *mmu, uint64_t address, struct page_table *table);

/* The lookup level, -1 to 3, of a descriptor of @table that spans 2^@shift bytes. */
int arm64_level(const struct page_table *table, unsigned int shift);

#endif
