// SPDX-License-Identifier: Apache-2.0
/*
 * The model keeps sets of pages, which it gets from the reference walkers. It has no counts of
 * references, no policy and no cache, so it cannot share a mistake with the pool.
 */
#include "pin.h"

/* An exit may touch each page of a window, and this many tables, that many times. */
#define WORK_TABLES 32
#define WORK_FACTOR 8

struct model model;
static struct pin_backend real_backend;

static uint64_t budget(void)
{
	return min_u64(model.limit, vm.config.memlock);
}

static void require_ranges(const struct guest_range *ranges, size_t count, bool pinned)
{
	uint64_t floor = 0;

	fuzz_require(count && count <= PIN_BACKEND_MAX_RANGES);
	for (size_t i = 0; i < count; i++) {
		uint64_t start = ranges[i].start, end = start + ranges[i].size;

		fuzz_require(floor <= start && start < end);
		fuzz_require((start | end) % BIT(vm.config.page_shift) == 0);
		for (floor = start; floor < end; floor += REFERENCE_PAGE)
			fuzz_require(ram_set_has(&kernel.pinned, ram_page(floor)) == pinned);
		model.cost += ranges[i].size / REFERENCE_PAGE;
	}
}

static int hold(void *opaque, const struct guest_range *ranges, size_t count)
{
	int ret;

	require_ranges(ranges, count, false);
	ret = real_backend.hold(real_backend.opaque, ranges, count);
	require_ranges(ranges, count, ret == 0);
	for (size_t i = 0; i < count; i++)
		model.work += ranges[i].size >> vm.config.page_shift;
	return ret;
}

static void release(void *opaque, const struct guest_range *ranges, size_t count)
{
	require_ranges(ranges, count, true);
	real_backend.release(real_backend.opaque, ranges, count);
	require_ranges(ranges, count, false);
	model.work++;
}

struct pin_backend model_backend(struct pin_backend backend)
{
	real_backend = backend;
	return (struct pin_backend){ .hold = hold, .release = release, .name = backend.name };
}

WRAPPER(struct pin_grant, pin_pool_enable, struct pin_pool *pool, unsigned int index,
	const struct pin_request *request)
{
	struct model_window *window = &model.windows[index];
	struct pin_grant grant = __real_pin_pool_enable(pool, index, request);

	if (grant.verdict != PIN_GRANTED)
		*window = (struct model_window){ 0 };
	window->granted = grant.verdict == PIN_GRANTED;
	window->fresh = grant.fresh;
	window->refused = grant.verdict == PIN_REFUSED;
	window->retry_by_ns = 0;
	return grant;
}

WRAPPER(int, guest_memory_read, const struct guest_memory *memory, uint64_t gpa, void *to,
	size_t size)
{
	model.work += size / sizeof(uint64_t);
	return __real_guest_memory_read(memory, gpa, to, size);
}

WRAPPER(bool, guest_memory_equals, const struct guest_memory *memory, uint64_t gpa,
	const void *copy, size_t size)
{
	model.work += size / sizeof(uint64_t);
	return __real_guest_memory_equals(memory, gpa, copy, size);
}

void model_begin_exit(void)
{
	model.work = 0;
	model.disturbed = false;
}

/* Whatever size the guest asks for, the work is in proportion to --pin-window. */
void model_end_exit(void)
{
	uint64_t most_work = WORK_FACTOR * (vm.config.policy.window / REFERENCE_PAGE + WORK_TABLES);

	fuzz_require(model.work <= most_work);
	model.cost += model.work;
}

bool model_must_grant(uint64_t pages)
{
	uint64_t enough = min_u64(RAM_SIZE, vm.config.nr_windows * pages << vm.config.page_shift);

	if (model.disturbed)
		return false;
	return vm.config.policy.mode != PIN_ON_DEMAND ||
	       (!vm.config.quota.grow && budget() >= enough);
}

static void need(struct model_window *window, uint64_t gpa)
{
	size_t count = BIT(vm.config.page_shift) / REFERENCE_PAGE;
	size_t first = ram_page(gpa) / count * count;

	if (ram_set_has(&window->needed, first))
		return;
	for (size_t page = first; page < first + count; page++) {
		fuzz_require(ram_set_has(&kernel.pinned, page));
		ram_set_add(&window->needed, page);
	}
}

/* Find what the hardware needs for the window's range, and see that all of that is pinned. */
static void find_needs(unsigned int index)
{
	struct model_window *window = &model.windows[index];
	struct guest_range range = window->range;
	uint64_t behind = range.start % REFERENCE_PAGE;

	for (uint64_t done = 0; done < behind + range.size; done += REFERENCE_PAGE) {
		struct translation translation = vm.guest->translate(
			index / vm.guest->windows_per_vcpu, range.start - behind + done);

		fuzz_require(translation.result == TRANSLATED);
		for (unsigned int i = vm.guest->unpinned_lookups; i < translation.nr_lookups; i++)
			need(window, translation.lookups[i].gpa);
		need(window, translation.gpa);
		model.cost += translation.nr_lookups;
	}
}

void model_grant(unsigned int index, struct guest_range range)
{
	struct model_window *window = &model.windows[index];

	fuzz_require(window->granted);
	model.last_grant = align_down(range.start, REFERENCE_PAGE);
	window->in_use = true;
	window->range = range;
	window->needed = (struct ram_set){ 0 };
	if (vm.config.policy.mode != PIN_ON_DEMAND)
		return;

	fuzz_require(range.size <= vm.config.policy.window + 64 * KiB);
	find_needs(index);
	if (window->fresh)
		window->owned = window->needed;
}

void model_check_grants(void)
{
	if (!vm.guest->has_same_mmu || vm.config.policy.mode != PIN_ON_DEMAND)
		return;
	for (unsigned int i = 0; i < vm.config.nr_windows; i++) {
		if (model.windows[i].in_use && vm.guest->has_same_mmu(i))
			find_needs(i);
	}
}

void model_stop(unsigned int window)
{
	model.windows[window].in_use = model.windows[window].granted = false;
}

void model_revoke(unsigned int window)
{
	model.windows[window] = (struct model_window){ 0 };
	vm.guest->revoke(window);
	model.work++;
}

void model_after_pin(void)
{
	fuzz_require(kernel.pinned_bytes <= budget());
	fuzz_require(!vm.config.quota.grow || kernel.pinned_bytes <= model.claim);
}

void model_before_unpin(size_t page)
{
	for (unsigned int i = 0; i < vm.config.nr_windows; i++) {
		const struct model_window *window = &model.windows[i];

		fuzz_require(!window->in_use || !ram_set_has(&window->needed, page));
	}
}

/* What is pinned is what the windows own: no less, and no more. */
void model_check(void)
{
	struct ram_set expected;
	struct pin_stats stats = pin_pool_stats(vm.pool);
	uint64_t enables = 0;

	memset(&expected, vm.config.policy.mode == PIN_ALL ? 0xff : 0, sizeof(expected));
	for (unsigned int i = 0; i < vm.config.nr_windows; i++) {
		for (size_t word = 0; word < ARRAY_SIZE(expected.words); word++)
			expected.words[word] |= model.windows[i].owned.words[word];
		enables += vm.guest->count_enables(i / vm.guest->windows_per_vcpu);
	}
	fuzz_require(stats.enables == enables && stats.warm_hits <= enables);
	fuzz_require(ram_set_equals(&expected, &kernel.pinned));
	fuzz_require(!kernel.logs_writes || ram_set_equals(&kernel.unlogged, &kernel.pinned));
	model_after_pin();
	fuzz_require(kernel.pinned_bytes + kernel.surplus_bytes <= budget());
	fuzz_require(!vm.config.quota.grow || model.claim == kernel.pinned_bytes);
	fuzz_require(stats.bytes == kernel.pinned_bytes && stats.bytes <= stats.peak_bytes);
}
