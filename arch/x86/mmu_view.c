// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/mmu_view.h"

static bool view_includes(const struct mmu_view *view, struct guest_range range)
{
	uint64_t offset = range.start - view->range.start;

	return offset < view->range.size && range.size <= view->range.size - offset;
}

bool mmu_view_map(struct mmu_view *view, const struct x86_mmu *mmu, struct guest_range range)
{
	struct page_table table;
	int ret;

	if (!range.size || !x86_page_table(mmu, range.start, &table))
		return false;
	if (view_includes(view, range) && page_table_equals(&view->table, &table) &&
	    footprint_is_current(&view->footprint, mmu->memory))
		return true;

	ret = footprint_walk(&view->footprint, mmu->memory, &table, range, X86_PAGE_SHIFT);
	view->table = table;
	view->range = (struct guest_range){ range.start, ret < 0 ? 0 : view->footprint.size };
	return view->range.size == range.size;
}

/* A page of data is listed after the tables that lead to it, and before anything further on. */
static uint64_t translate(const struct mmu_view *view, uint64_t address)
{
	const struct footprint_page *pages = view->footprint.pages;
	size_t low = 0, high = view->footprint.nr_pages;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (pages[middle].offset <= address - view->range.start)
			low = middle;
		else
			high = middle;
	}
	return pages[low].frame << X86_PAGE_SHIFT | (address & (X86_PAGE_SIZE - 1));
}

static size_t within_page(uint64_t address, size_t size)
{
	return min_u64(size, X86_PAGE_SIZE - (address & (X86_PAGE_SIZE - 1)));
}

bool mmu_view_read(struct mmu_view *view, const struct x86_mmu *mmu, uint64_t address, void *to,
		   size_t size)
{
	bool ok = mmu_view_map(view, mmu, (struct guest_range){ address, size });

	for (size_t done = 0, step; ok && done < size; done += step) {
		step = within_page(address + done, size - done);
		ok = guest_memory_read(mmu->memory, translate(view, address + done),
				       (uint8_t *)to + done, step) == 0;
	}
	return ok;
}

bool mmu_view_write(struct mmu_view *view, const struct x86_mmu *mmu, uint64_t address,
		    const void *from, size_t size)
{
	bool ok = mmu_view_map(view, mmu, (struct guest_range){ address, size });

	for (size_t done = 0, step; ok && done < size; done += step) {
		step = within_page(address + done, size - done);
		ok = guest_memory_write(mmu->memory, translate(view, address + done),
					(const uint8_t *)from + done, step) == 0;
	}
	return ok;
}

void mmu_view_free(struct mmu_view *view)
{
	footprint_free(&view->footprint);
	view->range.size = 0;
}
