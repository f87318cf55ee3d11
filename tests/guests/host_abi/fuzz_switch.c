// SPDX-License-Identifier: Apache-2.0
/* A reference model of grants and holds, written from docs/host-abi.md. */
#include "fuzz.h"

#define SWITCHES 4

struct buffer {
	uint64_t pointer, limit;
};

struct model {
	uint64_t answer, value;
	struct buffer last;
	bool translation_changed;
};

static bool is_covered(const struct model *model, struct buffer now)
{
	if (model->answer == KVM_ARM_SPE_ANSWER_HOLD)
		return now.pointer == model->last.pointer && now.limit == model->last.limit;
	if (model->answer == KVM_ARM_SPE_ANSWER_ALL)
		return now.pointer + spe->max_record <= now.limit;
	return model->answer == KVM_ARM_SPE_ANSWER_GRANT && !model->translation_changed &&
	       now.pointer >= model->last.pointer && now.pointer < model->last.pointer + 2 * KiB &&
	       now.pointer % (4 * KiB) != 0 &&
	       now.pointer + spe->max_record <= min_u64(model->value, now.limit);
}

/* The guest's MMU is off and its addresses are low, so any of these may change. */
static bool change_translation(struct random *random)
{
	static const struct {
		uint64_t id, bits;
		bool matters;
	} changes[] = {
		{ TTBR0, 1UL << 48, false }, { TTBR1, 0x1000, false }, { SCTLR, SCTLR_UCT, false },
		{ TTBR0, 0x1000, true },     { TCR, 1, true },
	};
	size_t i = random_below(random, ARRAY_SIZE(changes));

	set(changes[i].id, get(changes[i].id) ^ changes[i].bits);
	return changes[i].matters;
}

static struct buffer next_buffer(struct random *random, struct buffer last)
{
	static const int64_t moves[] = { -64, -1, 1, 64, 2047, 2048 };

	if (one_in(random, 2))
		last.pointer += (uint64_t)random_of(random, moves);
	if (one_in(random, 8))
		last.pointer = align_up(last.pointer, 4 * KiB);
	if (one_in(random, 4))
		last.limit = align_down(last.pointer, PAGE) + random_below(random, 4) * PAGE;
	return last;
}

static int resume_past_kicks(void)
{
	int reason;

	while ((reason = resume()) < 0 && errno == EINTR)
		;
	return reason;
}

/* Answer for a buffer, let the guest sample into it, and see if the answer still stands. */
static bool begin(struct random *random, struct model *model)
{
	static const uint64_t answers[] = { KVM_ARM_SPE_ANSWER_GRANT, KVM_ARM_SPE_ANSWER_GRANT,
					    KVM_ARM_SPE_ANSWER_HOLD, KVM_ARM_SPE_ANSWER_LIMIT,
					    KVM_ARM_SPE_ANSWER_ALL };
	uint64_t start = BUF_END + random_below(random, 64) * PAGE;

	*model = (struct model){ .answer = random_of(random, answers),
				 .last = { start + 64 * random_below(random, 3),
					   start + 8 * PAGE } };
	if (model->answer != KVM_ARM_SPE_ANSWER_HOLD && model->answer != KVM_ARM_SPE_ANSWER_ALL)
		model->value = start + (1 + random_below(random, 8)) * PAGE;
	if (is_wanted(ACTION_PIN))
		count(ACTION_PIN, pin(start, PAGE));

	start_sampling();
	program(model->last.pointer, model->last.limit | PMBLIMITR_E,
		1 + random_below(random, SHORT / 10));
	if (resume_past_kicks() != KVM_EXIT_ARM_SPE_BUFFER)
		finding("a new buffer made no exit");
	answer(model->answer, model->value);
	if (resume_past_kicks() != KVM_EXIT_MMIO || get(PMBSR) & PMBSR_S)
		return false;
	if (model->answer == KVM_ARM_SPE_ANSWER_HOLD && get(PMBPTR) != model->last.pointer)
		finding("a held buffer was written");
	model->last.pointer = get(PMBPTR);
	/* An event that came with the doorbell has yet to be reported. */
	set(PMSCR, 0);
	jump(guest_spin, 1);
	return resume_past_kicks() == KVM_EXIT_MMIO;
}

void step_switch(struct random *random, unsigned int id)
{
	unsigned int revokes = revokes_ended[id];
	struct model model;
	bool covered = begin(random, &model);

	for (int i = 0; covered && i < SWITCHES; i++) {
		struct buffer now = next_buffer(random, model.last);
		uint64_t enables = spe->enables;
		bool asked;

		if (one_in(random, 4))
			model.translation_changed = change_translation(random);
		covered = is_covered(&model, now);
		reprogram(now.pointer, now.limit | PMBLIMITR_E, 1);
		asked = resume_past_kicks() == KVM_EXIT_ARM_SPE_BUFFER;
		count(ACTION_SWITCH, -asked);

		/* After a revoke, the exit comes before the guest has done anything. */
		if (revokes_begun[id] != revokes)
			return;
		if (asked == covered)
			finding(asked ? "an answer that stands was not used" :
					"an answer was used for a buffer that it does not cover");
		if (spe->enables != enables + 1)
			finding("an enable was not counted once");
		model.last.pointer = now.pointer;
	}
}
