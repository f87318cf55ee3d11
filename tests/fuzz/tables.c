// SPDX-License-Identifier: Apache-2.0
#include "tables.h"

#define VALID 3 /* a table or a page, to both architectures */

/* tables_map() takes new tables from here, in turn. */
#define FIRST_TABLE (RAM_REGION_SIZE - 2 * MiB)

static struct guest_memory memory;
/* Arrays of their own, so that ASan sees a step off either. */
static _Alignas(4096) uint8_t low_region[RAM_REGION_SIZE], high_region[RAM_REGION_SIZE];
static size_t dirty[RAM_PAGES], nr_dirty;
static bool is_dirty[RAM_PAGES];
static uint64_t next_table;

const struct guest_memory *ram_reset(uint64_t high)
{
	while (nr_dirty)
		ram_zero(dirty[--nr_dirty]);
	memset(is_dirty, 0, sizeof(is_dirty));
	next_table = FIRST_TABLE;
	memory = (struct guest_memory){
		.regions = { { 0, RAM_REGION_SIZE, low_region },
			     { high, RAM_REGION_SIZE, high_region } },
		.nr_regions = 2,
		.size = RAM_SIZE,
		.fd = -1,
	};
	return &memory;
}

size_t ram_page(uint64_t gpa)
{
	bool is_ram = gpa < RAM_REGION_SIZE || gpa - memory.regions[1].gpa < RAM_REGION_SIZE;

	fuzz_require(is_ram);
	if (gpa >= RAM_REGION_SIZE)
		gpa = gpa - memory.regions[1].gpa + RAM_REGION_SIZE;
	return gpa / REFERENCE_PAGE;
}

uint64_t ram_address(size_t page)
{
	uint64_t offset = page * REFERENCE_PAGE;

	return memory.regions[offset / RAM_REGION_SIZE].gpa + offset % RAM_REGION_SIZE;
}

uint64_t ram_draw_page(struct fuzz_input *input)
{
	return ram_address(fuzz_below(input, RAM_PAGES));
}

static void mark_dirty(size_t page)
{
	if (!is_dirty[page])
		dirty[nr_dirty++] = page;
	is_dirty[page] = true;
}

void ram_write(uint64_t gpa, const void *from, size_t size)
{
	uint8_t *host = guest_memory_at(&memory, gpa, size);

	if (!host)
		return;
	mark_dirty(ram_page(gpa));
	mark_dirty(ram_page(gpa + size - 1));
	memcpy(host, from, size);
}

void ram_zero(size_t page)
{
	if (is_dirty[page])
		memset(reference_ram(&memory, ram_address(page)), 0, REFERENCE_PAGE);
}

static void store(const struct translation *translation, uint64_t gpa, uint64_t descriptor)
{
	if (translation->big_endian)
		descriptor = __builtin_bswap64(descriptor);
	ram_write(gpa, &descriptor, sizeof(descriptor));
}

void tables_edit(struct fuzz_input *input, const struct translation *translation)
{
	/* Tables and pages, an arm64 block, an x86 large page, and nothing */
	static const uint64_t kinds[] = { VALID, VALID, VALID, VALID, VALID, 0x01, 0x83, 0 };
	static const int64_t strides[] = { 0, 1 << 12, -(1 << 12), 1 << 13, 1 << 14, 1 << 16 };
	static const unsigned int counts[] = { 1, 1, 2, 3, 16, 17, 64, 512 };
	uint8_t how = fuzz_u8(input);
	uint64_t value = ram_draw_page(input) | kinds[how % 8], gpa;
	uint64_t stride = (uint64_t)fuzz_pick(input, strides);
	unsigned int count = fuzz_pick(input, counts), up = 0;

	if (how & 0x08)
		up = fuzz_u8(input);
	if ((how & 0x30) == 0x30)
		value ^= fuzz_u64(input);
	/* Where arm64 has the top of a 52-bit address, in one format or the other */
	if (how & 0x40)
		value |= how & 0x80 ? bits(value, 51, 48) << 12 : bits(value, 51, 50) << 8;
	if (!translation->nr_lookups)
		return;
	gpa = translation->lookups[translation->nr_lookups - 1 - up % translation->nr_lookups].gpa;
	for (; count--; gpa += sizeof(value), value += stride)
		store(translation, gpa, value);
}

/* Add tables until the last lookup for @va is of a page. False if that does not come about. */
static bool reach_last_level(const struct mapping *mapping, uint64_t va,
			     struct translation *translation)
{
	for (int i = 0; i < REFERENCE_LEVELS; i++) {
		const struct lookup *last;

		*translation = mapping->translate(mapping->vcpu, va);
		if (!translation->nr_lookups)
			return false;
		last = &translation->lookups[translation->nr_lookups - 1];
		if (last->shift <= mapping->page_shift)
			return true;
		store(translation, last->gpa, next_table | VALID);
		next_table += BIT(mapping->page_shift);
		if (next_table == RAM_REGION_SIZE)
			next_table = FIRST_TABLE;
	}
	return false;
}

void tables_map(struct fuzz_input *input, const struct mapping *mapping)
{
	static const int64_t strides[] = { 1, -1, 2, 0, 17 };
	uint64_t page_size = BIT(mapping->page_shift), slot = 0;
	uint64_t stride = (uint64_t)fuzz_pick(input, strides) * (page_size / REFERENCE_PAGE);
	size_t page = fuzz_below(input, RAM_PAGES) + RAM_PAGES / 2;
	struct translation translation = { 0 };

	for (uint64_t done = 0; done < mapping->range.size; done += page_size, page += stride) {
		if (slot % page_size == 0) {
			if (!reach_last_level(mapping, mapping->range.start + done, &translation))
				return;
			slot = translation.lookups[translation.nr_lookups - 1].gpa;
		}
		store(&translation, slot, ram_address(page % RAM_PAGES) | VALID);
		slot += sizeof(uint64_t);
	}
}
