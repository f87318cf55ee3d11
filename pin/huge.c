// SPDX-License-Identifier: Apache-2.0
#include "pin/huge.h"

#include <sys/mman.h>

#include "base/file.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

#define SMALL_PAGE_SIZE (4 * KiB)
#define HUGE_PAGE_SIZE	(2 * MiB)
#define MAX_ATTEMPTS	3

/* MADV_COLLAPSE overrides these settings, so it must not be used where they say no. */
bool pin_host_has_huge_pages(const struct guest_memory *memory)
{
	const char *name = memory->backing == MEMORY_MEMFD ? "shmem_enabled" : "enabled";
	char line[128];

	if (BIT(guest_memory_page_shift(memory)) != SMALL_PAGE_SIZE ||
	    file_read_line(line, sizeof(line), "/sys/kernel/mm/transparent_hugepage/%s", name) < 0)
		return false;
	return !strstr(line, "[never]") && !strstr(line, "[deny]");
}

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

/* A block with a hole was not huge, or has since given that page to the balloon. */
static bool is_resident(void *host)
{
	unsigned char pages[HUGE_PAGE_SIZE / SMALL_PAGE_SIZE];

	if (mincore(host, HUGE_PAGE_SIZE, pages) < 0)
		return false;
	for (size_t i = 0; i < sizeof(pages); i++) {
		if (!(pages[i] & 1))
			return false;
	}
	return true;
}

bool pin_restore_huge_page(const struct guest_memory *memory, uint64_t gpa)
{
	void *host = guest_memory_at(memory, gpa, HUGE_PAGE_SIZE);

	/* A clone's memory is its snapshot's file, which it shares in small pages. */
	if (!host || memory->image || !is_resident(host))
		return true;
	return madvise(host, HUGE_PAGE_SIZE, MADV_COLLAPSE) == 0 || errno != EAGAIN;
}

int huge_blocks_create(struct huge_blocks *blocks, const struct guest_memory *memory,
		       struct error *err)
{
	size_t count = align_up(guest_memory_end(memory), HUGE_PAGE_SIZE) / HUGE_PAGE_SIZE;

	*blocks = (struct huge_blocks){ .attempts = calloc(count, 1), .nr_blocks = count };
	return blocks->attempts ? 0 : error_no_memory(err);
}

void huge_blocks_destroy(struct huge_blocks *blocks)
{
	free(blocks->attempts);
	*blocks = (struct huge_blocks){ 0 };
}

static void set_attempts(struct huge_blocks *blocks, size_t block, uint8_t count)
{
	blocks->nr_noted -= blocks->attempts[block] > 0;
	blocks->attempts[block] = count;
	blocks->nr_noted += count > 0;
}

void huge_blocks_note(struct huge_blocks *blocks, uint64_t gpa)
{
	if (blocks->attempts)
		set_attempts(blocks, gpa / HUGE_PAGE_SIZE, MAX_ATTEMPTS);
}

uint64_t huge_blocks_take(struct huge_blocks *blocks)
{
	size_t block;

	do {
		block = blocks->next;
		blocks->next = (block + 1) % blocks->nr_blocks;
	} while (!blocks->attempts[block]);
	set_attempts(blocks, block, (uint8_t)(blocks->attempts[block] - 1));
	return block * HUGE_PAGE_SIZE;
}

void huge_blocks_settle(struct huge_blocks *blocks, uint64_t gpa)
{
	set_attempts(blocks, gpa / HUGE_PAGE_SIZE, 0);
}
