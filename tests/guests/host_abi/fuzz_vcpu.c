// SPDX-License-Identifier: Apache-2.0
/* What the vCPUs' threads do: sample, answer exits well and badly, and write registers. */
#include "base/util.h"
#include "fuzz.h"

#define PMSFCR		ARM64_SYS_REG(3, 0, 9, 9, 4)
#define PMBSR_DEFINED	(GENMASK(31, 26) | GENMASK(19, 0))
#define PMBLIMITR_LIMIT GENMASK(63, 12)
#define MOST_EXITS	4

void start_sampling(void)
{
	set(PMSFCR, 0);
	set(PMSIRR, 256);
	set(PMSCR, PMSCR_E1SPE_CX);
}

static uint64_t random_turns(struct random *random)
{
	return 1 + random_below(random, 4 * SHORT);
}

/* It slides a window of a page or two along its buffer, as a VMM does. */
void run_honest_vcpu(struct random *random)
{
	while (!round_over) {
		uint64_t start = get(PMBPTR);
		int reason;

		start_sampling();
		if (start >= BUF && start < BUF_END - PAGE && !(get(PMBSR) & PMBSR_S) &&
		    !one_in(random, 3)) {
			if (spe->enabled)
				reprogram(start, BUF_END | PMBLIMITR_E, random_turns(random));
			else
				switch_in_and_out(start, BUF_END | PMBLIMITR_E,
						  random_turns(random));
		} else {
			start = BUF + random_below(random, BUF_SIZE / PAGE) * PAGE;
			program(start, BUF_END | PMBLIMITR_E, 4 * random_turns(random));
		}
		while ((reason = resume()) != KVM_EXIT_MMIO && !round_over) {
			if (reason == KVM_EXIT_ARM_SPE_BUFFER)
				answer(KVM_ARM_SPE_ANSWER_GRANT,
				       min_u64(align_down(spe->pmbptr, PAGE) + 2 * PAGE, BUF_END));
			else if (reason >= 0 || errno != EINTR)
				finding("vCPU 0 stopped: exit %d, %s", reason, strerror(errno));
		}
		if (spe->faults)
			finding("a pinned buffer took a stage 2 fault");
		if (reason == KVM_EXIT_MMIO)
			tally->sampled_bytes += get(PMBPTR) - start;
	}
}

static bool answer_is_valid(void)
{
	uint64_t value = spe->value, pointer = spe->pmbptr;

	if (spe->answer == KVM_ARM_SPE_ANSWER_SYNDROME)
		return (value & PMBSR_S) && !(value & ~PMBSR_DEFINED);
	if (spe->answer == KVM_ARM_SPE_ANSWER_HOLD || spe->answer == KVM_ARM_SPE_ANSWER_ALL)
		return !value;
	if (spe->answer == KVM_ARM_SPE_ANSWER_LIMIT || spe->answer == KVM_ARM_SPE_ANSWER_GRANT)
		return value % PAGE == 0 && value <= (spe->pmblimitr & PMBLIMITR_LIMIT) &&
		       value >> 56 == pointer >> 56 && value > pointer &&
		       value - pointer >= spe->max_record;
	return spe->answer == KVM_ARM_SPE_ANSWER_NONE;
}

/* Where nothing can be read-only, the guest has to be kept from overwriting its code. */
static bool endangers_code(uint64_t gpa)
{
	return has_no_read_only() && gpa >= RAM - PAGE && gpa < RAM + PAGE;
}

static void choose_answer(struct random *random, enum action action)
{
	uint64_t kind = one_in(random, 2) ? KVM_ARM_SPE_ANSWER_LIMIT : KVM_ARM_SPE_ANSWER_GRANT;
	uint64_t value = random_edge(random);

	if (action == ACTION_INJECT && one_in(random, 3)) {
		kind = KVM_ARM_SPE_ANSWER_HOLD;
		value = 0;
	} else if (action == ACTION_INJECT) {
		kind = KVM_ARM_SPE_ANSWER_SYNDROME;
		value = (value & PMBSR_DEFINED) | PMBSR_S;
	} else if (one_in(random, 8)) {
		kind = KVM_ARM_SPE_ANSWER_ALL;
		value = 0;
	} else if (one_in(random, 2)) {
		value = spe->pmblimitr & PMBLIMITR_LIMIT;
	} else {
		value = align_down(spe->pmbptr, PAGE) + random_below(random, 4) * PAGE;
	}
	if (one_in(random, 4))
		value ^= BIT(random_below(random, 64));
	if (one_in(random, 16))
		kind = random_edge(random);
	answer(endangers_code(spe->pmbptr) ? KVM_ARM_SPE_ANSWER_HOLD : kind, value);
}

/* Run for a few exits. KVM must refuse exactly the bad answers, unless a revoke voids them. */
static void serve(struct random *random, unsigned int id, enum action action)
{
	unsigned int revokes = revokes_ended[id];
	int reason = resume();

	for (int i = 0; i < MOST_EXITS && reason == KVM_EXIT_ARM_SPE_BUFFER; i++) {
		unsigned int revokes_at_question = revokes;
		bool valid, refused;

		choose_answer(random, action);
		valid = answer_is_valid();
		revokes = revokes_ended[id];
		starve(random);
		reason = resume();
		stop_starving();
		refused = reason < 0 && errno == EINVAL;
		count(action, -refused);

		if (valid && refused)
			finding("a good answer was refused");
		if (!valid && !refused && revokes_begun[id] == revokes_at_question)
			finding("a bad answer was taken");
		if (refused)
			reason = resume();
	}
}

static void sample(struct random *random, unsigned int id, enum action action)
{
	struct kvm_arm_spe_range buffer = random_range(random);
	uint64_t pointer = buffer.gpa + random_below(random, PAGE / 64) * 64;
	uint64_t pmblimitr = (buffer.gpa + buffer.size) | PMBLIMITR_E;

	if (one_in(random, 8))
		pointer = one_in(random, 2) ? random_edge(random) :
					      pointer ^ random_below(random, 64);
	if (one_in(random, 8))
		pmblimitr = one_in(random, 2) ? random_edge(random) : pmblimitr | PMBLIMITR_DISCARD;
	if (!one_in(random, 4))
		start_sampling();
	if (one_in(random, 2) && is_wanted(ACTION_PIN))
		count(ACTION_PIN, pin(buffer.gpa, min_u64(buffer.size, 4 * PAGE)));

	program(pointer, pmblimitr, random_turns(random));
	serve(random, id, action);
}

/* Of the two groups of eight encodings, some are missing or read-only. */
static void write_register(struct random *random)
{
	uint64_t id = PMSCR + random_below(random, 16), value = random_edge(random);

	count(ACTION_REGISTER, access_reg(KVM_SET_ONE_REG, id, &value));
}

/* Ordinary faults, which map blocks where they can. It may meet a hole, or memory that is gone. */
static void touch_pages(struct random *random)
{
	struct kvm_arm_spe_range range = random_range(random);

	jump(one_in(random, 2) || endangers_code(range.gpa) ? guest_peek : guest_touch, 1);
	set(PMBLIMITR, 0);
	set(X(1), range.gpa);
	set(X(8), range.gpa + min_u64(range.size, 16 * PAGE));
	starve(random);
	count(ACTION_TOUCH, resume());
	stop_starving();
}

void run_wild_vcpu(struct random *stream, unsigned int id)
{
	static const enum action actions[] = {
		ACTION_LIMIT,	 ACTION_LIMIT,	  ACTION_LIMIT,	 ACTION_INJECT, ACTION_INJECT,
		ACTION_REGISTER, ACTION_REGISTER, ACTION_TOUCH,	 ACTION_TOUCH,	ACTION_RESET,
		ACTION_SWITCH,	 ACTION_SWITCH,	  ACTION_SWITCH,
	};

	/* The first run allocates, and KVM gives the whole VM up if that fails. */
	settle();
	while (!round_over) {
		struct random random = random_split(stream);
		enum action action = random_of(&random, actions);

		if (!is_wanted(action))
			usleep(20000);
		else if (action == ACTION_REGISTER)
			write_register(&random);
		else if (action == ACTION_TOUCH)
			touch_pages(&random);
		else if (action == ACTION_SWITCH)
			step_switch(&random, id);
		else if (action == ACTION_RESET)
			count(action, init_vcpu(vcpu, 1 << KVM_ARM_VCPU_SPE));
		else
			sample(&random, id, action);
	}
}
