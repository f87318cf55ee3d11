// SPDX-License-Identifier: Apache-2.0
#include "walk_check.h"

#define MAX_BUFFER (512 * KiB)
#define MAX_EDITS  32

struct subject {
	const struct walker *walker;
	struct guest_range buffer;
	unsigned int host_shift;
	struct page_table table;
	struct footprint footprint;
};

/* The index of the first of the footprint's pages that holds @gpa, which is needed at @offset. */
static size_t find_page(const struct subject *subject, uint64_t gpa, uint64_t offset)
{
	const struct footprint *footprint = &subject->footprint;
	size_t i = 0;

	while (i < footprint->nr_pages && footprint->pages[i].frame != gpa >> subject->host_shift)
		i++;
	fuzz_require(i < footprint->nr_pages && footprint->pages[i].offset <= offset);
	return i;
}

static bool needs(const struct subject *subject, const struct translation *translation,
		  uint64_t frame)
{
	for (unsigned int i = subject->walker->skipped_lookups; i < translation->nr_lookups; i++) {
		if (translation->lookups[i].gpa >> subject->host_shift == frame)
			return true;
	}
	return translation->gpa >> subject->host_shift == frame;
}

static void check_end(const struct subject *subject, const struct translation *translation)
{
	const struct footprint *footprint = &subject->footprint;
	const struct walker *walker = subject->walker;

	if (translation->result == TRANSLATION_NOT_RAM) {
		fuzz_require(footprint->end == WALK_NOT_RAM);
		return;
	}
	fuzz_require(footprint->end == WALK_UNMAPPED);
	fuzz_require(footprint->end_shift ==
		     translation->lookups[translation->nr_lookups - 1].shift);
	fuzz_require(!walker->level ||
		     walker->level(&subject->table, footprint->end_shift) == translation->level);
}

/* The footprint has each page that the reference needs, no other, and ends where that does. */
static void check_footprint(const struct subject *subject)
{
	const struct footprint *footprint = &subject->footprint;
	uint64_t offset = 0, va = subject->buffer.start;
	size_t next = 0;

	while (offset < subject->buffer.size) {
		struct translation translation = subject->walker->reference(va);

		if (offset && !(va % BIT(subject->table.va_bits))) {
			fuzz_require(footprint->end == WALK_UNMAPPED);
			fuzz_require(footprint->end_shift == subject->table.va_bits);
			break;
		}
		if (translation.result != TRANSLATED) {
			check_end(subject, &translation);
			break;
		}
		for (unsigned int i = subject->walker->skipped_lookups; i < translation.nr_lookups;
		     i++)
			find_page(subject, translation.lookups[i].gpa, offset);
		find_page(subject, translation.gpa, offset);
		for (; next < footprint->nr_pages && footprint->pages[next].offset == offset;
		     next++)
			fuzz_require(needs(subject, &translation, footprint->pages[next].frame));

		offset = min_u64(offset + REFERENCE_PAGE - va % REFERENCE_PAGE,
				 subject->buffer.size);
		va = subject->buffer.start + offset;
	}
	fuzz_require(footprint->size == offset && next == footprint->nr_pages);
	fuzz_require((footprint->end == WALK_COMPLETE) == (offset == subject->buffer.size));
	fuzz_require(footprint->nr_descriptors <=
		     subject->buffer.size / REFERENCE_PAGE + 4 * REFERENCE_LEVELS);
}

static void check_one_address(const struct walker *walker, uint64_t va)
{
	struct translation translation = walker->reference(va);
	struct page_table table;
	uint64_t gpa = 0;
	bool found = walker->describe(va, &table) &&
		     page_table_translate(&table, walker->memory, va, &gpa);

	fuzz_require(found == (translation.result == TRANSLATED));
	fuzz_require(!found || gpa == translation.gpa);
}

void walk_check(struct fuzz_input *input, const struct walker *walker, uint64_t va)
{
	static const unsigned int host_shifts[] = { 12, 14, 16, 21 };
	struct subject subject = { .walker = walker, .buffer.start = va };
	bool walked = false;

	subject.host_shift = fuzz_pick(input, host_shifts);
	subject.buffer.size = min_u64(fuzz_below(input, MAX_BUFFER), -va ?: UINT64_MAX);

	for (int i = 0; i < MAX_EDITS && input->size; i++) {
		uint64_t near =
			va + fuzz_below(input, MAX_BUFFER / REFERENCE_PAGE) * REFERENCE_PAGE;
		struct translation translation = walker->reference(near);
		struct page_table table;

		tables_edit(input, &translation);
		check_one_address(walker, near);
		if (!walker->describe(va, &table)) {
			translation = walker->reference(va);
			fuzz_require(translation.result != TRANSLATED);
			fuzz_require(translation.nr_lookups <= walker->skipped_lookups);
			continue;
		}
		/* A footprint that claims to be current is judged as if it were new. */
		if (!walked || !page_table_equals(&table, &subject.table) ||
		    !footprint_is_current(&subject.footprint, walker->memory)) {
			subject.table = table;
			fuzz_require(footprint_walk(&subject.footprint, walker->memory, &table,
						    subject.buffer, subject.host_shift) == 0);
			fuzz_require(footprint_is_current(&subject.footprint, walker->memory));
			walked = true;
		}
		check_footprint(&subject);
	}
	footprint_free(&subject.footprint);
}
