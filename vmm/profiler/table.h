/* SPDX-License-Identifier: Apache-2.0 */
/* A hash table that numbers its keys from 0, in the order in which they came. Nothing leaves it. */
#ifndef VMM_PROFILER_TABLE_H
#define VMM_PROFILER_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table {
	size_t value_size;
	uint8_t *arena; /* each value, followed by its key */
	size_t arena_used, arena_size;
	struct table_entry *entries;
	uint32_t *slots; /* an entry's number plus 1; at most half are in use */
	uint32_t count, nr_slots;
	uint64_t seed;
};

#define TABLE_OF(type) ((struct table){ .value_size = sizeof(type) })

/* The number of @key, or -1 if it is not there. */
int table_find(const struct table *table, const void *key, size_t size);
/* The same, but a new key is added with a zeroed value. -1 means that there is no memory. */
int table_add(struct table *table, const void *key, size_t size);

/* Both are aligned for any integer, and move when a key is added. A NUL follows each key. */
const void *table_key(const struct table *table, uint32_t index);
void *table_value(const struct table *table, uint32_t index);

/* The memory that is in use */
size_t table_bytes(const struct table *table);
/* Leaves it empty, and ready for the same type. */
void table_clear(struct table *table);

/* The same in every process, for the same @seed. It is not cryptographic. */
uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);

#endif
