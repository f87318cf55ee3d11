/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Address translation as the manuals give it: one address at a time, and level by level. It
 * shares no code with pin/walk.c or the decoders in arch/, which it is there to judge.
 */
#ifndef TESTS_FUZZ_REFERENCE_H
#define TESTS_FUZZ_REFERENCE_H

#include "arch/arm64/mmu.h"
#include "arch/x86/mmu.h"

#define REFERENCE_PAGE	 (4 * KiB) /* addresses in one of these translate alike */
#define REFERENCE_LEVELS 5

struct translation {
	enum {
		TRANSLATED,
		TRANSLATION_FAULT,
		TRANSLATION_NOT_RAM, /* a table, or the address itself */
	} result;
	uint64_t gpa;
	int level; /* of the last lookup, in the manual's numbers */
	struct lookup {
		uint64_t gpa;	    /* of the descriptor */
		unsigned int shift; /* log2 of what it spans */
	} lookups[REFERENCE_LEVELS];
	unsigned int nr_lookups;
	bool big_endian;
};

struct translation reference_arm64(const struct guest_memory *memory, const struct arm64_mmu *mmu,
				   uint64_t va);
struct translation reference_x86(const struct x86_mmu *mmu, uint64_t va);

/* The host's address for the byte at @gpa, or NULL. */
static inline uint8_t *reference_ram(const struct guest_memory *memory, uint64_t gpa)
{
	for (size_t i = 0; i < memory->nr_regions; i++) {
		const struct guest_region *region = &memory->regions[i];

		if (region->gpa <= gpa && gpa < region->gpa + region->size)
			return region->host + (gpa - region->gpa);
	}
	return NULL;
}

/* Read the descriptor at @gpa and note that, or end @translation for want of RAM. */
static inline bool reference_lookup(struct translation *translation,
				    const struct guest_memory *memory, struct lookup lookup,
				    uint64_t *descriptor)
{
	const uint8_t *host = reference_ram(memory, lookup.gpa);

	if (!host) {
		translation->result = TRANSLATION_NOT_RAM;
		return false;
	}
	translation->lookups[translation->nr_lookups++] = lookup;
	*descriptor = load_le(host, sizeof(*descriptor));
	if (translation->big_endian)
		*descriptor = __builtin_bswap64(*descriptor);
	return true;
}

static inline struct translation reference_arrive(struct translation translation,
						  const struct guest_memory *memory, uint64_t gpa)
{
	translation.result = reference_ram(memory, gpa) ? TRANSLATED : TRANSLATION_NOT_RAM;
	translation.gpa = gpa;
	return translation;
}

/* The manuals' value<@high:@low> */
static inline uint64_t bits(uint64_t value, unsigned int high, unsigned int low)
{
	return value << (63 - high) >> (63 - high + low);
}

#endif
