/* SPDX-License-Identifier: Apache-2.0 */
/* Guest RAM in a file: its regions one after another, with holes for the pages that are zero. */
#ifndef BASE_MEMORY_IMAGE_H
#define BASE_MEMORY_IMAGE_H

#include "base/memory.h"
#include "base/page_set.h"

struct memory_image {
	struct file_part part;
	bool has_digest;
	uint64_t digest; /* as sparse_digest() gives it */
};

/*
 * Give fresh, anonymous @memory the contents of @image, at no cost until a page is touched. All who
 * do so share the pages that they have not written. Until @memory is destroyed or detached, @image
 * must last and its file must not change.
 */
int memory_image_map(const struct memory_image *image, struct guest_memory *memory,
		     struct error *err);
/* A descriptor that tells which pages have been touched, and is safe to keep in a sandbox; or -1.
 */
int memory_open_pagemap(void);
/*
 * Make mapped @memory independent of its file, and keep its contents. Nothing may write or pin it.
 * Without @pagemap, all of it is read.
 */
int memory_image_detach(struct guest_memory *memory, int pagemap, struct error *err);

/* Copy the contents into fresh @memory of any backing, and check them. */
int memory_image_read(const struct memory_image *image, const struct guest_memory *memory,
		      struct error *err);
/* Only check them. */
int memory_image_verify(const struct memory_image *image, struct error *err);

/* @to has no data yet. Pages that have never been touched stay so. Returns 0 or -errno. */
int memory_image_write(const struct file_part *to, const struct guest_memory *memory);

/* In these three, @pages has offsets in the image, and ends at memory->size. */

/* Add the pages that are not all zeroes. */
void memory_image_find_data(struct page_set *pages, const struct guest_memory *memory);
/* Add the pages that may have been written since @memory was created, mapped or handed over. */
void memory_image_find_touched(struct page_set *pages, const struct guest_memory *memory);
/* Write these pages, even those that are all zeroes. Returns 0 or -errno. */
int memory_image_write_pages(const struct file_part *to, const struct guest_memory *memory,
			     const struct page_set *pages);

/* Add what it holds to memory->dirty, which takes all else to be zero. */
void memory_image_mark_written(const struct memory_image *image, const struct guest_memory *memory);

#endif
