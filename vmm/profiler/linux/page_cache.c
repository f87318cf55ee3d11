// SPDX-License-Identifier: Apache-2.0
/*
 * A file's contents, as far as the guest has them in memory. Unlike a process's page tables, this
 * has what a forked child has not touched, and outlasts the process.
 */
#include "vmm/profiler/linux/view.h"

#define MAX_SECTIONS  256 /* RAM starts within so many */
#define SECTION_FLAGS GENMASK(5, 0)

/* Every section of memory that is present notes where the array of all struct pages would start. */
static uint64_t find_first_page(const struct linux_view *view)
{
	uint64_t roots = linux_number(view, view->layout.memory_sections, sizeof(roots));
	uint64_t sections = linux_number(view, roots, sizeof(sections)), map = 0;

	for (uint64_t i = 0; sections && i < MAX_SECTIONS && !is_kernel_address(map); i++)
		map = linux_get(view, sections + i * view->layout.members[SIZEOF_SECTION],
				SECTION_MAP);
	return is_kernel_address(map) ? map & ~SECTION_FLAGS : 0;
}

uint64_t linux_cache_size(const struct linux_view *view, uint64_t cache)
{
	return linux_get(view, linux_get(view, cache, CACHE_INODE), INODE_SIZE);
}

static bool read_in_page(const struct linux_view *view, uint64_t cache, uint64_t offset, void *to,
			 size_t size)
{
	const struct linux_layout *layout = &view->layout;
	uint64_t index = offset / layout->page_size, frame;
	uint64_t folio = linux_xarray_load(view, linux_at(view, cache, CACHE_PAGES), index);

	if (!(linux_get(view, folio, FOLIO_FLAGS) & BIT(layout->members[FOLIO_UPTODATE_BIT] % 64)))
		return false;
	frame = (folio - view->first_page) / layout->members[SIZEOF_PAGE] + index -
		linux_get(view, folio, FOLIO_INDEX);
	/* The page may have gone to another use during the copy. */
	return view->access.read(view->access.opaque,
				 frame * layout->page_size + offset % layout->page_size, to,
				 size) &&
	       linux_get(view, folio, FOLIO_CACHE) == cache;
}

bool linux_read_cache(struct linux_view *view, uint64_t cache, uint64_t offset, void *to,
		      size_t size)
{
	const uint64_t page_size = view->layout.page_size;
	bool has_any = false;

	if (!cache || page_size < SMALLEST_PAGE || !view->layout.members[SIZEOF_PAGE])
		return false;
	view->first_page = view->first_page ?: find_first_page(view);
	for (size_t done = 0, step; view->first_page && done < size; done += step) {
		step = min_u64(size - done, page_size - (offset + done) % page_size);
		if (read_in_page(view, cache, offset + done, (uint8_t *)to + done, step))
			has_any = true;
		else
			memset((uint8_t *)to + done, 0, step);
	}
	return has_any;
}
