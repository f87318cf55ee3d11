/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Guest RAM. The guest can change it at any moment, so copy what you need once and validate the
 * copy. Every access goes through the bounds check in guest_memory_at().
 */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include "base/error.h"

#define GUEST_MEMORY_MAX_REGIONS 2

struct guest_range {
	uint64_t start;
	uint64_t size;
};

struct guest_region {
	uint64_t gpa;
	uint64_t size;
	uint8_t *host;
};

struct guest_memory {
	struct guest_region regions[GUEST_MEMORY_MAX_REGIONS];
	size_t nr_regions;
	uint64_t size;
	void *mapping;
	size_t mapping_size;
};

/* Back @layout, which ascends and is aligned to host pages, with private anonymous memory. */
int guest_memory_create(struct guest_memory *memory, const struct guest_range *layout,
			size_t nr_ranges, struct error *err);
/* Harmless on a zeroed struct. */
void guest_memory_destroy(struct guest_memory *memory);

/* The address just past the highest byte of RAM. */
uint64_t guest_memory_end(const struct guest_memory *memory);

/* The host's address for @size bytes at @gpa, or NULL unless one region holds them all. */
void *guest_memory_at(const struct guest_memory *memory, uint64_t gpa, uint64_t size);

/* These return 0, or -EFAULT having copied nothing. */
must_check int guest_memory_read(const struct guest_memory *memory, uint64_t gpa, void *to,
				 size_t size);
must_check int guest_memory_write(const struct guest_memory *memory, uint64_t gpa, const void *from,
				  size_t size);

/* Whether RAM at @gpa still holds what was read into @copy. */
bool guest_memory_equals(const struct guest_memory *memory, uint64_t gpa, const void *copy,
			 size_t size);

#endif
