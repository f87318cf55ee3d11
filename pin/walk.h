/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds the memory that a buffer depends on: its own pages, and the page tables above them.
 * The shape of a radix tree is common to all architectures; each supplies its descriptor format.
 */
#ifndef PIN_WALK_H
#define PIN_WALK_H

#include "base/memory.h"

struct page_table;

struct descriptor {
	enum {
		DESCRIPTOR_INVALID,
		DESCRIPTOR_TABLE,
		DESCRIPTOR_LEAF
	} kind;
	uint64_t address;
};

/* Decode @raw, which maps 2^@shift bytes. Must not return a table at the last level. */
typedef struct descriptor descriptor_decoder(const struct page_table *table, uint64_t raw,
					     unsigned int shift);

struct page_table {
	descriptor_decoder *decode; /* NULL when the MMU is off */
	uint64_t root;
	uint8_t page_shift; /* 12 to 16; a table is a page of 64-bit descriptors */
	uint8_t va_bits;    /* above page_shift and below 64; higher address bits are ignored */
	uint8_t flags;	    /* for the decoder */
};

bool page_table_equals(const struct page_table *a, const struct page_table *b);

/* Where one virtual @address leads. False unless that is RAM. */
must_check bool page_table_translate(const struct page_table *table,
				     const struct guest_memory *memory, uint64_t address,
				     uint64_t *gpa);

struct footprint_page {
	uint64_t frame;	 /* guest-physical address / host page size */
	uint64_t offset; /* of the first byte of the buffer that needs it */
};

/* Adjacent descriptors that the walk read. */
struct footprint_span {
	uint64_t gpa;
	size_t count;
};

enum walk_end {
	WALK_COMPLETE,
	WALK_UNMAPPED, /* at an invalid descriptor */
	WALK_NOT_RAM,
};

/* Starts zeroed, and can be walked into again and again. */
struct footprint {
	uint64_t size; /* of the part of the buffer that translates to RAM */
	enum walk_end end;
	unsigned int end_shift; /* for WALK_UNMAPPED, log2 of what that descriptor spans */

	struct footprint_page *pages; /* by ascending offset; a frame may come more than once */
	size_t nr_pages, max_pages;
	struct footprint_span *spans;
	size_t nr_spans, max_spans;
	uint64_t *descriptors; /* of all the spans, in order */
	size_t nr_descriptors, max_descriptors;
};

/*
 * Walk @table for the virtual addresses @buffer, reading each descriptor once, as far as they
 * lead to RAM. The work is in proportion to @buffer.size. Returns 0 or -ENOMEM.
 */
int footprint_walk(struct footprint *footprint, const struct guest_memory *memory,
		   const struct page_table *table, struct guest_range buffer,
		   unsigned int host_page_shift);

/* Whether the same walk would give the same result now. */
bool footprint_is_current(const struct footprint *footprint, const struct guest_memory *memory);

void footprint_free(struct footprint *footprint);

#endif
