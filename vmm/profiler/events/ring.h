/* SPDX-License-Identifier: Apache-2.0 */
/* The reading end of a perf event's ring of records, and of its AUX area. */
#ifndef VMM_PROFILER_EVENTS_RING_H
#define VMM_PROFILER_EVENTS_RING_H

#include "base/perf_event.h"

struct perf_ring {
	struct perf_event_mmap_page *control;
	size_t mapped;
	uint8_t *aux;
	size_t aux_size;
};

/* The beginning of a record. What the record lacks is 0. */
struct perf_record {
	struct perf_event_header header;
	uint64_t words[4];
};

/* The sizes are powers of two, and are raised to what Linux needs. Returns 0 or -errno. */
int perf_ring_map(struct perf_ring *ring, int fd, size_t data_size, size_t aux_size);
/* Harmless on a zeroed struct. */
void perf_ring_unmap(struct perf_ring *ring);

/* Copy the oldest record, or return false. It stays the oldest until it is dropped. */
bool perf_ring_peek(const struct perf_ring *ring, struct perf_record *record);
void perf_ring_drop(struct perf_ring *ring, const struct perf_record *record);

typedef void perf_aux_reader(void *opaque, const uint8_t *bytes, size_t size);
/* Hand over the unread AUX bytes that lie before the position @end, and free their room. */
void perf_ring_read_aux(struct perf_ring *ring, uint64_t end, perf_aux_reader *reader,
			void *opaque);

#endif
