/* SPDX-License-Identifier: Apache-2.0 */
/* Holds pin/walk.c, with one architecture's decoder, to that architecture's reference. */
#ifndef TESTS_FUZZ_WALK_CHECK_H
#define TESTS_FUZZ_WALK_CHECK_H

#include "tables.h"

struct walker {
	const struct guest_memory *memory;
	bool (*describe)(uint64_t va, struct page_table *table);
	struct translation (*reference)(uint64_t va);
	/* The level at which a walk stopped. May be NULL. */
	int (*level)(const struct page_table *table, unsigned int shift);
	unsigned int skipped_lookups; /* that describe() makes, and the walk does not */
};

/* Edit the tables as @input says, and after each edit check the footprint of a buffer at @va. */
void walk_check(struct fuzz_input *input, const struct walker *walker, uint64_t va);

#endif
