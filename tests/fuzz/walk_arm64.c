// SPDX-License-Identifier: Apache-2.0
/* The arm64 page-table walker, against a reference. */
#include "walk_check.h"

static const struct guest_memory *memory;
static struct arm64_mmu mmu;

static bool describe(uint64_t va, struct page_table *table)
{
	return arm64_page_table(&mmu, va, table);
}

static struct translation reference(uint64_t va)
{
	return reference_arm64(memory, &mmu, va);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Above 48 bits, each format keeps a part of the address in a place of its own. */
	static const uint64_t high_regions[] = { RAM_REGION_SIZE, 2 * GiB, BIT(47), BIT(48),
						 BIT(49),	  BIT(50), BIT(51) };
	struct fuzz_input input = { data, size };
	struct walker walker = { .describe = describe,
				 .reference = reference,
				 .level = arm64_level };
	uint8_t noisy = fuzz_u8(&input);
	uint64_t va = (uint64_t)((int64_t)fuzz_u64(&input) >> fuzz_below(&input, 64));

	walker.memory = memory = ram_reset(fuzz_pick(&input, high_regions));
	mmu = (struct arm64_mmu){ .sctlr = 1, .tcr = fuzz_u64(&input) };
	mmu.ttbr0 = ram_draw_page(&input);
	mmu.ttbr1 = ram_draw_page(&input);
	mmu.sctlr ^= noisy & 1 ? fuzz_u32(&input) : 0;
	mmu.ttbr0 ^= noisy & 2 ? fuzz_u64(&input) : 0;
	mmu.ttbr1 ^= noisy & 4 ? fuzz_u64(&input) : 0;
	/* Just below the end of what a descriptor spans, at any level */
	if (noisy & 8)
		va |= GENMASK(17 + fuzz_below(&input, 40), 17);
	if (noisy & 16)
		va ^= (uint64_t)fuzz_u8(&input) << 56;
	walk_check(&input, &walker, va);
	return 0;
}
