// SPDX-License-Identifier: Apache-2.0
#include "pin/table.h"

#include <assert.h>
#include <sys/mman.h>

#define STATE_HELD    (UINT32_C(1) << 31)
#define STATE_CHANGED (UINT32_C(1) << 30)
#define STATE_REFS    (STATE_CHANGED - 1)

static size_t arrays_size(const struct pin_table *table)
{
	return table->nr_frames * (sizeof(*table->changed) + sizeof(*table->state));
}

int pin_table_create(struct pin_table *table, const struct guest_memory *memory,
		     unsigned int page_shift, struct pin_backend backend, struct error *err)
{
	void *arrays;

	*table = (struct pin_table){
		.backend = backend,
		.page_shift = page_shift,
		.nr_frames = guest_memory_end(memory) >> page_shift,
	};
	arrays = mmap(NULL, arrays_size(table), PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (arrays == MAP_FAILED)
		return error_errno(err, "cannot map the pin table");
	madvise(arrays, arrays_size(table), MADV_NOHUGEPAGE);
	table->changed = arrays;
	table->state = (uint32_t *)(table->changed + table->nr_frames);
	return 0;
}

void pin_table_destroy(struct pin_table *table)
{
	if (table->changed)
		munmap(table->changed, arrays_size(table));
	table->changed = NULL;
}

bool pin_table_is_used(const struct pin_table *table, uint64_t frame)
{
	assert(frame < table->nr_frames);
	return table->state[frame] & STATE_REFS;
}

static void mark_changed(struct pin_table *table, uint64_t frame)
{
	if (!(table->state[frame] & STATE_CHANGED))
		table->changed[table->nr_changed++] = frame;
	table->state[frame] |= STATE_CHANGED;
}

void pin_table_get(struct pin_table *table, uint64_t frame)
{
	if (!pin_table_is_used(table, frame)) {
		table->nr_used++;
		mark_changed(table, frame);
	}
	table->state[frame]++;
}

void pin_table_put(struct pin_table *table, uint64_t frame)
{
	assert(pin_table_is_used(table, frame));
	table->state[frame]--;
	if (!pin_table_is_used(table, frame)) {
		table->nr_used--;
		mark_changed(table, frame);
	}
}

static int call_backend(struct pin_table *table, bool hold, const struct guest_range *ranges,
			size_t count)
{
	if (hold) {
		int ret = table->backend.hold(table->backend.opaque, ranges, count);

		table->hold_calls++;
		if (ret < 0)
			return ret;
	} else {
		table->backend.release(table->backend.opaque, ranges, count);
		table->release_calls++;
	}

	for (size_t i = 0; i < count; i++) {
		uint64_t first = ranges[i].start >> table->page_shift;
		uint64_t nr_pages = ranges[i].size >> table->page_shift;

		for (uint64_t frame = first; frame < first + nr_pages; frame++)
			table->state[frame] ^= STATE_HELD;
		table->nr_held = hold ? table->nr_held + nr_pages : table->nr_held - nr_pages;
	}
	table->peak_held = max_u64(table->peak_held, table->nr_held);
	return 0;
}

/* Hold, or release, each changed page that needs it. */
static int apply(struct pin_table *table, bool hold)
{
	struct guest_range ranges[PIN_BACKEND_MAX_RANGES];
	uint64_t page_size = BIT(table->page_shift);
	size_t count = 0;

	for (size_t i = 0; i < table->nr_changed; i++) {
		uint64_t frame = table->changed[i], gpa = frame << table->page_shift;
		bool held = table->state[frame] & STATE_HELD;

		if (held == hold || pin_table_is_used(table, frame) != hold)
			continue;
		if (count && ranges[count - 1].start + ranges[count - 1].size == gpa) {
			ranges[count - 1].size += page_size;
			continue;
		}
		if (count == ARRAY_SIZE(ranges)) {
			int ret = call_backend(table, hold, ranges, count);

			if (ret < 0)
				return ret;
			count = 0;
		}
		ranges[count++] = (struct guest_range){ gpa, page_size };
	}
	return count ? call_backend(table, hold, ranges, count) : 0;
}

static int compare_frames(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

int pin_table_commit(struct pin_table *table)
{
	int ret;

	/* A buffer's pages are often adjacent but descending. Sorted, they make few ranges. */
	qsort(table->changed, table->nr_changed, sizeof(*table->changed), compare_frames);
	apply(table, false);
	ret = apply(table, true);
	if (ret < 0)
		return ret;

	while (table->nr_changed)
		table->state[table->changed[--table->nr_changed]] &= ~STATE_CHANGED;
	return 0;
}
