// SPDX-License-Identifier: Apache-2.0
#include "base/page_set.h"

#define WORD_BITS 64

int page_set_create(struct page_set *set, uint64_t end, struct error *err)
{
	size_t nr_summary = end / (PAGE_SET_PAGE_SIZE * WORD_BITS * WORD_BITS) + 1;
	_Atomic uint64_t *words = calloc(nr_summary * (1 + WORD_BITS), sizeof(*words));

	if (!words)
		return error_no_memory(err);
	set->summary = words;
	set->pages = words + nr_summary;
	set->nr_summary = nr_summary;
	return 0;
}

void page_set_destroy(struct page_set *set)
{
	free(set->summary);
	*set = (struct page_set){ 0 };
}

void page_set_add(struct page_set *set, uint64_t gpa, uint64_t size)
{
	uint64_t page = gpa / PAGE_SET_PAGE_SIZE, last = (gpa + size - 1) / PAGE_SET_PAGE_SIZE;

	for (; size && page <= last; page = (page | (WORD_BITS - 1)) + 1) {
		uint64_t word = page / WORD_BITS;
		uint64_t top = min_u64(last - word * WORD_BITS, WORD_BITS - 1);

		set->pages[word] |= GENMASK(top, page % WORD_BITS);
		set->summary[word / WORD_BITS] |= BIT(word % WORD_BITS);
	}
}

static uint64_t take_bits(_Atomic uint64_t *word)
{
	return *word ? atomic_exchange(word, 0) : 0;
}

static unsigned int lowest_bit(uint64_t bits)
{
	return (unsigned int)__builtin_ctzll(bits);
}

void page_set_add_all(struct page_set *set, const struct page_set *other)
{
	for (size_t i = 0; i < other->nr_summary; i++) {
		for (uint64_t words = other->summary[i]; words; words &= words - 1) {
			uint64_t word = i * WORD_BITS + lowest_bit(words);

			set->pages[word] |= other->pages[word];
			set->summary[i] |= words;
		}
	}
}

void page_set_drain(struct page_set *set, void (*visit)(void *opaque, uint64_t gpa), void *opaque)
{
	for (size_t i = 0; i < set->nr_summary; i++) {
		for (uint64_t words = take_bits(&set->summary[i]); words; words &= words - 1) {
			uint64_t word = i * WORD_BITS + lowest_bit(words);

			for (uint64_t bits = take_bits(&set->pages[word]); bits; bits &= bits - 1)
				visit(opaque,
				      (word * WORD_BITS + lowest_bit(bits)) * PAGE_SET_PAGE_SIZE);
		}
	}
}

void page_set_clear(struct page_set *set)
{
	for (size_t i = 0; i < set->nr_summary; i++) {
		for (uint64_t words = take_bits(&set->summary[i]); words; words &= words - 1)
			set->pages[i * WORD_BITS + lowest_bit(words)] = 0;
	}
}

/* The first page from @page on that is in the set, if @is_in, or else that is not; or the end. */
static uint64_t find_page(const struct page_set *set, uint64_t page, bool is_in)
{
	const uint64_t per_summary = (uint64_t)WORD_BITS * WORD_BITS;
	const uint64_t end = set->nr_summary * per_summary;

	while (page < end) {
		uint64_t bits;

		if (is_in && !set->summary[page / per_summary]) {
			page = align_down(page, per_summary) + per_summary;
			continue;
		}
		bits = set->pages[page / WORD_BITS];
		bits = (is_in ? bits : ~bits) >> page % WORD_BITS;
		if (bits)
			return page + lowest_bit(bits);
		page = align_down(page, WORD_BITS) + WORD_BITS;
	}
	return end;
}

struct extent page_set_next_run(const struct page_set *set, uint64_t from)
{
	uint64_t first = find_page(set, from / PAGE_SET_PAGE_SIZE, true);

	return (struct extent){ first * PAGE_SET_PAGE_SIZE,
				(find_page(set, first, false) - first) * PAGE_SET_PAGE_SIZE };
}

bool page_set_has(const struct page_set *set, uint64_t gpa)
{
	uint64_t page = gpa / PAGE_SET_PAGE_SIZE, word = page / WORD_BITS;

	return word / WORD_BITS < set->nr_summary && (set->pages[word] & BIT(page % WORD_BITS));
}
