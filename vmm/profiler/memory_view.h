/* SPDX-License-Identifier: Apache-2.0 */
/* What the loads and stores of a profile say: which cost the most, and which lines are fought over.
 */
#ifndef VMM_PROFILER_MEMORY_VIEW_H
#define VMM_PROFILER_MEMORY_VIEW_H

#include "vmm/profiler/counted.h"

#define CACHE_LINE_SIZE 64
#define VIEW_MAX_ROWS	25

/* Latencies are sums, in cycles. */
struct load_totals {
	uint64_t latency, loads;
};

/* One instruction, in the processes of one name */
struct load_site {
	struct load_totals totals;
	uint64_t loads_from[NR_SOURCES];
	uint32_t process, location;
	uint64_t lowest, highest;      /* of the addresses that it read; 0 if none was kept */
	uint32_t object;	       /* a string: what more than half of those were in */
	uint64_t lead;		       /* of @object over the others, while they are counted */
	uint64_t addressed, in_object; /* loads */
};

/* The accesses that start at one byte of a line */
struct line_offset {
	uint64_t loads, stores;
	uint32_t object, into_object;
	uint32_t location; /* of most of them */
	uint64_t lead;
	uint32_t tid, vcpu; /* of the first */
	bool is_shared;	    /* another thread used it too */
};

struct contended_line {
	uint64_t address, latency, loads, stores, from_peers;
	uint32_t process, nr_vcpus;
	bool is_shared; /* some offset that matters is; otherwise the sharing is false */
	struct line_offset offsets[CACHE_LINE_SIZE];
};

struct memory_view {
	struct load_totals all, from[NR_SOURCES];
	/* Both start with the one that has cost the most latency. */
	struct load_site sites[VIEW_MAX_ROWS];
	struct contended_line lines[VIEW_MAX_ROWS];
	size_t nr_sites, nr_lines;
};

/* The caller frees it. NULL if there is no memory. */
struct memory_view *memory_view_create(const struct profile *profile);

/* Such as "DRAM" */
const char *source_name(enum access_source source);

#endif
