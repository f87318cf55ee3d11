// SPDX-License-Identifier: Apache-2.0
#include "pin/huge.h"

#include <sys/mman.h>

/*
 * Linux has no call that asks for a split, but MADV_COLD splits a huge page of any size that it
 * covers only in part. Failures are left for the pin itself to report.
 */
void pin_split_huge_pages(const struct guest_memory *memory, const struct guest_range *ranges,
			  size_t count)
{
	size_t page_size = (size_t)getpagesize();

	for (size_t i = 0; i < count; i++) {
		uint8_t *host = guest_memory_at(memory, ranges[i].start, ranges[i].size);

		/* Otherwise the pin would fault in a new huge page. */
		madvise(host, ranges[i].size, MADV_POPULATE_WRITE);
		for (uint64_t offset = 0; offset < ranges[i].size; offset += page_size)
			madvise(host + offset, page_size, MADV_COLD);
	}
}
