/* SPDX-License-Identifier: Apache-2.0 */
/* A small guest's RAM, and edits that a fuzzer can turn into deep page tables. */
#ifndef TESTS_FUZZ_TABLES_H
#define TESTS_FUZZ_TABLES_H

#include "fuzz.h"
#include "reference.h"

#define RAM_REGION_SIZE (8 * MiB)
#define RAM_SIZE	(2 * RAM_REGION_SIZE)
#define RAM_PAGES	(RAM_SIZE / REFERENCE_PAGE)

/* Zeroed RAM: a region at 0, and one at @high. There is one RAM, so this ends the last. */
const struct guest_memory *ram_reset(uint64_t high);
/* Pages have numbers that run on from one region to the next. @gpa must be RAM. */
size_t ram_page(uint64_t gpa);
uint64_t ram_address(size_t page);
/* The address of a page of RAM. */
uint64_t ram_draw_page(struct fuzz_input *input);
/* Dropped unless it is all in RAM. @size is 1 to a page. */
void ram_write(uint64_t gpa, const void *from, size_t size);
void ram_zero(size_t page);

/* Overwrite a descriptor that @translation read, and maybe those that follow it. */
void tables_edit(struct fuzz_input *input, const struct translation *translation);

struct mapping {
	struct translation (*translate)(unsigned int vcpu, uint64_t va);
	unsigned int vcpu, page_shift;
	struct guest_range range; /* virtual */
};

/* Map a range as a well-behaved guest would, to pages that @input chooses. */
void tables_map(struct fuzz_input *input, const struct mapping *mapping);

#endif
