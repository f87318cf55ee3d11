// SPDX-License-Identifier: Apache-2.0
/*
 * The ring is created disabled and stays so: it can never do I/O, and only its table of buffers
 * is used. A slot of that table pins what it names until it is overwritten, all or nothing, so
 * pages that may be released apart get a slot each.
 */
#include "pin/backend_uring.h"

#include <liburing.h>

#include "base/memory_image.h"
#include "pin/huge.h"

/* The kernel's limits */
#define NR_SLOTS      16384
#define MAX_SLOT_SIZE GiB

struct pin_uring {
	struct io_uring ring;
	const struct guest_memory *memory;
	bool whole;
	unsigned int nr_slots;	      /* none from here on has ever been used */
	struct iovec slots[NR_SLOTS]; /* as the kernel has them; zeroes if free */
	uint64_t gpas[NR_SLOTS];
};

/* Hand @count slots to the kernel. On failure, those that it did not take are free again. */
static int update(struct pin_uring *uring, unsigned int first, unsigned int count)
{
	while (count) {
		int done = io_uring_register_buffers_update_tag(&uring->ring, first,
								&uring->slots[first], NULL, count);

		/* After a partial success, it takes another call to learn the error. */
		if (done <= 0) {
			memset(&uring->slots[first], 0, count * sizeof(*uring->slots));
			return done ?: -EIO;
		}
		first += (unsigned int)done;
		count -= (unsigned int)done;
	}
	return 0;
}

static int compare_gpa(const void *key, const void *member)
{
	const struct guest_range *range = member;
	uint64_t gpa = *(const uint64_t *)key;

	return gpa < range->start ? -1 : gpa - range->start >= range->size;
}

/* Emptying a slot cannot fail. Pages of @ranges that have no slot are passed over. */
static void release(void *opaque, const struct guest_range *ranges, size_t count)
{
	struct pin_uring *uring = opaque;
	unsigned int run = 0;

	for (unsigned int slot = 0; slot < uring->nr_slots; slot++) {
		if (uring->slots[slot].iov_len &&
		    bsearch(&uring->gpas[slot], ranges, count, sizeof(*ranges), compare_gpa)) {
			uring->slots[slot] = (struct iovec){ 0 };
			run++;
		} else {
			update(uring, slot - run, run);
			run = 0;
		}
	}
	update(uring, uring->nr_slots - run, run);
}

/* Put @ranges into the free slots, with one call for each run of those. */
static int fill_slots(struct pin_uring *uring, const struct guest_range *ranges, size_t count)
{
	uint64_t slot_size = uring->whole ? MAX_SLOT_SIZE : (uint64_t)getpagesize(), offset = 0;
	unsigned int slot = 0, run = 0;
	int ret = 0;

	for (; ret == 0 && count && slot < NR_SLOTS; slot++) {
		uint64_t gpa = ranges->start + offset;
		uint64_t size = min_u64(slot_size, ranges->size - offset);

		if (uring->slots[slot].iov_len) {
			ret = update(uring, slot - run, run);
			run = 0;
			continue;
		}
		uring->slots[slot] =
			(struct iovec){ guest_memory_at(uring->memory, gpa, size), size };
		uring->gpas[slot] = gpa;
		run++;
		offset += size;
		if (offset == ranges->size) {
			offset = 0;
			ranges++;
			count--;
		}
	}
	uring->nr_slots = (unsigned int)max_u64(uring->nr_slots, slot);
	ret = ret ?: update(uring, slot - run, run);
	return ret == 0 && count ? -ENOBUFS : ret;
}

static int hold(void *opaque, const struct guest_range *ranges, size_t count)
{
	struct pin_uring *uring = opaque;
	int ret;

	if (!uring->whole)
		pin_split_huge_pages(uring->memory, ranges, count);
	ret = fill_slots(uring, ranges, count);
	if (ret < 0)
		release(uring, ranges, count);
	return ret;
}

/* Before Linux 6.5, io_uring refuses a private mapping of a file. */
static int try_image(struct pin_uring *uring, struct error *err)
{
	const struct guest_region *region = &uring->memory->regions[0];
	/* A hole of the file may be anonymous memory. */
	uint64_t offset = sparse_next_data(&uring->memory->image->part, 0).start;
	const struct guest_range page = { region->gpa + (offset < region->size ? offset : 0),
					  (uint64_t)getpagesize() };
	int ret = fill_slots(uring, &page, 1);

	release(uring, &page, 1);
	return ret == -EOPNOTSUPP ?
		       error_code(err, ret, "io_uring cannot pin a snapshot's memory") :
		       0;
}

int pin_uring_create(struct pin_uring **result, const struct guest_memory *memory, bool whole,
		     struct error *err)
{
	struct pin_uring *uring = calloc(1, sizeof(*uring));
	int ret;

	if (!uring)
		return error_no_memory(err);
	ret = io_uring_queue_init(1, &uring->ring, IORING_SETUP_R_DISABLED);
	if (ret < 0) {
		free(uring);
		return error_code(err, ret, "cannot create an io_uring");
	}
	ret = io_uring_register_buffers_sparse(&uring->ring, NR_SLOTS);
	if (ret < 0) {
		pin_uring_destroy(uring);
		return error_code(err, ret, "cannot register buffers with io_uring");
	}
	uring->memory = memory;
	uring->whole = whole;
	ret = memory->image ? try_image(uring, err) : 0;
	if (ret < 0) {
		pin_uring_destroy(uring);
		return ret;
	}
	*result = uring;
	return 0;
}

void pin_uring_destroy(struct pin_uring *uring)
{
	if (uring)
		io_uring_queue_exit(&uring->ring);
	free(uring);
}

struct pin_backend pin_backend_uring(struct pin_uring *uring)
{
	return (struct pin_backend){
		.hold = hold, .release = release, .opaque = uring, .name = "io_uring"
	};
}
