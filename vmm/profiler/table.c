// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define FIRST_SLOTS 64
#define MAX_ARENA   (UINT32_C(1) << 30)

struct table_entry {
	uint32_t offset, key_size, hash;
};

static uint64_t mix(uint64_t value)
{
	unsigned __int128 product = (unsigned __int128)value * UINT64_C(0x9e3779b97f4a7c15);

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
	uint64_t hash = mix(seed ^ size), word;
	const uint8_t *next = bytes;

	for (; size >= sizeof(word); size -= sizeof(word), next += sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		hash = mix(hash ^ word);
	}
	word = 0;
	memcpy(&word, next, size);
	return mix(hash ^ word);
}

static size_t padded(size_t size)
{
	return (size + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

void *table_value(const struct table *table, uint32_t index)
{
	return table->arena + table->entries[index].offset;
}

const void *table_key(const struct table *table, uint32_t index)
{
	return table->arena + table->entries[index].offset + padded(table->value_size);
}

int table_find(const struct table *table, const void *key, size_t size)
{
	uint32_t hash = (uint32_t)hash_bytes(key, size, table->seed), mask = table->nr_slots - 1;

	for (uint32_t slot = hash & mask; table->count && table->slots[slot];
	     slot = (slot + 1) & mask) {
		uint32_t index = table->slots[slot] - 1;
		const struct table_entry *entry = &table->entries[index];

		if (entry->hash == hash && entry->key_size == size &&
		    memcmp(table_key(table, index), key, size) == 0)
			return (int)index;
	}
	return -1;
}

static void take_slot(struct table *table, uint32_t index)
{
	uint32_t mask = table->nr_slots - 1, slot = table->entries[index].hash & mask;

	while (table->slots[slot])
		slot = (slot + 1) & mask;
	table->slots[slot] = index + 1;
}

static bool grow_slots(struct table *table)
{
	uint32_t nr_slots = table->nr_slots ? 2 * table->nr_slots : FIRST_SLOTS, *slots;
	struct table_entry *entries = reallocarray(table->entries, nr_slots / 2, sizeof(*entries));

	if (!entries)
		return false;
	table->entries = entries;
	slots = calloc(nr_slots, sizeof(*slots));
	if (!slots)
		return false;
	/* The guest chooses the keys, and must not be able to make them collide. */
	if (!table->nr_slots && getentropy(&table->seed, sizeof(table->seed)) < 0)
		table->seed = (uintptr_t)slots;
	free(table->slots);
	table->slots = slots;
	table->nr_slots = nr_slots;
	for (uint32_t i = 0; i < table->count; i++)
		take_slot(table, i);
	return true;
}

static bool grow_arena(struct table *table, size_t needed)
{
	uint8_t *arena = needed > MAX_ARENA ? NULL : realloc(table->arena, 2 * needed);

	if (!arena)
		return false;
	table->arena = arena;
	table->arena_size = 2 * needed;
	return true;
}

int table_add(struct table *table, const void *key, size_t size)
{
	size_t room = padded(table->value_size) + padded(size + 1), offset = table->arena_used;
	int index = table_find(table, key, size);

	if (index >= 0)
		return index;
	if ((table->count == table->nr_slots / 2 && !grow_slots(table)) ||
	    (offset + room > table->arena_size && !grow_arena(table, offset + room)))
		return -1;
	memset(table->arena + offset, 0, room);
	memcpy(table->arena + offset + padded(table->value_size), key, size);
	table->arena_used += room;
	table->entries[table->count] =
		(struct table_entry){ (uint32_t)offset, (uint32_t)size,
				      (uint32_t)hash_bytes(key, size, table->seed) };
	take_slot(table, table->count);
	return (int)table->count++;
}

size_t table_bytes(const struct table *table)
{
	return table->arena_used + table->count * sizeof(*table->entries) +
	       table->nr_slots * sizeof(*table->slots);
}

void table_clear(struct table *table)
{
	free(table->arena);
	free(table->entries);
	free(table->slots);
	*table = (struct table){ .value_size = table->value_size };
}
