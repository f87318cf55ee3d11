/* SPDX-License-Identifier: Apache-2.0 */
/* How long things have taken. One thread at a time adds to it, and any may read it. */
#ifndef DEVICES_LATENCY_H
#define DEVICES_LATENCY_H

#include <stdatomic.h>

#include "devices/named_count.h"

/* Starts zeroed. */
struct latency {
	_Atomic uint64_t min_ns, max_ns, sum_ns;
};

/* The smaller of two minima, where 0 stands for none yet. */
static inline uint64_t latency_least(uint64_t a, uint64_t b)
{
	return a && b ? min_u64(a, b) : a | b;
}

static inline void latency_merge(struct latency *total, const struct latency *part)
{
	total->min_ns = latency_least(total->min_ns, part->min_ns);
	total->max_ns = max_u64(total->max_ns, part->max_ns);
	total->sum_ns += part->sum_ns;
}

static inline void latency_add(struct latency *total, uint64_t ns)
{
	latency_merge(total, &(const struct latency){ ns, ns, ns });
}

/* Store the member that is called @name in *@value. False if there is no such member. */
static inline bool latency_read(const struct latency *latency, const char *name, uint64_t *value)
{
	const struct named_count counts[] = {
		{ "min_ns", latency->min_ns },
		{ "max_ns", latency->max_ns },
		{ "sum_ns", latency->sum_ns },
	};

	return named_count_find(counts, ARRAY_SIZE(counts), name, value);
}

#endif
