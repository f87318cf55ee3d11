/* SPDX-License-Identifier: Apache-2.0 */
/* Guest RAM in a file: its regions one after another, with holes for the pages that are zero. */
#ifndef BASE_MEMORY_IMAGE_H
#define BASE_MEMORY_IMAGE_H

#include "base/memory.h"

struct memory_image {
	int fd;
	uint64_t offset; /* a multiple of any page size */
};

/*
 * Give fresh, anonymous @memory the contents of @image, at no cost until a page is touched. All who
 * do so share the pages that they have not written. @image must last as long as @memory.
 */
int memory_image_map(const struct memory_image *image, struct guest_memory *memory,
		     struct error *err);
/* Copy them into fresh @memory of any backing. */
int memory_image_read(const struct memory_image *image, const struct guest_memory *memory,
		      struct error *err);
/* The file has a hole there. Pages that have never been touched stay so. Returns 0 or -errno. */
int memory_image_write(const struct memory_image *image, const struct guest_memory *memory);
/* Add what it holds to memory->dirty, which takes all else to be zero. */
void memory_image_mark_written(const struct memory_image *image, const struct guest_memory *memory);

#endif
