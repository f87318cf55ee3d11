/* SPDX-License-Identifier: Apache-2.0 */
/* What happened when, in a fixed number of intervals that widen as the run goes on. */
#ifndef VMM_PROFILER_TIMELINE_H
#define VMM_PROFILER_TIMELINE_H

#include "base/util.h"

#define TIMELINE_INTERVALS 256

/* The first three are those of enum vmm_sample_mode. */
enum track {
	TRACK_USER,
	TRACK_KERNEL,
	TRACK_IDLE,
	TRACK_PINS,
	TRACK_SLIDES,
	TRACK_REFUSALS,
	TRACK_PINNED_BYTES, /* the most at any time; the others are counts */
	NR_TRACKS
};

/* Starts zeroed. */
struct timeline {
	uint64_t duration_ns, interval_ns;
	uint64_t pinned_bytes;
	size_t length;
	uint64_t tracks[NR_TRACKS][TIMELINE_INTERVALS];
};

/* Such as "refusals". */
const char *track_name(enum track track);

/* Move on to @ns after the start, which is when the next two calls take place. */
void timeline_advance(struct timeline *timeline, uint64_t ns);
void timeline_count(struct timeline *timeline, enum track track);
void timeline_set_pinned(struct timeline *timeline, uint64_t bytes);

#endif
