/* SPDX-License-Identifier: Apache-2.0 */
/* Readings of counters, under the names that vmm_get_counter() knows them by. */
#ifndef DEVICES_NAMED_COUNT_H
#define DEVICES_NAMED_COUNT_H

#include "base/util.h"

struct named_count {
	const char *name;
	uint64_t value;
};

/* Store the one that is called @name in *@value. False if there is none. */
static inline bool named_count_find(const struct named_count *counts, size_t nr_counts,
				    const char *name, uint64_t *value)
{
	for (size_t i = 0; i < nr_counts; i++) {
		if (strcmp(counts[i].name, name) == 0) {
			*value = counts[i].value;
			return true;
		}
	}
	return false;
}

#endif
