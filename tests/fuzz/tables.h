/* SPDX-License-Identifier: Apache-2.0 */
/* A small guest's RAM, and edits that a fuzzer can turn into deep page tables. */
#ifndef TESTS_FUZZ_TABLES_H
#define TESTS_FUZZ_TABLES_H

#include "fuzz.h"
#include "reference.h"

#define RAM_REGION_SIZE (2 * MiB)
#define RAM_SIZE	(GUEST_MEMORY_MAX_REGIONS * RAM_REGION_SIZE)

/* Zeroed RAM: a region at 0, and one at @high. There is one RAM, so this ends the last. */
const struct guest_memory *ram_reset(uint64_t high);
/* Dropped if @gpa, which is aligned, is not RAM. */
void ram_store(uint64_t gpa, uint64_t value);
/* The address of a page of RAM. */
uint64_t ram_draw_page(struct fuzz_input *input);

/* Overwrite a descriptor that @translation read, and maybe those that follow it. */
void tables_edit(struct fuzz_input *input, const struct translation *translation);

#endif
