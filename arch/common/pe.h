/* SPDX-License-Identifier: Apache-2.0 */
/* The section table of a PE file, which is what an EFI program is. */
#ifndef ARCH_COMMON_PE_H
#define ARCH_COMMON_PE_H

#include "base/util.h"

struct pe_table {
	const uint8_t *entries;
	size_t count;
};

struct pe_section {
	char name[9];
	uint64_t offset;
	uint64_t file_size; /* with the padding that follows the contents */
	uint64_t size;	    /* of the contents; at most @file_size */
};

/*
 * Find the table among the @size @bytes. Returns where the headers end, which is past @size if the
 * file is cut short, or 0 if this is no PE file. In both of those cases @table is empty.
 */
uint64_t pe_find_table(struct pe_table *table, const uint8_t *bytes, size_t size);
/* The section may lie outside the file. */
struct pe_section pe_section_at(const struct pe_table *table, size_t index);

#endif
