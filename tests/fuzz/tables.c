// SPDX-License-Identifier: Apache-2.0
#include "tables.h"

#define NR_PAGES (RAM_SIZE / REFERENCE_PAGE)

static struct guest_memory memory;
/* Arrays of their own, so that ASan sees a step off either. */
static _Alignas(4096) uint8_t low_region[RAM_REGION_SIZE], high_region[RAM_REGION_SIZE];
static uint8_t *dirty[NR_PAGES];
static size_t nr_dirty;
static bool is_dirty[NR_PAGES];

const struct guest_memory *ram_reset(uint64_t high)
{
	while (nr_dirty)
		memset(dirty[--nr_dirty], 0, REFERENCE_PAGE);
	memset(is_dirty, 0, sizeof(is_dirty));
	memory = (struct guest_memory){
		.regions = { { 0, RAM_REGION_SIZE, low_region },
			     { high, RAM_REGION_SIZE, high_region } },
		.nr_regions = 2,
		.size = RAM_SIZE,
		.fd = -1,
	};
	return &memory;
}

void ram_store(uint64_t gpa, uint64_t value)
{
	uint8_t *host = reference_ram(&memory, gpa);
	uint64_t offset = gpa % RAM_REGION_SIZE + (gpa < RAM_REGION_SIZE ? 0 : RAM_REGION_SIZE);

	if (!host)
		return;
	if (!is_dirty[offset / REFERENCE_PAGE])
		dirty[nr_dirty++] = host - offset % REFERENCE_PAGE;
	is_dirty[offset / REFERENCE_PAGE] = true;
	store_le(host, sizeof(value), value);
}

uint64_t ram_draw_page(struct fuzz_input *input)
{
	uint64_t offset = fuzz_below(input, NR_PAGES) * REFERENCE_PAGE;

	return memory.regions[offset / RAM_REGION_SIZE].gpa + offset % RAM_REGION_SIZE;
}

void tables_edit(struct fuzz_input *input, const struct translation *translation)
{
	/* Tables and pages, an arm64 block, an x86 large page, and nothing */
	static const uint64_t kinds[] = { 3, 3, 3, 3, 3, 1, 0x83, 0 };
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
	if (!translation->nr_lookups)
		return;
	gpa = translation->lookups[translation->nr_lookups - 1 - up % translation->nr_lookups].gpa;
	for (; count--; gpa += sizeof(value), value += stride)
		ram_store(gpa, translation->big_endian ? __builtin_bswap64(value) : value);
}
