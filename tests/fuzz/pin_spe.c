// SPDX-License-Identifier: Apache-2.0
/* arm64 vCPUs with SPE, under the host kernel of docs/host-abi.md. */
#include "arch/arm64/spe/buffer.h"
#include "pin.h"

#define LIMIT_E	      BIT(0)
#define LIMIT_DISCARD BIT(2)

/* PMBSR, spelt out, so that a mistake in the product's constants shows */
#define FULL	     0x00020001
#define NOT_ALLOWED  0x000a0000
#define STAGE1_FAULT 0x90020000
#define STAGE2_FAULT 0x94020007
#define LEAST_PAGES  28 /* 64 KiB and a record, and two tables at each level */

#define MAX_PADDING (2 * KiB)
/*
 * A guest is interrupted at most twice a second, and a hold lasts for at most a second. It is told
 * of another pointer a second after its last syndrome, and of the same one after a minute.
 */
#define LEAST_QUIET_NS (NS_PER_SEC / 2)
#define MOST_HELD_NS   NS_PER_SEC

#define MOST_SILENT_NS (60 * NS_PER_SEC)

#define NEVER UINT64_MAX

static struct vcpu {
	struct arm64_mmu mmu;
	struct spe_buffer buffer;
	uint64_t pmblimitr, pmbptr;
	uint64_t enables;
	uint64_t limit;	      /* the hardware's, while it samples; or 0 */
	uint64_t grant;	      /* outlives that; or 0 */
	uint64_t last_pmbptr; /* where sampling stopped */
	bool held;
	struct spe_question asked; /* at the last exit */
	uint64_t told_ns;	   /* when the guest last got a syndrome; or NEVER */
	uint64_t told_at;	   /* and at which pointer */
	uint64_t event;
	bool stopped;	      /* PMBSR.S */
	bool repaired;	      /* the last exit was for a stage 2 fault, */
	uint64_t repaired_at; /* at this pointer */
} vcpus[MAX_VCPUS];
static uint32_t max_record;

static void set_up(struct fuzz_input *input)
{
	static const struct paging {
		uint8_t page_shift, va_bits, tg0, tg1;
	} pagings[] = {
		{ 12, 48, 0, 2 }, { 12, 52, 0, 2 }, { 12, 39, 0, 2 }, { 14, 47, 2, 1 },
		{ 14, 52, 2, 1 }, { 16, 42, 1, 3 }, { 16, 52, 1, 3 },
	};
	static const uint32_t max_records[] = { 64, 2048 };
	struct paging paging = fuzz_pick(input, pagings);
	uint64_t txsz = 64U - paging.va_bits, top = BIT(paging.va_bits);
	/* Buffers run across the end of a table at each level, or of the address space. */
	const uint64_t ends[] = { -(top / 2), top / 2, top, 0, -GiB, 2 * MiB };
	struct arm64_mmu mmu = {
		.sctlr = 1,
		.tcr = txsz | (uint64_t)paging.tg0 << 14 | txsz << 16 | (uint64_t)paging.tg1 << 30 |
		       BIT(37) | BIT(38) | (paging.va_bits == 52 ? BIT(59) : 0),
		.ttbr1 = 64 * KiB,
	};

	vm.page_shift = paging.page_shift;
	vm.base = fuzz_pick(input, ends) - 512 * KiB;
	max_record = fuzz_pick(input, max_records);
	for (unsigned int i = 0; i < MAX_VCPUS; i++)
		vcpus[i] = (struct vcpu){ .mmu = mmu };
}

static struct translation translate(unsigned int index, uint64_t va)
{
	return reference_arm64(vm.config.memory, &vcpus[index].mmu, va);
}

static bool is_active(unsigned int index)
{
	const struct vcpu *vcpu = &vcpus[index];

	return (vcpu->pmblimitr & (LIMIT_E | LIMIT_DISCARD)) == LIMIT_E && !vcpu->stopped;
}

static uint64_t count_enables(unsigned int index)
{
	return vcpus[index].enables;
}

static void revoke_vcpu(unsigned int index)
{
	vcpus[index].limit = vcpus[index].grant = 0;
	vcpus[index].held = false;
}

/* KVM ignores more bits than this does, and then the translation is the same. */
static bool has_same_mmu(unsigned int index)
{
	return memcmp(&vcpus[index].mmu, &vcpus[index].asked.mmu, sizeof(struct arm64_mmu)) == 0;
}

/* KVM ends a grant or a hold by itself. */
static void drop_answer(unsigned int index)
{
	revoke_vcpu(index);
	model_stop(index);
	model.windows[index].retry_by_ns = 0;
}

static uint64_t guest_limit(const struct vcpu *vcpu)
{
	return align_down(vcpu->pmblimitr, 4 * KiB);
}

static bool has_room(uint64_t pointer, uint64_t limit)
{
	return limit > pointer && limit - pointer >= max_record && limit >> 56 == pointer >> 56;
}

/* The syndrome that the next record earns whatever the budget, or 0. */
static uint64_t foreseen_syndrome(unsigned int index)
{
	const struct vcpu *vcpu = &vcpus[index];
	uint64_t pointer = vcpu->pmbptr, limit = guest_limit(vcpu);
	bool on_demand = vm.config.policy.mode == PIN_ON_DEMAND;

	if (vcpu->event == STAGE2_FAULT &&
	    (!on_demand || (vcpu->repaired && vcpu->repaired_at == pointer)))
		return STAGE2_FAULT;
	if (!has_room(pointer, limit))
		return FULL;

	for (int last = 0; last <= on_demand; last++) {
		struct translation translation =
			translate(index, last ? pointer + max_record - 1 : pointer);

		/* With no walk, the tables are the hardware's affair. */
		if (translation.result == TRANSLATION_FAULT &&
		    (on_demand || !translation.nr_lookups))
			return STAGE1_FAULT |
			       (translation.level < 0 ? 0x2b : 4 + (uint64_t)translation.level);
		if (translation.result == TRANSLATION_NOT_RAM && on_demand)
			return NOT_ALLOWED;
	}
	return 0;
}

static bool was_told_within(const struct vcpu *vcpu, uint64_t ns)
{
	return vcpu->told_ns != NEVER && vm.now_ns - vcpu->told_ns < ns;
}

static void check_hold(unsigned int index, uint64_t foreseen)
{
	const struct vcpu *vcpu = &vcpus[index];

	fuzz_require(foreseen || !model_must_grant(LEAST_PAGES));
	fuzz_require(was_told_within(vcpu, vcpu->told_at == vcpu->pmbptr ? MOST_SILENT_NS :
									   MOST_HELD_NS));
	model.windows[index].retry_by_ns = vm.now_ns + MOST_HELD_NS;
}

static void check_syndrome(struct vcpu *vcpu, uint64_t syndrome, uint64_t foreseen)
{
	if (syndrome == NOT_ALLOWED && (model.disturbed || !foreseen))
		fuzz_require(!model_must_grant(LEAST_PAGES));
	else
		fuzz_require(syndrome == foreseen);
	fuzz_require(!was_told_within(vcpu, LEAST_QUIET_NS));
	vcpu->told_ns = vm.now_ns;
	vcpu->told_at = vcpu->pmbptr;
}

static void check_answer(unsigned int index, struct spe_answer answer)
{
	struct vcpu *vcpu = &vcpus[index];
	uint64_t foreseen = foreseen_syndrome(index);

	fuzz_require(!answer.limit || !answer.syndrome);
	if (foreseen == STAGE2_FAULT && vm.config.policy.mode == PIN_OFF) {
		fuzz_require(answer.syndrome == foreseen);
	} else if (answer.syndrome) {
		check_syndrome(vcpu, answer.syndrome, foreseen);
	} else if (!answer.limit) {
		check_hold(index, foreseen);
	} else {
		/* What the kernel demands of a limit */
		fuzz_require(!foreseen && answer.limit % (4 * KiB) == 0);
		fuzz_require(answer.limit > vcpu->pmbptr && answer.limit <= guest_limit(vcpu));
		fuzz_require(answer.limit - vcpu->pmbptr >= max_record);
		model_grant(index,
			    (struct guest_range){ vcpu->pmbptr, answer.limit - vcpu->pmbptr });
	}
}

/* Whether KVM can enter the guest on the strength of the last answer. */
static bool reuse_answer(unsigned int index)
{
	struct vcpu *vcpu = &vcpus[index];
	uint64_t pointer = vcpu->pmbptr, limit = min_u64(vcpu->grant, guest_limit(vcpu));

	if (vcpu->held)
		return pointer == vcpu->asked.pmbptr &&
		       guest_limit(vcpu) == align_down(vcpu->asked.pmblimitr, 4 * KiB);
	/* The answer ALL stands for any buffer and any tables, so all of RAM must be pinned. */
	if (vcpu->grant && vm.config.policy.mode == PIN_ALL) {
		if (!has_room(pointer, guest_limit(vcpu)))
			return false;
		vcpu->limit = guest_limit(vcpu);
		fuzz_require(kernel.pinned_bytes >= vm.config.memory->size);
		return true;
	}
	if (pointer - vcpu->last_pmbptr >= MAX_PADDING || pointer % (4 * KiB) == 0 ||
	    !has_room(pointer, limit) || !has_same_mmu(index))
		return false;
	vcpu->limit = limit;
	return true;
}

static bool run(unsigned int index)
{
	struct vcpu *vcpu = &vcpus[index];
	struct spe_answer answer;

	if (!is_active(index) || vcpu->limit || reuse_answer(index))
		return false;
	drop_answer(index);
	vcpu->asked = (struct spe_question){ vcpu->mmu, vcpu->pmblimitr, vcpu->pmbptr, vcpu->event,
					     max_record };
	model_begin_exit();
	answer = spe_buffer_answer(&vcpu->buffer, &vcpu->asked, vm.now_ns);
	model_end_exit();
	check_answer(index, answer);

	vcpu->repaired = vcpu->event == STAGE2_FAULT;
	vcpu->repaired_at = vcpu->last_pmbptr = vcpu->pmbptr;
	vcpu->limit = vcpu->grant = answer.limit;
	vcpu->stopped = answer.syndrome;
	vcpu->held = !answer.limit && !answer.syndrome;
	vcpu->event = 0;
	return true;
}

/* Write up to @bytes of records. Returns the management event, if there is one. */
static uint64_t sample(struct vcpu *vcpu, uint64_t bytes)
{
	vcpu->pmbptr += min_u64(bytes, vcpu->limit - vcpu->pmbptr);
	vcpu->last_pmbptr = vcpu->pmbptr;
	return vcpu->limit - vcpu->pmbptr < max_record ? FULL : 0;
}

static void hardware_step(struct fuzz_input *input, unsigned int index)
{
	struct vcpu *vcpu = &vcpus[index];
	uint8_t how = fuzz_u8(input);

	if (!vcpu->limit)
		return;
	vcpu->event = how & 1 ? STAGE2_FAULT : sample(vcpu, draw_size(input) - (how & 0xf8));
	if (!vcpu->event)
		return;
	/* These go to the guest: a fault that tore a record, and the end of its own buffer. */
	if (vcpu->event == FULL ? vcpu->limit == guest_limit(vcpu) : how & 2) {
		vcpu->stopped = true;
		vcpu->event = 0;
	}
	drop_answer(index);
}

static void write_buffer_register(struct fuzz_input *input, unsigned int index)
{
	struct vcpu *vcpu = &vcpus[index];
	bool was_enabled = is_active(index);

	vcpu->limit = 0;
	vcpu->event = 0;
	switch (fuzz_below(input, 8)) {
	case 0:
	case 1:
	case 2: /* As a driver starts a session */
		vcpu->pmbptr = draw_address(input);
		vcpu->pmblimitr = align_down(vcpu->pmbptr + draw_size(input), 4 * KiB) | LIMIT_E;
		vcpu->stopped = false;
		break;
	case 3:
		vcpu->pmblimitr ^= LIMIT_E;
		break;
	case 4:
		vcpu->stopped = fuzz_bool(input);
		break;
	case 5:
		vcpu->pmbptr = draw_address(input);
		break;
	case 6:
		vcpu->pmblimitr = draw_address(input) ^ LIMIT_E;
		break;
	default: /* A tag */
		vcpu->pmbptr ^= BIT(56);
		vcpu->pmblimitr ^= BIT(56);
	}
	vcpu->enables += !was_enabled && is_active(index);
}

/* None of these traps, so the limit stays. */
static void write_mmu_register(struct fuzz_input *input, struct arm64_mmu *mmu)
{
	uint64_t *registers[] = { &mmu->ttbr0, &mmu->ttbr1, &mmu->tcr, &mmu->sctlr };
	uint64_t *chosen = fuzz_pick(input, registers);

	*chosen ^= BIT(fuzz_below(input, 64));
}

static void step(struct fuzz_input *input, unsigned int index)
{
	uint64_t choice = fuzz_below(input, 8);

	if (choice < 5)
		write_buffer_register(input, index);
	else if (choice < 7)
		hardware_step(input, index);
	else
		write_mmu_register(input, &vcpus[index].mmu);
}

static void reset(unsigned int index)
{
	vcpus[index] = (struct vcpu){
		.mmu = vcpus[index].mmu,
		.buffer = { vm.pool, index, vm.config.policy.mode },
		.enables = vcpus[index].enables,
		.told_ns = NEVER,
	};
	drop_answer(index);
}

const struct guest guest_spe = {
	.windows_per_vcpu = 1,
	.set_up = set_up,
	.translate = translate,
	.step = step,
	.run = run,
	.is_active = is_active,
	.count_enables = count_enables,
	.revoke = revoke_vcpu,
	.has_same_mmu = has_same_mmu,
	.reset = reset,
};
