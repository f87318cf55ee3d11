// SPDX-License-Identifier: Apache-2.0
#include "pin/walk.h"

#define DESCRIPTOR_SHIFT 3

/* The steps of a walk return 0 to go on, WALK_STOP once footprint->end is set, or -ENOMEM. */
#define WALK_STOP 1

struct walk {
	struct footprint *footprint;
	const struct guest_memory *memory;
	const struct page_table *table;
	unsigned int host_page_shift;
};

bool page_table_equals(const struct page_table *a, const struct page_table *b)
{
	return a->decode == b->decode && a->root == b->root && a->page_shift == b->page_shift &&
	       a->va_bits == b->va_bits && a->flags == b->flags;
}

/* Returns @array with room for @needed items, or NULL with @array untouched. */
static void *reserve(void *array, size_t *capacity, size_t needed, size_t item_size)
{
	size_t larger = max_u64(needed, 2 * *capacity);

	if (needed <= *capacity)
		return array;
	array = reallocarray(array, larger, item_size);
	if (array)
		*capacity = larger;
	return array;
}

static int stop(struct walk *walk, enum walk_end end, unsigned int shift)
{
	walk->footprint->end = end;
	walk->footprint->end_shift = shift;
	return WALK_STOP;
}

/* The next byte of the buffer needs the host page that holds @gpa. */
static int add_page(struct walk *walk, uint64_t gpa)
{
	struct footprint *footprint = walk->footprint;
	uint64_t frame = gpa >> walk->host_page_shift;
	struct footprint_page *pages = footprint->pages;

	if (footprint->nr_pages && pages[footprint->nr_pages - 1].frame == frame)
		return 0;
	pages = reserve(pages, &footprint->max_pages, footprint->nr_pages + 1, sizeof(*pages));
	if (!pages)
		return -ENOMEM;
	pages[footprint->nr_pages++] = (struct footprint_page){ frame, footprint->size };
	footprint->pages = pages;
	return 0;
}

static int add_data(struct walk *walk, uint64_t gpa, uint64_t size)
{
	uint64_t page_size = BIT(walk->host_page_shift);

	while (size) {
		uint64_t step = min_u64(size, page_size - (gpa & (page_size - 1)));

		if (!guest_memory_at(walk->memory, gpa, step))
			return stop(walk, WALK_NOT_RAM, 0);
		if (add_page(walk, gpa) < 0)
			return -ENOMEM;
		walk->footprint->size += step;
		gpa += step;
		size -= step;
	}
	return 0;
}

/* Copy @count descriptors from @gpa to the end of footprint->descriptors. */
static int read_span(struct walk *walk, uint64_t gpa, size_t count)
{
	struct footprint *footprint = walk->footprint;
	struct footprint_span *spans;
	uint64_t *copy;

	spans = reserve(footprint->spans, &footprint->max_spans, footprint->nr_spans + 1,
			sizeof(*spans));
	if (!spans)
		return -ENOMEM;
	footprint->spans = spans;
	copy = reserve(footprint->descriptors, &footprint->max_descriptors,
		       footprint->nr_descriptors + count, sizeof(*copy));
	if (!copy)
		return -ENOMEM;
	footprint->descriptors = copy;

	if (guest_memory_read(walk->memory, gpa, copy + footprint->nr_descriptors,
			      count * sizeof(*copy)) < 0)
		return stop(walk, WALK_NOT_RAM, 0);
	spans[footprint->nr_spans++] = (struct footprint_span){ gpa, count };
	footprint->nr_descriptors += count;
	return 0;
}

static unsigned int bits_per_level(const struct page_table *table)
{
	return table->page_shift - DESCRIPTOR_SHIFT;
}

/* log2 of what a descriptor of the top table spans */
static unsigned int top_shift(const struct page_table *table)
{
	unsigned int shift = table->page_shift;

	while (shift + bits_per_level(table) < table->va_bits)
		shift += bits_per_level(table);
	return shift;
}

bool page_table_translate(const struct page_table *table, const struct guest_memory *memory,
			  uint64_t address, uint64_t *gpa)
{
	struct descriptor entry = { DESCRIPTOR_LEAF, 0 };
	uint64_t offset = address & (BIT(table->va_bits) - 1);

	if (table->decode)
		entry = (struct descriptor){ DESCRIPTOR_TABLE, table->root };
	for (unsigned int shift = top_shift(table); entry.kind == DESCRIPTOR_TABLE;
	     shift -= bits_per_level(table)) {
		uint64_t raw, place = entry.address + (offset >> shift << DESCRIPTOR_SHIFT);

		if (guest_memory_read(memory, place, &raw, sizeof(raw)) < 0)
			return false;
		entry = table->decode(table, raw, shift);
		offset &= BIT(shift) - 1;
	}
	*gpa = entry.address + offset;
	return entry.kind == DESCRIPTOR_LEAF && guest_memory_at(memory, *gpa, 1);
}

/*
 * Walk @size bytes from @offset in what the table at @gpa maps, 2^@shift bytes a descriptor.
 * Each call goes one level down, so the depth is at most that of the tree.
 */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int walk_level(struct walk *walk, uint64_t gpa, unsigned int shift, uint64_t offset,
		      uint64_t size)
{
	const struct page_table *table = walk->table;
	uint64_t first = offset >> shift, last = (offset + size - 1) >> shift;
	size_t next = walk->footprint->nr_descriptors;
	int ret = read_span(walk, gpa + (first << DESCRIPTOR_SHIFT), last - first + 1);

	offset &= BIT(shift) - 1;
	for (uint64_t index = first; ret == 0 && index <= last; index++) {
		uint64_t step = min_u64(size, BIT(shift) - offset);
		struct descriptor entry =
			table->decode(table, walk->footprint->descriptors[next++], shift);

		if (entry.kind == DESCRIPTOR_INVALID)
			return stop(walk, WALK_UNMAPPED, shift);
		/* A guest's table can be larger than a host page: hold only what is used. */
		if ((index == first ||
		     !((gpa + (index << DESCRIPTOR_SHIFT)) & (BIT(walk->host_page_shift) - 1))) &&
		    add_page(walk, gpa + (index << DESCRIPTOR_SHIFT)) < 0)
			return -ENOMEM;

		if (entry.kind == DESCRIPTOR_LEAF)
			ret = add_data(walk, entry.address + offset, step);
		else
			ret = walk_level(walk, entry.address, shift - bits_per_level(table), offset,
					 step);
		size -= step;
		offset = 0;
	}
	return ret;
}

int footprint_walk(struct footprint *footprint, const struct guest_memory *memory,
		   const struct page_table *table, struct guest_range buffer,
		   unsigned int host_page_shift)
{
	struct walk walk = { footprint, memory, table, host_page_shift };
	uint64_t offset = buffer.start & (BIT(table->va_bits) - 1);
	uint64_t size = min_u64(buffer.size, BIT(table->va_bits) - offset);
	int ret;

	footprint->size = 0;
	footprint->end = WALK_COMPLETE;
	footprint->nr_pages = footprint->nr_spans = footprint->nr_descriptors = 0;
	if (!size)
		return 0;

	if (table->decode)
		ret = walk_level(&walk, table->root, top_shift(table), offset, size);
	else
		ret = add_data(&walk, offset, size);
	if (ret == 0 && size < buffer.size)
		stop(&walk, WALK_UNMAPPED, table->va_bits);

	/* Tables that lead only to the place where the walk stopped are of no use. */
	while (footprint->nr_pages &&
	       footprint->pages[footprint->nr_pages - 1].offset >= footprint->size)
		footprint->nr_pages--;
	return ret < 0 ? ret : 0;
}

bool footprint_is_current(const struct footprint *footprint, const struct guest_memory *memory)
{
	const uint64_t *copy = footprint->descriptors;

	for (size_t i = 0; i < footprint->nr_spans; i++) {
		const struct footprint_span *span = &footprint->spans[i];

		if (!guest_memory_equals(memory, span->gpa, copy, span->count * sizeof(*copy)))
			return false;
		copy += span->count;
	}
	return true;
}

void footprint_free(struct footprint *footprint)
{
	free(footprint->pages);
	free(footprint->spans);
	free(footprint->descriptors);
	*footprint = (struct footprint){ 0 };
}
