/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Transparent huge pages. A small pin splits the one around it, so as not to hold, and be charged
 * for, all of it. That slows the guest down, so the huge page is put back once the pins have gone.
 */
#ifndef PIN_HUGE_H
#define PIN_HUGE_H

#include "base/memory.h"

/* Whether the host backs @memory with transparent huge pages of 2 MiB. False without /sys. */
bool pin_host_has_huge_pages(const struct guest_memory *memory);

/*
 * Make each page of @ranges present, and a page of its own. Call it for all of them before any is
 * held: the kernel will not split a huge page that has a pin.
 */
void pin_split_huge_pages(const struct guest_memory *memory, const struct guest_range *ranges,
			  size_t count);

/*
 * Make a huge page of the 2 MiB at @gpa, unless that would take memory which the guest does not
 * have now. Returns false if the pages were busy, so that another attempt may succeed.
 */
bool pin_restore_huge_page(const struct guest_memory *memory, uint64_t gpa);

/* The blocks of 2 MiB that pins may have split. A zeroed struct notes nothing. */
struct huge_blocks {
	uint8_t *attempts; /* that each block has left */
	size_t nr_blocks, nr_noted;
	size_t next;
};

int huge_blocks_create(struct huge_blocks *blocks, const struct guest_memory *memory,
		       struct error *err);
void huge_blocks_destroy(struct huge_blocks *blocks);

/* The page at @gpa, which is RAM, is about to be pinned. */
void huge_blocks_note(struct huge_blocks *blocks, uint64_t gpa);
/* Use up an attempt of the next block, of which there must be one, and return its address. */
uint64_t huge_blocks_take(struct huge_blocks *blocks);
/* The block at @gpa needs no more attempts. */
void huge_blocks_settle(struct huge_blocks *blocks, uint64_t gpa);

#endif
