// SPDX-License-Identifier: Apache-2.0
/* The linker's --wrap puts this between each device and devices/virtio/queue.c. */
#include "guest_watch.h"

#include <sys/mman.h>

#define RAM_SIZE       (2 * GUEST_REGION_SIZE)
#define MAX_QUEUE_SIZE 1024
/* A queue's turn ends after twice its size, but a device may then put requests back and retry. */
#define MAX_TAKEN_PER_TURN (4 * MAX_QUEUE_SIZE)
#define ENOUGH_PIECES	   5000
#define ENOUGH_BYTES	   (4 * MiB)

static const uint64_t region_starts[] = { GUEST_LOW_RAM, GUEST_HIGH_RAM };
static struct guest_memory memory;

static struct watch {
	const struct guest_device *kind;
	uint8_t written[RAM_SIZE]; /* what RAM would hold if only the guest wrote to it */
	uint8_t granted[RAM_SIZE]; /* all ones where the device may write */
	uint64_t nr_pieces, nr_bytes, nr_answers;
	unsigned int nr_taken; /* in this turn */
} watch;

static struct queue_watch {
	unsigned int nr_answered, nr_held;
	struct iovec first_in[MAX_QUEUE_SIZE]; /* of the requests, in the order of their taking */
	/* By head: 0 if it was never taken, or else 1 more than the most room that it had */
	uint64_t room[MAX_QUEUE_SIZE];
} queues[WATCH_MAX_QUEUES];

/* Its place in the arrays above, or -1. This is the opinion that base/memory.c is held to. */
static int64_t find(const uint64_t starts[2], uint64_t start, uint64_t size)
{
	for (uint64_t i = 0; i < 2; i++) {
		if (start >= starts[i] &&
		    (unsigned __int128)start + size <= starts[i] + GUEST_REGION_SIZE)
			return (int64_t)(i * GUEST_REGION_SIZE + start - starts[i]);
	}
	return -1;
}

static int64_t find_host(const void *start, size_t size)
{
	const uint64_t starts[] = { (uintptr_t)memory.regions[0].host,
				    (uintptr_t)memory.regions[1].host };

	return find(starts, (uintptr_t)start, size);
}

static uint8_t *ram_at(uint64_t place)
{
	return memory.regions[place / GUEST_REGION_SIZE].host + place % GUEST_REGION_SIZE;
}

bool watch_is_ram(struct guest_range range)
{
	return find(region_starts, range.start, range.size) >= 0;
}

void watch_write(uint64_t gpa, const void *data, size_t size)
{
	int64_t place = find(region_starts, gpa, size);

	if (place < 0 || !size)
		return;
	memcpy(ram_at((uint64_t)place), data, size);
	memcpy(watch.written + place, data, size);
}

/* The regions are on the heap, so that the sanitizer guards both ends of each. */
static void create_memory(void)
{
	memory = (struct guest_memory){ .nr_regions = 2,
					.size = RAM_SIZE,
					.backing = MEMORY_MEMFD,
					.fd = memfd_create("guest", MFD_CLOEXEC) };
	for (size_t i = 0; i < 2; i++) {
		memory.regions[i] = (struct guest_region){ region_starts[i], GUEST_REGION_SIZE,
							   aligned_alloc(64, GUEST_REGION_SIZE),
							   i * GUEST_REGION_SIZE };
		fuzz_require(memory.regions[i].host);
	}
}

const struct guest_memory *watch_begin(const struct guest_device *kind)
{
	if (!memory.size)
		create_memory();
	for (size_t i = 0; i < 2; i++)
		memset(memory.regions[i].host, 0, GUEST_REGION_SIZE);
	memset(&watch, 0, sizeof(watch));
	watch.kind = kind;
	return &memory;
}

/* This is hot, and its branches would tell the fuzzer nothing. */
__attribute__((no_sanitize("address", "undefined", "coverage"))) static uint64_t
find_changes(const uint64_t *ram, const uint64_t *written, const uint64_t *granted)
{
	uint64_t changes = 0;

	for (size_t i = 0; i < GUEST_REGION_SIZE / sizeof(*ram); i++)
		changes |= (ram[i] ^ written[i]) & ~granted[i];
	return changes;
}

void watch_end(void)
{
	for (size_t place = 0; place < RAM_SIZE; place += GUEST_REGION_SIZE)
		fuzz_require(!find_changes((void *)ram_at(place), (void *)(watch.written + place),
					   (void *)(watch.granted + place)));
}

void watch_begin_turn(void)
{
	watch.nr_taken = 0;
}

uint64_t watch_count_answers(void)
{
	return watch.nr_answers;
}

bool watch_has_seen_enough(void)
{
	return watch.nr_pieces > ENOUGH_PIECES || watch.nr_bytes > ENOUGH_BYTES;
}

static void note_buffer(const void *start, size_t size, bool writable)
{
	int64_t place = find_host(start, size);
	bool is_in_guest_ram = place >= 0;

	fuzz_require(size && is_in_guest_ram);
	if (writable)
		memset(watch.granted + place, UINT8_MAX, size);
	watch.nr_pieces++;
	watch.nr_bytes += size;
}

static void note_buffers(const struct iov *iov, bool writable)
{
	size_t size = 0;

	for (size_t i = 0; i < iov->count; i++) {
		note_buffer(iov->pieces[i].iov_base, iov->pieces[i].iov_len, writable);
		size += iov->pieces[i].iov_len;
	}
	fuzz_require(size == iov->size);
}

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name
WRAP(virtq_start);
WRAP(virtq_reset);
WRAP(virtq_pop);
WRAP(virtq_unpop);
WRAP(virtq_push);

bool __wrap_virtq_start(struct virtq *queue)
{
	size_t size = queue->state.size;

	if (!__real_virtq_start(queue))
		return false;
	fuzz_require(size <= MAX_QUEUE_SIZE);
	note_buffer(queue->desc, 16 * size, false);
	note_buffer(queue->avail, 6 + 2 * size, false);
	note_buffer(queue->used, 6 + 8 * size, true);
	memset(queues[queue->index].room, 0, size * sizeof(queues->room[0]));
	return true;
}

void __wrap_virtq_reset(struct virtq *queue)
{
	queues[queue->index].nr_held = 0;
	__real_virtq_reset(queue);
}

bool __wrap_virtq_pop(struct virtq *queue, struct virtq_chain *chain)
{
	struct queue_watch *self = &queues[queue->index];

	if (watch_has_seen_enough() || !__real_virtq_pop(queue, chain))
		return false;
	fuzz_require(++watch.nr_taken <= MAX_TAKEN_PER_TURN);
	fuzz_require(chain->head < queue->state.size);
	fuzz_require(chain->out.count + chain->in.count <= VIRTQ_MAX_PIECES);
	note_buffers(&chain->out, false);
	note_buffers(&chain->in, true);
	self->first_in[(self->nr_answered + self->nr_held) % MAX_QUEUE_SIZE] =
		chain->in.count ? chain->in.pieces[0] : (struct iovec){ 0 };
	self->room[chain->head] = max_u64(self->room[chain->head], chain->in.size + 1);
	self->nr_held++;
	return true;
}

void __wrap_virtq_unpop(struct virtq *queue, uint16_t count)
{
	fuzz_require(count <= queues[queue->index].nr_held);
	queues[queue->index].nr_held -= count;
	__real_virtq_unpop(queue, count);
}

void __wrap_virtq_push(struct virtq *queue, uint16_t head, uint32_t written)
{
	struct queue_watch *self = &queues[queue->index];

	fuzz_require(self->nr_held && head < queue->state.size);
	fuzz_require(written < self->room[head]);
	self->nr_held--;
	watch.nr_answers++;
	if (watch.kind->answered)
		watch.kind->answered(queue->index,
				     self->first_in[self->nr_answered % MAX_QUEUE_SIZE], written);
	self->nr_answered++;
	__real_virtq_push(queue, head, written);
}
