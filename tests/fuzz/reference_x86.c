// SPDX-License-Identifier: Apache-2.0
/* Section 4.5 of the Intel SDM, volume 3. Level 1 is the page table, and level 5 the PML5. */
#include "reference.h"

struct translation reference_x86(const struct x86_mmu *mmu, uint64_t va)
{
	struct translation result = { .result = TRANSLATION_FAULT };
	bool paging = bits(mmu->cr0, 31, 31), long_mode = bits(mmu->efer, 10, 10);
	unsigned int levels = bits(mmu->cr4, 12, 12) ? 5 : 4, unused = levels == 5 ? 7 : 16;
	uint64_t table = bits(mmu->cr3, 51, 12) << 12, entry;

	if (!paging)
		return va >> 32 ? result : reference_arrive(result, mmu->memory, va);
	if (!long_mode || (uint64_t)((int64_t)(va << unused) >> unused) != va)
		return result;

	for (unsigned int level = levels;; level--) {
		unsigned int low = 3 + 9 * level;
		struct lookup lookup = { table + 8 * bits(va, low + 8, low), low };

		result.level = (int)level;
		if (!reference_lookup(&result, mmu->memory, lookup, &entry) || !bits(entry, 0, 0))
			return result;
		if (level >= 4 && bits(entry, 7, 7))
			return result;
		if (level == 1 || bits(entry, 7, 7))
			return reference_arrive(result, mmu->memory,
						bits(entry, 51, low) << low | bits(va, low - 1, 0));
		table = bits(entry, 51, 12) << 12;
	}
}
