// SPDX-License-Identifier: Apache-2.0
/* The answers that outlive a disable, the counters, and what a context switch costs. */
#include "check.h"

#define START (BUF + 64)
#define ASID  (5UL << 48)

/* Give @kind for a buffer at START. Sampling is off, so the pointer stays there. */
static void answer_at_start(uint64_t kind, uint64_t value)
{
	set(PMSCR, 0);
	program(START, BUF_END | PMBLIMITR_E, 1);
	require(asks());
	answer(kind, value);
	require(finishes());
}

static void grant(void)
{
	answer_at_start(KVM_ARM_SPE_ANSWER_GRANT, BUF_END);
}

static bool asks_again(uint64_t pointer, uint64_t limit)
{
	reprogram(pointer, limit | PMBLIMITR_E, 1);
	return asks();
}

static void check_change(uint64_t id, uint64_t bits, bool ends_grant, const char *what)
{
	uint64_t old = get(id);

	grant();
	set(id, old ^ bits);
	check(asks_again(START, BUF_END) == ends_grant, "a change of %s %s a grant", what,
	      ends_grant ? "ends" : "keeps");
	set(id, old);
}

static void test_grant_rules(void)
{
	create();
	answer_at_start(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END);
	check(asks_again(START, BUF_END), "a plain limit does not outlive a disable");

	grant();
	check(!asks_again(START, BUF_END), "a grant does");
	check(!asks_again(START + 2047, BUF_END), "the pointer may skip padding");
	check(asks_again(START + 2047 + 2048, BUF_END), "but not 2 KiB");
	check(asks_again(START + 2047, BUF_END), "an exit ends the grant");
	grant();
	check(asks_again(START - 1, BUF_END), "the pointer may not go back");
	grant();
	check(asks_again(START, BUF), "a grant is not used without room for a record");

	program(BUF, BUF_END | PMBLIMITR_E, 1);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_GRANT, BUF_END);
	require(finishes());
	check(asks_again(BUF, BUF_END), "a second recording at the same address exits");

	check_change(TTBR0, ASID, false, "ASID");
	check_change(TTBR1, 0x1000, false, "the other TTBR");
	check_change(SCTLR, SCTLR_UCT, false, "SCTLR.UCT");
	check_change(TTBR0, 0x1000, true, "the pointer's TTBR");
	check_change(TCR, 1, true, "TCR");
	check_change(SCTLR, SCTLR_EE, true, "SCTLR.EE");
	check_change(PMBPTR, 0, true, "PMBPTR by the VMM");

	grant();
	reprogram(START, 0, 1);
	require(finishes() && !spe->enabled);
	must(revoke_limit(0));
	check(asks_again(START, BUF_END), "a revoke ends the grant of a disabled buffer");
	grant();
	must(init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE));
	check(asks_again(START, BUF_END), "a reset ends a grant");
	destroy();
}

static void test_grant_limits(void)
{
	create();
	must(pin(BUF, BUF_SIZE));
	answer_at_start(KVM_ARM_SPE_ANSWER_GRANT, BUF + 2 * PAGE);
	set(PMSCR, PMSCR_E1SPE_CX);
	reprogram(START, BUF_END | PMBLIMITR_E, FOREVER);
	check(asks() && spe->event == PMBSR_FULL && BUF + 2 * PAGE - spe->pmbptr < spe->max_record,
	      "a grant that is used again stops at its own limit");

	grant();
	set(PMSCR, PMSCR_E1SPE_CX);
	reprogram(START, (BUF + PAGE) | PMBLIMITR_E, 400 * SHORT);
	check(finishes() && (get(X(5)) & ~PMBSR_COLL) == PMBSR_FULL && get(X(4)) <= BUF + PAGE,
	      "or at the guest's, if that is now lower");
	destroy();
}

static void test_grant_of_all(void)
{
	create();
	must(pin(BUF, BUF_SIZE));
	program(BUF, BUF_END | PMBLIMITR_E, SHORT);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_ALL, BUF_END);
	check_error(resume(), EINVAL, "a grant of all with a value");
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_ALL, 0);
	check(samples(), "a grant of all samples");
	set(PMSCR, 0);
	check(!asks_again(BUF + PAGE, BUF_END - PAGE), "and covers another buffer");
	check(asks_again(BUF, BUF), "but not one with no room");
	answer(KVM_ARM_SPE_ANSWER_ALL, 0);
	check(asks(), "even if it is the answer for that buffer");

	answer_at_start(KVM_ARM_SPE_ANSWER_HOLD, 0);
	require(asks_again(BUF, BUF_END));
	answer(KVM_ARM_SPE_ANSWER_ALL, 0);
	require(finishes());
	must(revoke_limit(0));
	check(asks(), "a revoke ends a grant of all");
	destroy();
}

static void test_hold(void)
{
	uint64_t missed;

	create();
	must(pin(BUF, BUF_SIZE));
	program(BUF, BUF_END | PMBLIMITR_E, SHORT);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_HOLD, 1);
	check_error(resume(), EINVAL, "a hold with a value");
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_HOLD, 0);
	check(finishes() && get(X(4)) == BUF && !get(X(5)) && spe->enabled && !irq_level(),
	      "a held buffer stays enabled, and gets neither records nor an interrupt");
	missed = spe->missed_ns;
	check(missed && !spe->sampled_ns, "that time counts as missed");
	check(!asks_again(BUF, BUF_END), "a hold outlives a disable");
	check(asks_again(BUF, BUF_END - PAGE), "but not another limit");
	answer(KVM_ARM_SPE_ANSWER_HOLD, 0);
	check(asks_again(START, BUF_END - PAGE), "or another pointer");

	answer(KVM_ARM_SPE_ANSWER_HOLD, 0);
	require(finishes());
	must(revoke_limit(0));
	check(asks(), "a revoke ends a hold");
	answer(KVM_ARM_SPE_ANSWER_GRANT, BUF_END - PAGE);
	missed = spe->missed_ns;
	check(samples() && spe->sampled_ns && spe->missed_ns == missed,
	      "then sampling begins, and counts as sampled");

	program(BUF, BUF | PMBLIMITR_E, SHORT);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_HOLD, 0);
	check(finishes(), "a buffer whose pointer is at its limit can be held");
	destroy();
}

static void test_switch_cost(void)
{
	uint64_t fewest = UINT64_MAX, enables, pointer = START;
	int switches = 40, questions = 0;

	create();
	must(pin(BUF, BUF_SIZE));
	grant();
	reprogram(START, 0, 1);
	require(finishes());
	enables = spe->enables;
	for (int i = 0; i < switches; i++) {
		uint64_t before = full_exits();

		switch_in_and_out(pointer, BUF_END | PMBLIMITR_E, 2000);
		for (; asks(); questions++)
			answer(KVM_ARM_SPE_ANSWER_GRANT, BUF_END);
		/* The host's interrupts only add to the count. One exit is the doorbell's. */
		fewest = min_u64(fewest, full_exits() - before - 1);
		/* Linux pads, and its pointer is rarely at the start of a page. */
		pointer = get(X(4)) + (get(X(4)) % 4096 ? 0 : 64);
	}
	check(pointer > START && !questions, "%d switches record samples with no exit", switches);
	check(spe->enables - enables == (uint64_t)switches, "each counts as an enable");
	check(fewest == 4, "a switch in and out takes %lu full exits", fewest);
	destroy();
}

static void test_event_filter(void)
{
	create();
	set(PMSEVFR, ~0UL);
	check(get(PMSEVFR) & 2 && !(get(PMSEVFR) & 1), "PMSEVFR keeps only the filters that exist");
	/* It came with version 1.2. */
	if (pmsver() >= 3) {
		set(PMSNEVFR, ~0UL);
		check(get(PMSNEVFR) == get(PMSEVFR), "and so does PMSNEVFR");
	}
	destroy();
}

void check_answers(void)
{
	test_grant_rules();
	test_grant_limits();
	test_grant_of_all();
	test_hold();
	test_switch_cost();
	test_event_filter();
}
