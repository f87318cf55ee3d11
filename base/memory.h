/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Guest RAM. The guest can change it at any moment, so copy what you need once and validate the
 * copy. Every access goes through the bounds check in guest_memory_at().
 */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include "base/error.h"

#define GUEST_MEMORY_MAX_REGIONS 3

struct guest_range {
	uint64_t start;
	uint64_t size;
};

enum memory_backing {
	MEMORY_ANONYMOUS,
	MEMORY_MEMFD, /* these two can be shared with another process */
	MEMORY_HUGETLB,
};

struct guest_region {
	uint64_t gpa;
	uint64_t size;
	uint8_t *host;
	uint64_t offset; /* in the memfd */
	/* Unless it is 0, the guest is given the region in parts of this size, which come and go.
	 */
	uint64_t slot_size;
};

struct guest_memory {
	struct guest_region regions[GUEST_MEMORY_MAX_REGIONS];
	size_t nr_regions;
	uint64_t size;
	enum memory_backing backing;
	int fd; /* the memfd, unless it is anonymous */
	/* What anonymous memory holds until it is written, or NULL */
	const struct memory_image *image;
	bool is_served; /* another process provides each page when it is first touched */
	void *mapping;
	size_t mapping_size;
	struct page_set *dirty; /* gets each page that is written, unless it is NULL */
};

/* Back @layout, which ascends and is aligned to 2 MiB, with memory. */
int guest_memory_create(struct guest_memory *memory, const struct guest_range *layout,
			size_t nr_ranges, enum memory_backing backing, struct error *err);
/* Zeros in the shape of @model, which take memory only for the small pages that are written. */
int guest_memory_create_shadow(struct guest_memory *memory, const struct guest_memory *model,
			       struct error *err);
/* Harmless on a zeroed struct. */
void guest_memory_destroy(struct guest_memory *memory);

/* log2 of the least that can be pinned. */
unsigned int guest_memory_page_shift(const struct guest_memory *memory);

/* The address just past the highest byte of RAM. */
uint64_t guest_memory_end(const struct guest_memory *memory);

/* The host's address for @size bytes at @gpa, or NULL unless one region holds them all. */
void *guest_memory_at(const struct guest_memory *memory, uint64_t gpa, uint64_t size);

/* The same, for bytes that the caller will write. To keep it, call this again at each write. */
void *guest_memory_writable(const struct guest_memory *memory, uint64_t gpa, uint64_t size);
/* The 2 MiB at @gpa, as yet untouched, will be little used: do not start them as a huge page. */
void guest_memory_expect_sparse(const struct guest_memory *memory, uint64_t gpa);
/* From now on, add the pages that this process writes to @dirty. */
void guest_memory_track(struct guest_memory *memory, struct page_set *dirty);

/* The reverse, for an address that it has returned. */
uint64_t guest_memory_gpa(const struct guest_memory *memory, const void *host);

/*
 * Give the host back the whole pages in @range, which then read as zero, or may read as
 * memory->image has them. Pins must allow it. A huge page is no longer reserved afterwards.
 */
void guest_memory_discard(const struct guest_memory *memory, struct guest_range range);

/* These return 0, or -EFAULT having copied nothing. */
must_check int guest_memory_read(const struct guest_memory *memory, uint64_t gpa, void *to,
				 size_t size);
must_check int guest_memory_write(const struct guest_memory *memory, uint64_t gpa, const void *from,
				  size_t size);

/* Whether RAM at @gpa still holds what was read into @copy. */
bool guest_memory_equals(const struct guest_memory *memory, uint64_t gpa, const void *copy,
			 size_t size);

#endif
