// SPDX-License-Identifier: Apache-2.0
#include "arch/arm64/spe/buffer.h"

#include "rig.h"

#define SIZE	     (5 * MiB)
#define STAGE2_FAULT 0x94020007

static struct spe_buffer buffer;
static uint64_t now_ns;

static struct rig *start(void **state, uint64_t limit)
{
	struct rig *rig = *state;

	rig_map(rig, RIG_VA, RIG_DATA, SIZE, 12);
	rig->config.policy.limit = limit;
	rig_start(rig);
	buffer = (struct spe_buffer){ .pool = rig->pool };
	now_ns = 0;
	return rig;
}

static struct spe_answer ask_now(struct rig *rig, uint64_t pointer, uint64_t limit, uint64_t event)
{
	const struct spe_question question = { rig->mmu, limit | 1, pointer, event, 64 };
	struct spe_answer answer = spe_buffer_answer(&buffer, &question, now_ns);

	assert_false(answer.limit && answer.syndrome);
	if (answer.limit) {
		/* What the kernel demands of a limit */
		assert_true(answer.limit % PAGE == 0 && pointer + 64 <= answer.limit &&
			    answer.limit <= limit);
		rig_assert_held(rig, (struct guest_range){ pointer, answer.limit - pointer });
	}
	return answer;
}

/* Long enough after the last question that the answer is never a hold */
static struct spe_answer ask(struct rig *rig, uint64_t pointer, uint64_t limit, uint64_t event)
{
	struct spe_answer answer;

	now_ns += 60 * NS_PER_SEC;
	answer = ask_now(rig, pointer, limit, event);
	assert_true(answer.limit || answer.syndrome);
	return answer;
}

static void the_window_slides_to_the_guests_limit(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);
	uint64_t limit = ask(rig, RIG_VA + 64, RIG_VA + SIZE, 0).limit;

	assert_int_equal(limit, RIG_VA + 2 * MiB);
	limit = ask(rig, limit, RIG_VA + SIZE, PMBSR_BUFFER_FULL).limit;
	assert_int_equal(limit, RIG_VA + 4 * MiB);
	limit = ask(rig, limit - 30, RIG_VA + SIZE, PMBSR_BUFFER_FULL).limit;
	assert_int_equal(limit, RIG_VA + SIZE);
	assert_int_equal(pin_pool_stats(rig->pool).slides, 2);
	assert_int_equal(pin_pool_stats(rig->pool).enables, 1);
}

static void a_warm_window_obeys_a_nearer_limit(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);

	ask(rig, RIG_VA, RIG_VA + SIZE, 0);
	assert_int_equal(ask(rig, RIG_VA, RIG_VA + PAGE, 0).limit, RIG_VA + PAGE);
	assert_int_equal(pin_pool_stats(rig->pool).warm_hits, 1);
}

static void a_buffer_with_no_room_is_full(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);

	assert_int_equal(ask(rig, RIG_VA + PAGE - 63, RIG_VA + PAGE, 0).syndrome, 0x20001);
	assert_int_equal(ask(rig, RIG_VA + PAGE, RIG_VA, 0).syndrome, 0x20001);
	assert_int_equal(ask(rig, RIG_VA, 0, 0).syndrome, 0x20001);
	assert_int_equal(ask(rig, RIG_DATA, RIG_VA, 0).syndrome, 0x20001);
	assert_int_equal(rig->held_bytes, 0);
}

static void a_hole_is_a_stage_1_fault_at_its_level(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);
	uint64_t far = RIG_VA + 64 * GiB;

	assert_int_equal(ask(rig, RIG_VA + 4 * MiB, far, 0).limit, RIG_VA + SIZE);
	assert_int_equal(ask(rig, RIG_VA + SIZE - 8, far, 0).syndrome, 0x90020007);
	assert_int_equal(ask(rig, RIG_VA + 8 * MiB, far, 0).syndrome, 0x90020006);
	assert_int_equal(ask(rig, RIG_VA + GiB, far, 0).syndrome, 0x90020005);
	assert_int_equal(ask(rig, RIG_VA - BIT(50), far, 0).syndrome, 0x90020004);
	rig_new_tables(rig, 12, 52);
	assert_int_equal(ask(rig, RIG_VA, far, 0).syndrome, 0x9002002b);
	assert_int_equal(rig->held_bytes, 0);
}

static void no_budget_is_a_refusal(void **state)
{
	assert_int_equal(ask(start(state, 0), RIG_VA, RIG_VA + SIZE, 0).syndrome, 0xa0000);
}

static void a_buffer_in_a_device_is_refused(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);

	rig_map(rig, RIG_VA, 0x09000000, PAGE, 12);
	assert_int_equal(ask(rig, RIG_VA, RIG_VA + SIZE, 0).syndrome, 0xa0000);
	assert_contains(rig->message, "outside its RAM");
}

static void a_clean_fault_is_repaired_once(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);

	ask(rig, RIG_VA, RIG_VA + SIZE, 0);
	rig_map(rig, RIG_VA + MiB, RIG_DATA + 32 * MiB, PAGE, 12);
	assert_true(ask(rig, RIG_VA + MiB, RIG_VA + SIZE, STAGE2_FAULT).limit);
	assert_int_equal(ask(rig, RIG_VA + MiB, RIG_VA + SIZE, STAGE2_FAULT).syndrome,
			 STAGE2_FAULT);
	buffer.mode = PIN_ALL;
	assert_int_equal(ask(rig, RIG_VA, RIG_VA + SIZE, STAGE2_FAULT).syndrome, STAGE2_FAULT);
}

/* A guest that enables the same buffer again at once, as perf does, for 150 seconds */
static void assert_no_storm(struct rig *rig, uint64_t pointer, uint64_t limit, uint64_t syndrome)
{
	uint64_t end_ns = now_ns + 150 * NS_PER_SEC;
	unsigned int interrupts = 0;

	for (unsigned int exits = 0; now_ns < end_ns; exits++) {
		struct spe_answer answer = ask_now(rig, pointer, limit, 0);
		unsigned int revokes = rig->revokes[0];

		assert_in_range(exits, 0, 153);
		assert_int_equal(answer.limit, 0);
		if (answer.syndrome) {
			assert_int_equal(answer.syndrome, syndrome);
			interrupts++;
			continue;
		}
		assert_in_range(rig->timer_ns, 1, NS_PER_SEC);
		pin_pool_sweep(rig->pool, now_ns += rig->timer_ns);
		assert_int_equal(rig->revokes[0], revokes + 1);
	}
	assert_int_equal(interrupts, 3);
}

static void no_cause_of_refusal_makes_a_storm(void **state)
{
	struct rig *rig = start(state, 0);

	assert_no_storm(rig, RIG_VA, RIG_VA + SIZE, 0xa0000);
	assert_no_storm(rig, RIG_VA, RIG_VA, 0x20001);
	assert_no_storm(rig, RIG_VA + GiB, RIG_VA + 2 * GiB, 0x90020005);
	rig_map(rig, RIG_VA, 0x09000000, PAGE, 12);
	assert_no_storm(rig, RIG_VA, RIG_VA + SIZE, 0xa0000);
	assert_int_equal(rig->timer_ns, 0);
}

static void other_buffers_are_told_once_a_second(void **state)
{
	struct rig *rig = start(state, 0);
	unsigned int interrupts = 0;

	for (uint64_t i = 0; i < 1000; i++, now_ns += 10 * NS_PER_MS)
		interrupts += !!ask_now(rig, RIG_VA + i * PAGE, RIG_VA + SIZE, 0).syndrome;
	assert_int_equal(interrupts, 10);
}

static void a_new_limit_ends_a_hold_at_once(void **state)
{
	struct rig *rig = start(state, 0);
	struct error err;

	assert_true(ask_now(rig, RIG_VA, RIG_VA + SIZE, 0).syndrome);
	assert_false(ask_now(rig, RIG_VA, RIG_VA + SIZE, 0).syndrome);
	rig->config.policy.limit = 4 * MiB;
	assert_int_equal(pin_pool_set_limit(rig->pool, 4 * MiB, &err), 0);
	assert_int_equal(rig->revokes[0], 1);
	assert_int_equal(ask_now(rig, RIG_VA, RIG_VA + SIZE, 0).limit, RIG_VA + 2 * MiB);
}

static void a_good_buffer_after_a_held_one_is_granted_and_stays(void **state)
{
	struct rig *rig = start(state, PIN_UNLIMITED);

	assert_true(ask_now(rig, RIG_VA, RIG_VA, 0).syndrome);
	assert_false(ask_now(rig, RIG_VA, RIG_VA, 0).syndrome);
	assert_true(ask_now(rig, RIG_VA, RIG_VA + SIZE, 0).limit);
	pin_pool_sweep(rig->pool, NS_PER_SEC);
	assert_int_equal(rig->revokes[0], 0);
}

/* ask() checks each answer. */
static void any_registers_get_a_valid_answer(void **state)
{
	struct rig *rig = start(state, 256 * KiB);
	uint64_t seed = 4, granted = 0;

	rig->mmu.tcr |= BIT(38);
	rig_map(rig, -MiB, RIG_DATA, MiB, 12);
	for (int i = 0; i < 20000; i++) {
		uint64_t pointer = (i % 2 ? RIG_VA : -SIZE) + random_below(&seed, SIZE);
		uint64_t limit = pointer + (random_next(&seed) >> random_below(&seed, 64));

		granted += !!ask(rig, pointer, align_down(limit, PAGE), 0).limit;
	}
	assert_true(granted > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(the_window_slides_to_the_guests_limit),
		rig_test(a_warm_window_obeys_a_nearer_limit),
		rig_test(a_buffer_with_no_room_is_full),
		rig_test(a_hole_is_a_stage_1_fault_at_its_level),
		rig_test(no_budget_is_a_refusal),
		rig_test(a_buffer_in_a_device_is_refused),
		rig_test(a_clean_fault_is_repaired_once),
		rig_test(no_cause_of_refusal_makes_a_storm),
		rig_test(other_buffers_are_told_once_a_second),
		rig_test(a_new_limit_ends_a_hold_at_once),
		rig_test(a_good_buffer_after_a_held_one_is_granted_and_stays),
		rig_test(any_registers_get_a_valid_answer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
