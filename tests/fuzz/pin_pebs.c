// SPDX-License-Identifier: Apache-2.0
/* x86-64 vCPUs with PEBS. Their MSR writes take the path of --pebs=model. */
#include "arch/x86/pebs/pmu.h"
#include "pin.h"

/* In the DS area */
#define AREA_SIZE      128
#define OFFSET_BASE    32
#define OFFSET_MAXIMUM 48

static struct vcpu {
	struct x86_mmu mmu;
	struct pebs_pmu pmu;
	struct pebs_store store;
	struct guest_range refused[PEBS_PARTS];
} vcpus[MAX_VCPUS];

/* So that the next input finds no records in RAM */
WRAPPER(int, guest_memory_write, const struct guest_memory *memory, uint64_t gpa, const void *from,
	size_t size)
{
	ram_write(gpa, from, size);
	return __real_guest_memory_write(memory, gpa, from, size);
}

static void set_up(struct fuzz_input *input)
{
	/* Buffers run across the end of a table at each level, or of the address space. */
	static const uint64_t ends[] = { -GiB, -BIT(39), BIT(47), 0, 2 * MiB };
	struct x86_mmu mmu = { vm.config.memory, .cr0 = BIT(31), .efer = BIT(10) };

	mmu.cr4 = fuzz_bool(input) ? BIT(12) : 0;
	vm.page_shift = 12;
	vm.base = fuzz_pick(input, ends) - 512 * KiB;
	for (unsigned int i = 0; i < MAX_VCPUS; i++)
		vcpus[i] = (struct vcpu){ .mmu = mmu };
}

static struct translation translate(unsigned int index, uint64_t va)
{
	return reference_x86(&vcpus[index].mmu, va);
}

static bool is_active(unsigned int index)
{
	return vcpus[index].store.active;
}

static uint64_t count_enables(unsigned int index)
{
	return vcpus[index].store.enables;
}

static void revoke_window(unsigned int window)
{
	pebs_store_revoke(&vcpus[window / PEBS_PARTS].store, window % PEBS_PARTS);
}

/* In RAM, and under one top-level entry. */
static bool is_usable(unsigned int index, struct guest_range range)
{
	struct translation first = translate(index, range.start);
	unsigned int top_shift = first.nr_lookups ? first.lookups[0].shift : 32;
	uint64_t last = range.start + range.size - 1;

	if (range.start >> top_shift != last >> top_shift)
		return false;
	for (uint64_t page = range.start / REFERENCE_PAGE; page <= last / REFERENCE_PAGE; page++) {
		if (translate(index, page * REFERENCE_PAGE).result != TRANSLATED)
			return false;
	}
	return true;
}

/* The area is usable. */
static uint64_t load(unsigned int index, uint64_t va)
{
	uint64_t value = 0;

	for (unsigned int i = sizeof(value); i--;)
		value = value << 8 | *reference_ram(vm.config.memory, translate(index, va + i).gpa);
	return value;
}

static bool find_parts(unsigned int index, struct guest_range parts[PEBS_PARTS])
{
	uint64_t area = vcpus[index].pmu.ds_area, base, maximum;

	parts[PEBS_AREA] = (struct guest_range){ area, AREA_SIZE };
	if (!is_usable(index, parts[PEBS_AREA]))
		return false;
	base = load(index, area + OFFSET_BASE);
	maximum = load(index, area + OFFSET_MAXIMUM);
	parts[PEBS_BUFFER] =
		(struct guest_range){ base, min_u64(maximum - base, vm.config.policy.window) };
	return base < maximum && is_usable(index, parts[PEBS_BUFFER]);
}

static void stop(unsigned int index)
{
	for (unsigned int part = 0; part < PEBS_PARTS; part++)
		model_stop(index * PEBS_PARTS + part);
}

/* A part that is refused asks for the same range again only once it is revoked. */
static void check_refusal(struct model_window *window, struct guest_range *refused,
			  struct guest_range range)
{
	if (window->retry_by_ns) {
		fuzz_require(refused->start == range.start && refused->size == range.size);
		return;
	}
	fuzz_require(!model_must_grant(RAM_PAGES));
	if (window->refused)
		window->retry_by_ns = vm.now_ns + NS_PER_SEC;
	*refused = range;
}

static void enable(unsigned int index)
{
	struct vcpu *vcpu = &vcpus[index];
	struct guest_range parts[PEBS_PARTS] = { 0 };
	bool usable = find_parts(index, parts);
	struct pebs_pinned pinned;

	model_begin_exit();
	pinned = pebs_store_enable(&vcpu->store, &vcpu->mmu, vm.now_ns);
	model_end_exit();
	fuzz_require(pinned.usable == usable || (usable && model.disturbed));

	for (unsigned int part = 0; pinned.usable && part < PEBS_PARTS; part++) {
		unsigned int window = index * PEBS_PARTS + part;

		if (model.windows[window].granted)
			model_grant(window, parts[part]);
		else
			check_refusal(&model.windows[window], &vcpu->refused[part], parts[part]);
	}
}

static void write_msr(unsigned int index, uint32_t msr, uint64_t value)
{
	struct vcpu *vcpu = &vcpus[index];

	if (!pebs_pmu_write(&vcpu->pmu, msr, value) ||
	    (msr != MSR_DS_AREA && msr != MSR_PEBS_ENABLE))
		return;
	stop(index);
	vcpu->store.address = vcpu->pmu.ds_area;
	if (vcpu->pmu.pebs_enable)
		enable(index);
	else
		pebs_store_disable(&vcpu->store);
}

/* Point the area at a buffer, which takes no exit. */
static void write_area(struct fuzz_input *input, unsigned int index, uint64_t area)
{
	uint64_t base = draw_address(input), maximum = base + draw_size(input);
	const uint64_t fields[] = { base, base + fuzz_u8(input) * 32U, maximum, maximum - 64 };

	for (size_t i = 0; i < sizeof(fields); i++) {
		struct translation translation = translate(index, area + OFFSET_BASE + i);

		if (translation.result == TRANSLATED)
			ram_write(translation.gpa, (const uint8_t *)fields + i, 1);
	}
}

/* Records land wherever the guest has aimed them, on its tables and the area too. */
static void sample(struct fuzz_input *input, struct vcpu *vcpu)
{
	const struct pebs_sample sample = { .ip = ram_draw_page(input) | 3, .events = BIT(47) };

	model_begin_exit();
	pebs_pmu_count(&vcpu->pmu, &vcpu->store, &vcpu->mmu, &sample);
	pebs_store_progress(&vcpu->store, &vcpu->mmu);
	model_end_exit();
}

static void step(struct fuzz_input *input, unsigned int index)
{
	static const uint32_t msrs[] = {
		MSR_PEBS_ENABLE,    MSR_DS_AREA,	  MSR_PMC0,
		MSR_A_PMC0,	    MSR_PERFEVTSEL0,	  MSR_FIXED_CTR0,
		MSR_FIXED_CTR_CTRL, MSR_PERF_GLOBAL_CTRL, MSR_PERF_GLOBAL_OVF_CTRL,
	};
	struct vcpu *vcpu = &vcpus[index];
	uint64_t *controls[] = { &vcpu->mmu.cr3, &vcpu->mmu.cr0, &vcpu->mmu.cr4, &vcpu->mmu.efer };
	uint64_t address, *control;
	uint32_t msr;

	switch (fuzz_below(input, 8)) {
	case 0:
	case 1: /* As a driver starts a session */
		address = draw_address(input);
		write_area(input, index, address);
		write_msr(index, MSR_DS_AREA, address);
		write_msr(index, MSR_PERFEVTSEL0, EVTSEL_EN | EVTSEL_OS);
		write_msr(index, MSR_PERF_GLOBAL_CTRL, 1);
		write_msr(index, MSR_PEBS_ENABLE, 1);
		break;
	case 2:
		write_msr(index, MSR_PEBS_ENABLE, fuzz_bool(input));
		break;
	case 3:
		write_msr(index, MSR_DS_AREA, draw_address(input));
		break;
	case 4:
		write_area(input, index, vcpu->pmu.ds_area);
		break;
	case 5:
		sample(input, vcpu);
		break;
	case 6:
		msr = fuzz_pick(input, msrs);
		msr += (uint32_t)fuzz_below(input, PEBS_COUNTERS + 1);
		write_msr(index, msr, fuzz_u64(input));
		break;
	default:
		control = fuzz_pick(input, controls);
		*control ^= BIT(fuzz_below(input, 64));
	}
}

static void reset(unsigned int index)
{
	struct vcpu *vcpu = &vcpus[index];

	stop(index);
	for (unsigned int part = 0; part < PEBS_PARTS; part++)
		model.windows[index * PEBS_PARTS + part].retry_by_ns = 0;
	pebs_store_free(&vcpu->store);
	*vcpu = (struct vcpu){
		.mmu = vcpu->mmu,
		.store = { vm.pool, index * PEBS_PARTS, vm.config.policy.window,
			   .enables = vcpu->store.enables },
	};
}

const struct guest guest_pebs = {
	.windows_per_vcpu = PEBS_PARTS,
	.unpinned_lookups = 1,
	.set_up = set_up,
	.translate = translate,
	.step = step,
	.is_active = is_active,
	.count_enables = count_enables,
	.revoke = revoke_window,
	.reset = reset,
};
