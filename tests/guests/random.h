/* SPDX-License-Identifier: Apache-2.0 */
/* Seeded choices for test programs, with no need of a C library. The generator is SplitMix64. */
#ifndef TESTS_GUESTS_RANDOM_H
#define TESTS_GUESTS_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

struct random {
	uint64_t state;
};

static inline uint64_t random_next(struct random *random)
{
	uint64_t value = random->state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

/* A stream of its own, of which any amount can be used with no effect on @parent. */
static inline struct random random_split(struct random *parent)
{
	return (struct random){ random_next(parent) };
}

static inline uint64_t random_below(struct random *random, uint64_t bound)
{
	return random_next(random) % bound;
}

static inline bool one_in(struct random *random, uint64_t odds)
{
	return random_below(random, odds) == 0;
}

#define random_of(random, array) ((array)[random_below(random, sizeof(array) / sizeof((array)[0]))])

/* Any value, but most often one at an edge: a single bit, a run of bits, or close to 0. */
static inline uint64_t random_edge(struct random *random)
{
	uint64_t bit = UINT64_C(1) << random_below(random, 64);
	uint64_t small = random_below(random, 16) - 8;
	const uint64_t values[] = { bit, bit - 1, -bit, small, random_next(random) };

	return random_of(random, values);
}

#endif
