// SPDX-License-Identifier: Apache-2.0
/* The x86-64 page-table walker, against a reference. */
#include "walk_check.h"

static struct x86_mmu mmu;

static bool describe(uint64_t va, struct page_table *table)
{
	return x86_page_table(&mmu, va, table);
}

static struct translation reference(uint64_t va)
{
	return reference_x86(&mmu, va);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint64_t high_regions[] = { RAM_REGION_SIZE, GiB, 4 * GiB - RAM_REGION_SIZE,
						 BIT(51) };
	struct fuzz_input input = { data, size };
	struct walker walker = { .describe = describe,
				 .reference = reference,
				 .skipped_lookups = 1 };
	uint8_t noisy = fuzz_u8(&input);
	uint64_t va = (uint64_t)((int64_t)fuzz_u64(&input) >> fuzz_below(&input, 64));

	walker.memory = ram_reset(fuzz_pick(&input, high_regions));
	mmu = (struct x86_mmu){ .memory = walker.memory, .cr0 = BIT(31), .efer = BIT(10) };
	mmu.cr3 = ram_draw_page(&input);
	mmu.cr4 = fuzz_u16(&input);
	mmu.cr0 ^= noisy & 1 ? fuzz_u32(&input) : 0;
	mmu.cr3 ^= noisy & 2 ? fuzz_u64(&input) : 0;
	mmu.efer ^= noisy & 4 ? fuzz_u16(&input) : 0;
	/* Just below the end of what an entry spans, at any level */
	if (noisy & 8)
		va |= GENMASK(17 + fuzz_below(&input, 40), 17);
	walk_check(&input, &walker, va);
	return 0;
}
