/* SPDX-License-Identifier: Apache-2.0 */
/* A set of guest pages, which many threads add to, and which is emptied in the time of its size. */
#ifndef BASE_PAGE_SET_H
#define BASE_PAGE_SET_H
#include <stdatomic.h>

#include "base/error.h"
#include "base/sparse.h"

#define PAGE_SET_PAGE_SIZE (4 * KiB)

struct page_set {
	_Atomic uint64_t *pages;   /* a bit for each page */
	_Atomic uint64_t *summary; /* a bit for each word of @pages that may not be 0 */
	size_t nr_summary;
};

/* For the addresses below @end. */
int page_set_create(struct page_set *set, uint64_t end, struct error *err);
/* Harmless on a zeroed struct. */
void page_set_destroy(struct page_set *set);

/* Add the pages that the @size bytes at @gpa touch. They are below the end. */
void page_set_add(struct page_set *set, uint64_t gpa, uint64_t size);
/* Add the pages of @other, which has the same end. */
void page_set_add_all(struct page_set *set, const struct page_set *other);
/* Take each page out and give it to @visit, in ascending order. */
void page_set_drain(struct page_set *set, void (*visit)(void *opaque, uint64_t gpa), void *opaque);
void page_set_clear(struct page_set *set);
/* The first unbroken run of its pages at or after @from, which is a page's. Empty if there is none.
 */
struct extent page_set_next_run(const struct page_set *set, uint64_t from);
/* Whether it has the page of @gpa, which may be beyond the end. */
bool page_set_has(const struct page_set *set, uint64_t gpa);

#define page_set_for_each_run(run, set)                                 \
	for (struct extent run = page_set_next_run(set, 0); (run).size; \
	     (run) = page_set_next_run(set, (run).start + (run).size))

#endif
