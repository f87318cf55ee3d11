// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/events/ring.h"

#include <sys/mman.h>

/* A writable mapping tells Linux to keep what has not been read. */
static void *map(int fd, size_t size, size_t offset)
{
	void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);

	return address == MAP_FAILED ? NULL : address;
}

int perf_ring_map(struct perf_ring *ring, int fd, size_t data_size, size_t aux_size)
{
	size_t page = (size_t)getpagesize();

	ring->mapped = page + max_u64(data_size, page);
	ring->control = map(fd, ring->mapped, 0);
	if (!ring->control)
		return last_errno();
	if (!aux_size)
		return 0;
	ring->control->aux_offset = ring->mapped;
	ring->control->aux_size = ring->aux_size = max_u64(aux_size, 2 * page);
	ring->aux = map(fd, ring->aux_size, ring->mapped);
	return ring->aux ? 0 : last_errno();
}

void perf_ring_unmap(struct perf_ring *ring)
{
	if (ring->aux)
		munmap(ring->aux, ring->aux_size);
	if (ring->control)
		munmap(ring->control, ring->mapped);
	*ring = (struct perf_ring){ 0 };
}

/* Records are aligned to words, so no word lies across the ring's end. */
static uint64_t word_at(const struct perf_event_mmap_page *control, size_t index)
{
	const uint8_t *data = (const uint8_t *)control + control->data_offset;

	return load_le(data + (control->data_tail + index * sizeof(uint64_t)) % control->data_size,
		       sizeof(uint64_t));
}

bool perf_ring_peek(const struct perf_ring *ring, struct perf_record *record)
{
	const struct perf_event_mmap_page *control = ring->control;

	if (__atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE) == control->data_tail)
		return false;
	store_le(&record->header, sizeof(record->header), word_at(control, 0));
	for (size_t i = 1; i <= ARRAY_SIZE(record->words); i++)
		record->words[i - 1] =
			i * sizeof(uint64_t) < record->header.size ? word_at(control, i) : 0;
	return true;
}

void perf_ring_drop(struct perf_ring *ring, const struct perf_record *record)
{
	__atomic_store_n(&ring->control->data_tail, ring->control->data_tail + record->header.size,
			 __ATOMIC_RELEASE);
}

void perf_ring_read_aux(struct perf_ring *ring, uint64_t end, perf_aux_reader *reader, void *opaque)
{
	struct perf_event_mmap_page *control = ring->control;

	end = min_u64(end, __atomic_load_n(&control->aux_head, __ATOMIC_ACQUIRE));
	while (control->aux_tail < end) {
		size_t offset = control->aux_tail % ring->aux_size;
		size_t size = min_u64(end - control->aux_tail, ring->aux_size - offset);

		reader(opaque, ring->aux + offset, size);
		__atomic_store_n(&control->aux_tail, control->aux_tail + size, __ATOMIC_RELEASE);
	}
}
