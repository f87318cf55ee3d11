// SPDX-License-Identifier: Apache-2.0
#include <stdio.h>
#include <sys/mman.h>

#include "pin/huge.h"
#include "rig.h"

#define RECORD 64
#define SPAN   (4 * MiB)  /* each window has a buffer of this size */
#define TABLES (4 * PAGE) /* above an aligned 2 MiB */

static uint64_t buffer_of(unsigned int window)
{
	return RIG_VA + window * SPAN;
}

static struct rig *start(void **state, uint64_t limit)
{
	struct rig *rig = *state;

	rig_map(rig, RIG_VA, RIG_DATA, RIG_WINDOWS * SPAN, 12);
	rig->config.policy.limit = limit;
	rig_start(rig);
	return rig;
}

/* Returns the bytes granted, having checked that they are held. */
static uint64_t enable_at(struct rig *rig, unsigned int window, uint64_t offset, uint64_t now_ns)
{
	struct pin_request request = {
		.buffer = { buffer_of(window) + offset, SPAN - offset },
		.min_size = RECORD,
		.now_ns = now_ns,
	};
	struct pin_grant grant;

	assert_true(arm64_page_table(&rig->mmu, request.buffer.start, &request.table));
	rig->active[window] = true;
	grant = pin_pool_enable(rig->pool, window, &request);
	rig->active[window] = grant.verdict == PIN_GRANTED;
	if (grant.verdict != PIN_GRANTED)
		return 0;
	assert_in_range(grant.size, RECORD, request.buffer.size);
	if (rig->config.policy.mode != PIN_OFF)
		rig_assert_held(rig, (struct guest_range){ request.buffer.start, grant.size });
	return grant.size;
}

static uint64_t enable(struct rig *rig, unsigned int window)
{
	return enable_at(rig, window, 0, 0);
}

static void a_window_keeps_its_end_until_that_is_reached(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);

	assert_int_equal(rig->held_bytes, 0);
	for (uint64_t offset = 0; offset < 2 * MiB; offset += 100 * RECORD)
		assert_int_equal(enable_at(rig, 0, offset, 0), 2 * MiB - offset);
	assert_int_equal(rig->held_bytes, 2 * MiB + TABLES);
	assert_int_equal(pin_pool_stats(rig->pool).calls, 1);

	assert_int_equal(enable_at(rig, 0, 2 * MiB - 8, 0), 2 * MiB - PAGE + 8);
	assert_int_equal(pin_pool_stats(rig->pool).peak_bytes, 2 * MiB + TABLES + PAGE);
}

static void other_pages_at_the_same_address(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);

	enable(rig, 0);
	rig_map(rig, RIG_VA + MiB, RIG_DATA + 40 * MiB, PAGE, 12);
	assert_int_equal(enable(rig, 0), 2 * MiB);
	assert_int_equal(pin_pool_stats(rig->pool).remaps, 1);
	assert_int_equal(rig->held_bytes, 2 * MiB + TABLES);
	assert_int_equal(rig->last_nr_ranges, 1);
}

static void descending_pages_make_one_range(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);

	for (uint64_t offset = 0; offset < 2 * MiB; offset += PAGE)
		rig_map(rig, RIG_VA + offset, RIG_DATA + 2 * MiB - PAGE - offset, PAGE, 12);
	enable(rig, 0);
	assert_int_equal(rig->last_nr_ranges, 2); /* the tables are the other */
}

static void scattered_pages_take_several_calls(void **state)
{
	struct rig *rig = *state;

	rig->config.policy.window = SPAN;
	start(state, PIN_UNLIMITED);
	for (uint64_t offset = 0; offset < SPAN; offset += PAGE)
		rig_map(rig, RIG_VA + offset, RIG_DATA + 2 * offset, PAGE, 12);
	assert_int_equal(enable(rig, 0), SPAN);
	assert_int_equal(pin_pool_stats(rig->pool).calls, 2);
}

static void a_shared_page_counts_once(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);

	rig_map(rig, buffer_of(1), RIG_DATA, 2 * MiB, 12);
	enable(rig, 0);
	enable(rig, 1);
	assert_int_equal(pin_pool_stats(rig->pool).bytes, 2 * MiB + TABLES + PAGE);
}

static void large_host_pages_are_charged_whole(void **state)
{
	struct rig *rig = *state;

	rig->config.page_shift = 16;
	start(state, 4 * MiB);
	for (uint64_t offset = 0; offset < 2 * MiB; offset += PAGE)
		rig_map(rig, RIG_VA + offset, RIG_DATA + 16 * offset, PAGE, 12);
	assert_int_equal(enable(rig, 0), 63 * PAGE);
	assert_int_equal(rig->held_bytes, 4 * MiB);
}

static void idle_windows_go_first_oldest_first(void **state)
{
	struct rig *rig = start(state, 7 * MiB);

	enable_at(rig, 0, 0, 30);
	enable_at(rig, 1, 0, 10);
	enable_at(rig, 2, 0, 20);
	rig->active[0] = rig->active[2] = false;
	assert_int_equal(enable_at(rig, 3, 0, 40), 2 * MiB);
	assert_memory_equal(rig->revokes, ((unsigned int[]){ 0, 0, 1, 0 }), 4 * sizeof(int));
}

static void active_windows_share_fairly(void **state)
{
	struct rig *rig = start(state, MiB);
	unsigned int seen[4] = { 1, 1, 1, 1 }, rounds = 0;
	uint64_t sizes[4] = { 0 };

	/* Each asks once, and again whenever it has been revoked. That must come to rest. */
	for (bool busy = true; busy; rounds++) {
		busy = false;
		for (unsigned int i = 0; i < 4; i++) {
			if (rounds == 0 || seen[i] != rig->revokes[i]) {
				seen[i] = rig->revokes[i];
				sizes[i] = enable(rig, i);
				busy = true;
			}
		}
		assert_true(rounds < 5);
	}
	for (unsigned int i = 0; i < 4; i++)
		assert_in_range(sizes[i], MiB / 4 - TABLES, MiB / 3);
}

static void a_latecomer_is_refused_and_the_others_stay(void **state)
{
	struct rig *rig = start(state, 128 * KiB);

	assert_int_equal(enable(rig, 0), 128 * KiB - TABLES);
	assert_int_equal(enable(rig, 1), 0);
	assert_int_equal(rig->revokes[0], 0);
	assert_int_equal(rig->held_bytes, 128 * KiB);
}

static void refusals_are_logged_rarely(void **state)
{
	struct rig *rig = start(state, PIN_MIN_WINDOW + TABLES - 1);

	for (uint64_t second = 0; second < 600; second++)
		assert_int_equal(enable_at(rig, 0, 0, second * NS_PER_SEC), 0);
	assert_int_equal(rig->nr_messages, 1);
	assert_contains(rig->message, "raise --pin-limit from 81919 to 16896K");
	assert_int_equal(pin_pool_stats(rig->pool).peak_bytes, 0);
	enable_at(rig, 0, 0, 600 * NS_PER_SEC);
	assert_int_equal(rig->nr_messages, 2);
}

static void the_least_budget_is_enough(void **state)
{
	assert_int_equal(enable(start(state, PIN_MIN_WINDOW + TABLES), 0), PIN_MIN_WINDOW);
}

static void a_host_that_grants_less_gets_a_smaller_window(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);

	rig->host_limit = 300 * KiB;
	assert_int_equal(enable(rig, 0), 256 * KiB);
	assert_int_equal(enable(rig, 1), 0);
	assert_int_equal(rig->held_bytes, 256 * KiB + TABLES);
}

static void idle_pins_go_after_the_idle_time_and_no_sooner(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);
	uint64_t now = 0, disabled;

	assert_int_equal(rig->timer_ns, 0);
	enable(rig, 0);
	while (now < 10 * NS_PER_SEC)
		pin_pool_sweep(rig->pool, now += rig->timer_ns);
	assert_true(rig->held_bytes > 0);

	disabled = now + rig->timer_ns - 1;
	rig->active[0] = false;
	while (rig->timer_ns)
		pin_pool_sweep(rig->pool, now += rig->timer_ns);
	assert_int_equal(rig->held_bytes, 0);
	assert_in_range(now - disabled, 2 * NS_PER_SEC, 2500 * NS_PER_MS);
}

static struct rig *start_with_a_kept_grant(void **state)
{
	struct rig *rig = *state;

	rig_keep_grants(rig);
	start(state, PIN_UNLIMITED);
	rig->enables[0]++;
	enable(rig, 0);
	rig->active[0] = false;
	return rig;
}

static void enables_without_a_request_count_and_keep_the_window(void **state)
{
	struct rig *rig = start_with_a_kept_grant(state);
	uint64_t now = 0, last_used;

	for (int sweep = 0; sweep < 100; sweep++) {
		rig->enables[0] += 3;
		pin_pool_sweep(rig->pool, now += rig->timer_ns);
	}
	assert_int_equal(rig->revokes[0], 0);
	assert_int_equal(pin_pool_stats(rig->pool).enables, 301);
	assert_int_equal(pin_pool_stats(rig->pool).warm_hits, 300);

	for (last_used = now; rig->timer_ns;)
		pin_pool_sweep(rig->pool, now += rig->timer_ns);
	assert_int_equal(now - last_used, 2 * NS_PER_SEC);
	assert_int_equal(rig->revokes[0], 1);
}

static void the_sweep_revokes_a_grant_whose_tables_have_changed(void **state)
{
	struct rig *rig = *state;

	rig->config.policy.idle_ns = 600 * NS_PER_SEC;
	start_with_a_kept_grant(state);
	assert_in_range(rig->timer_ns, 1, 250 * NS_PER_MS);
	pin_pool_sweep(rig->pool, rig->timer_ns);
	assert_int_equal(rig->revokes[0], 0);

	rig_map(rig, RIG_VA + MiB, RIG_DATA + 40 * MiB, PAGE, 12);
	pin_pool_sweep(rig->pool, 2 * rig->timer_ns);
	assert_int_equal(rig->revokes[0], 1);
	assert_int_equal(rig->held_bytes, 0);
	assert_int_equal(pin_pool_stats(rig->pool).remaps, 1);
}

static bool is_huge(const struct rig *rig, uint64_t gpa)
{
	uintptr_t host = (uintptr_t)guest_memory_at(&rig->memory, gpa, 1);
	FILE *file = fopen("/proc/self/smaps", "r");
	bool inside = false, huge = false;
	char line[512];

	require(file);
	while (fgets(line, sizeof(line), file)) {
		char *rest;
		uintptr_t first = strtoul(line, &rest, 16);

		if (*rest == '-')
			inside = first == host;
		else if (inside && strncmp(line, "AnonHugePages:", strlen("AnonHugePages:")) == 0)
			huge = strtoul(line + strlen("AnonHugePages:"), NULL, 10);
	}
	fclose(file);
	return huge;
}

/* Fill the block at @gpa, and make it a mapping of its own, so that smaps tells of it alone. */
static void fill_block(struct rig *rig, uint64_t gpa)
{
	void *host = guest_memory_at(&rig->memory, gpa, 2 * MiB);

	require(madvise(host, 2 * MiB, MADV_DODUMP) == 0);
	memset(host, 1, 2 * MiB);
	if (!pin_host_has_huge_pages(&rig->memory) || !is_huge(rig, gpa)) {
		print_message("the host gives no transparent huge page of 2 MiB\n");
		skip();
	}
}

static void huge_pages_come_back_unless_that_costs_memory(void **state)
{
	const struct guest_range pages[] = { { RIG_DATA, PAGE }, { RIG_DATA + 4 * MiB, PAGE } };
	struct rig *rig = *state;
	uint64_t now = 0;

	rig->config.has_huge_pages = true;
	start(state, PIN_UNLIMITED);
	for (unsigned int i = 0; i < ARRAY_SIZE(pages); i++) {
		fill_block(rig, pages[i].start);
		pin_split_huge_pages(&rig->memory, &pages[i], 1);
		enable(rig, i);
	}
	rig->active[0] = false;
	while (now < 10 * NS_PER_SEC)
		pin_pool_sweep(rig->pool, now += rig->timer_ns);
	assert_false(is_huge(rig, pages[0].start)); /* the other vCPU still profiles */

	rig->active[1] = false;
	guest_memory_discard(&rig->memory, pages[1]);
	while (rig->timer_ns)
		pin_pool_sweep(rig->pool, now += rig->timer_ns);
	assert_true(is_huge(rig, pages[0].start));
	assert_false(is_huge(rig, pages[1].start));
}

static void pin_all_holds_everything(void **state)
{
	struct rig *rig = *state;
	struct error err;

	rig->config.policy.mode = PIN_ALL;
	rig->config.memlock = 8 * MiB;
	assert_int_equal(pin_pool_create(&rig->pool, &rig->config, &err), -ENOMEM);
	assert_contains(err.text, "sudo prlimit --pid $$ --memlock=67108864");
	rig->config.memlock_max = RIG_SIZE;
	assert_int_equal(pin_pool_create(&rig->pool, &rig->config, &err), -ENOMEM);
	assert_contains(err.text, "ulimit -l 65536");
	rig->config.memlock = RIG_SIZE;
	assert_int_equal(enable(start(state, PIN_UNLIMITED), 0), SPAN);
	assert_int_equal(rig->held_bytes, RIG_SIZE);
}

static void pin_off_holds_nothing(void **state)
{
	struct rig *rig = *state;

	rig->config.policy.mode = PIN_OFF;
	assert_int_equal(enable(start(state, 0), 0), SPAN);
	assert_int_equal(rig->held_bytes, 0);
}

static void a_pinned_page_is_never_discarded(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);
	const struct guest_range all = { RIG_DATA - MiB, 4 * MiB };
	uint8_t *bytes = guest_memory_at(&rig->memory, all.start, all.size);

	memset(bytes, 1, all.size);
	enable(rig, 0);
	pin_pool_discard(rig->pool, all);
	for (uint64_t offset = 0; offset < all.size; offset += PAGE)
		assert_int_equal(bytes[offset], offset >= MiB && offset < 3 * MiB);
	guest_memory_discard(&rig->memory, all);
	assert_int_equal(bytes[MiB], 0);
}

/* Whatever happens, a grant stays held until its owner disables it or is revoked. */
static void random_sequences_keep_every_grant(void **state)
{
	struct rig *rig = *state;
	struct guest_range grants[RIG_WINDOWS] = { 0 };
	unsigned int revokes[RIG_WINDOWS] = { 0 };
	uint64_t seed = 3, now = 0;
	struct pin_stats stats;

	rig->config.policy.window = 256 * KiB;
	start(state, 400 * KiB);
	for (int step = 0; step < 20000; step++) {
		unsigned int window = (unsigned int)random_below(&seed, RIG_WINDOWS);
		uint64_t offset = random_below(&seed, 4) ? 0 : random_below(&seed, SPAN - RECORD);

		grants[window].size = 0;
		rig->active[window] = false;
		switch (random_below(&seed, 8)) {
		case 0:
			rig_map(rig, buffer_of(window) + align_down(offset, PAGE),
				RIG_DATA + PAGE * random_below(&seed, 8192), PAGE, 12);
			break;
		case 1:
			pin_pool_sweep(rig->pool, now += random_below(&seed, NS_PER_SEC));
			break;
		case 2:
			rig->host_limit = random_below(&seed, 4 * MiB);
			break;
		default:
			grants[window] =
				(struct guest_range){ buffer_of(window) + offset,
						      enable_at(rig, window, offset, now) };
			revokes[window] = rig->revokes[window];
		}
		for (unsigned int i = 0; i < RIG_WINDOWS; i++) {
			if (grants[i].size && revokes[i] == rig->revokes[i])
				rig_assert_held(rig, grants[i]);
		}
		assert_int_equal(pin_pool_stats(rig->pool).bytes, rig->held_bytes);
	}
	stats = pin_pool_stats(rig->pool);
	assert_true(stats.warm_hits && stats.remaps && stats.evictions && stats.refusals);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_window_keeps_its_end_until_that_is_reached),
		rig_test(other_pages_at_the_same_address),
		rig_test(descending_pages_make_one_range),
		rig_test(scattered_pages_take_several_calls),
		rig_test(a_shared_page_counts_once),
		rig_test(large_host_pages_are_charged_whole),
		rig_test(idle_windows_go_first_oldest_first),
		rig_test(active_windows_share_fairly),
		rig_test(a_latecomer_is_refused_and_the_others_stay),
		rig_test(refusals_are_logged_rarely),
		rig_test(the_least_budget_is_enough),
		rig_test(a_host_that_grants_less_gets_a_smaller_window),
		rig_test(idle_pins_go_after_the_idle_time_and_no_sooner),
		rig_test(enables_without_a_request_count_and_keep_the_window),
		rig_test(the_sweep_revokes_a_grant_whose_tables_have_changed),
		rig_test(huge_pages_come_back_unless_that_costs_memory),
		rig_test(pin_all_holds_everything),
		rig_test(pin_off_holds_nothing),
		rig_test(a_pinned_page_is_never_discarded),
		rig_test(random_sequences_keep_every_grant),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
