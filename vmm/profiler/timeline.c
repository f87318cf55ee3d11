// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/timeline.h"

#include <string.h>
#include <sys/param.h>

#define FIRST_INTERVAL_NS 50000000

const char *track_name(enum track track)
{
	static const char *const names[NR_TRACKS] = { "user",	"kernel",   "idle",	   "pins",
						      "slides", "refusals", "pinned_bytes" };

	return names[track];
}

static void widen(struct timeline *timeline)
{
	for (enum track track = 0; track < NR_TRACKS; track++) {
		uint64_t *values = timeline->tracks[track];

		for (size_t i = 0; i < TIMELINE_INTERVALS / 2; i++) {
			uint64_t a = values[2 * i], b = values[2 * i + 1];

			values[i] = track == TRACK_PINNED_BYTES ? MAX(a, b) : a + b;
		}
		memset(values + TIMELINE_INTERVALS / 2, 0, sizeof(timeline->tracks[0]) / 2);
	}
	timeline->length = (timeline->length + 1) / 2;
	timeline->interval_ns *= 2;
}

void timeline_advance(struct timeline *timeline, uint64_t ns)
{
	timeline->interval_ns = timeline->interval_ns ?: FIRST_INTERVAL_NS;
	timeline->duration_ns = MAX(timeline->duration_ns, ns);
	while (ns / timeline->interval_ns >= TIMELINE_INTERVALS)
		widen(timeline);
	while (timeline->length <= ns / timeline->interval_ns)
		timeline->tracks[TRACK_PINNED_BYTES][timeline->length++] = timeline->pinned_bytes;
}

void timeline_count(struct timeline *timeline, enum track track)
{
	timeline->tracks[track][timeline->length - 1]++;
}

void timeline_set_pinned(struct timeline *timeline, uint64_t bytes)
{
	uint64_t *peak = &timeline->tracks[TRACK_PINNED_BYTES][timeline->length - 1];

	timeline->pinned_bytes = bytes;
	*peak = MAX(*peak, bytes);
}
