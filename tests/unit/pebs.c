// SPDX-License-Identifier: Apache-2.0
/* The x86 walker, the debug store, the model's PMU and its RDPMC. */
#include "arch/x86/pebs/rdpmc.h"
#include "rig.h"
#include "x86_tables.h"

#define TABLES	   (RIG_RAM + MiB)
#define AREA_GPA   RIG_DATA
#define BUFFER_GPA (RIG_DATA + MiB)
#define OTHER_GPA  (RIG_DATA + 2 * MiB)
#define WRAP	   BIT(48)
#define PRECISE	   (EVTSEL_EN | EVTSEL_USR | 0x81d0)

static struct rig *rig;
static struct x86_tables tables;
static struct ds_area *ds;
static struct pebs_record *records;
static struct pebs_store store;
static struct pebs_pmu pmu;
static struct mmu_view view;

static int set_up(void **state)
{
	rig_set_up(state);
	rig = *state;
	rig_start(rig);
	tables = x86_tables(&rig->memory, TABLES, 4);
	ds = x86_debug_store(&tables, AREA_GPA, BUFFER_GPA);
	records = (struct pebs_record *)x86_word(&tables, BUFFER_GPA);
	store = (struct pebs_store){ rig->pool, 0, 2 * MiB, .address = X86_AREA };
	pmu = (struct pebs_pmu){ 0 };
	rig->active[PEBS_AREA] = rig->active[PEBS_BUFFER] = true;
	return 0;
}

static int tear_down(void **state)
{
	pebs_store_free(&store);
	mmu_view_free(&view);
	return rig_tear_down(state);
}

static bool leads_to(uint64_t va, uint64_t gpa)
{
	static uint64_t stamp = 1;
	uint64_t seen = 0;

	*x86_word(&tables, gpa) = ++stamp;
	return mmu_view_read(&view, &tables.mmu, va, &seen, sizeof(seen)) && seen == stamp;
}

static bool is_mapped(uint64_t va, uint64_t size)
{
	return mmu_view_map(&view, &tables.mmu, (struct guest_range){ va, size });
}

static void pages_of_each_size_translate_at_each_depth(void **state)
{
	for (unsigned int levels = 4; levels <= 5; levels++) {
		uint64_t va = levels == 5 ? UINT64_C(0xff11000000000000) : 1 * TiB;

		tables = x86_tables(&rig->memory, TABLES + levels * MiB, levels);
		x86_map(&tables, va, OTHER_GPA, PAGE, 12);
		x86_map(&tables, va + 2 * MiB, OTHER_GPA, 2 * MiB, 21);
		x86_map(&tables, va + GiB, RIG_RAM, GiB, 30);
		tables.mmu.cr3 |= 0xabc | BIT(62); /* a PCID, and LAM */
		assert_true(leads_to(va + 8, OTHER_GPA + 8));
		assert_true(leads_to(va + 2 * MiB + 0x2008, OTHER_GPA + 0x2008));
		assert_true(leads_to(va + GiB + 40 * MiB, RIG_RAM + 40 * MiB));
		assert_false(is_mapped(va + PAGE - 4, 8));
		assert_false(is_mapped(va + GiB + RIG_SIZE, 8));
		assert_false(is_mapped(va ^ BIT(60), 8));

		/* No page is larger than 1 GiB. */
		*x86_entry(&tables, va, 39) |= BIT(7);
		assert_false(is_mapped(va, 8));
	}
}

static void other_modes_of_paging(void **state)
{
	tables.mmu.efer = 0;
	assert_false(is_mapped(X86_AREA, 8));
	tables.mmu.cr0 = 1;
	assert_true(leads_to(OTHER_GPA, OTHER_GPA));
	assert_false(is_mapped(OTHER_GPA + 4 * GiB, 8));
}

static void a_view_notices_a_change_at_any_level(void **state)
{
	for (unsigned int shift = 12; shift <= 39; shift += 9) {
		uint64_t *entry = x86_entry(&tables, X86_BUFFER, shift);

		assert_true(is_mapped(X86_BUFFER, 64 * KiB));
		*entry ^= 1;
		assert_false(is_mapped(X86_BUFFER, 64 * KiB));
		*entry ^= 1;
	}
}

static bool is_held(uint64_t gpa, uint64_t size)
{
	for (uint64_t page = gpa; page < gpa + size; page += PAGE) {
		if (!rig->held[(page - RIG_RAM) / PAGE])
			return false;
	}
	return true;
}

static struct pebs_pinned enable(void)
{
	return pebs_store_enable(&store, &tables.mmu, 0);
}

static void an_enable_pins_all_but_the_top_table(void **state)
{
	struct pebs_pinned pinned = enable();

	assert_true(pinned.usable && pinned.fresh[PEBS_AREA] && pinned.fresh[PEBS_BUFFER]);
	assert_true(is_held(AREA_GPA, PAGE) && is_held(BUFFER_GPA, 64 * KiB) &&
		    is_held(TABLES + PAGE, 3 * PAGE));
	assert_int_equal(rig->held_bytes, 68 * KiB + 3 * PAGE);

	x86_switch_process(&tables);
	pinned = enable();
	assert_true(pinned.usable && !pinned.fresh[PEBS_AREA] && !pinned.fresh[PEBS_BUFFER]);
}

static void the_pins_follow_the_buffer(void **state)
{
	enable();
	x86_map(&tables, X86_BUFFER, OTHER_GPA, 64 * KiB, 12);
	assert_true(enable().fresh[PEBS_BUFFER]);
	assert_true(is_held(OTHER_GPA, 64 * KiB) && !is_held(BUFFER_GPA, PAGE));

	x86_map(&tables, X86_BUFFER + MiB, BUFFER_GPA, 128 * KiB, 12);
	ds->base += MiB;
	ds->maximum += MiB;
	assert_true(enable().fresh[PEBS_BUFFER]);
	assert_true(is_held(BUFFER_GPA, 64 * KiB) && !is_held(OTHER_GPA, PAGE));

	ds->maximum += 64 * KiB;
	assert_true(enable().fresh[PEBS_BUFFER]);
	assert_true(is_held(BUFFER_GPA, 128 * KiB));
}

static struct pebs_delivery deliver(size_t count)
{
	static const struct pebs_record made[] = { { 0, 0x1000, 1, 7 },
						   { 0, 0x2000, 3, 8 },
						   { 0, 0x3000, 4, 9 } };
	const struct pebs_batch batch = { made, count, { 5, 0 }, 2 };

	return pebs_store_deliver(&store, &tables.mmu, &batch);
}

static void records_get_the_guests_counter_numbers(void **state)
{
	const struct pebs_record expected[] = { { 32 * BIT(48), 0x1000, BIT(5), 7 },
						{ 32 * BIT(48), 0x2000, BIT(5) | 1, 8 },
						{ 0 } };

	/* The third is of a counter that the guest does not have. */
	assert_int_equal(deliver(3).written, 2);
	assert_memory_equal(records, expected, sizeof(expected));
	assert_int_equal(ds->index, X86_BUFFER + 64);
}

static void delivery_obeys_threshold_and_maximum(void **state)
{
	struct pebs_delivery delivery;

	ds->threshold = X86_BUFFER + 64;
	ds->maximum = X86_BUFFER + 127;
	assert_false(deliver(1).at_threshold);
	assert_true(deliver(1).at_threshold);
	delivery = deliver(2);
	assert_true(delivery.at_threshold && delivery.written == 1);
	assert_int_equal(records[3].ip, 0);
}

static void a_record_is_split_between_pages_or_not_written(void **state)
{
	ds->index += PAGE - 16;
	*x86_entry(&tables, X86_BUFFER + PAGE, 12) = 0;
	assert_int_equal(deliver(1).written, 0);
	assert_int_equal(*x86_word(&tables, BUFFER_GPA + PAGE - 8), 0);

	x86_map(&tables, X86_BUFFER + PAGE, OTHER_GPA, PAGE, 12);
	assert_int_equal(deliver(1).written, 1);
	assert_int_equal(*x86_word(&tables, BUFFER_GPA + PAGE - 8), 0x1000);
	assert_int_equal(*x86_word(&tables, OTHER_GPA + 8), 7);
}

static void set_msr(uint32_t msr, uint64_t value)
{
	assert_true(pebs_pmu_write(&pmu, msr, value));
}

static uint64_t get_msr(uint32_t msr)
{
	uint64_t value = 0;

	assert_true(pebs_pmu_read(&pmu, msr, &value));
	return value;
}

static void start_counter(unsigned int counter, uint64_t period, bool precise)
{
	set_msr(MSR_A_PMC0 + counter, WRAP - period);
	set_msr(MSR_PERFEVTSEL0 + counter, PRECISE | (precise ? 0 : EVTSEL_INT));
	set_msr(MSR_PEBS_ENABLE, get_msr(MSR_PEBS_ENABLE) | (uint64_t)precise << counter);
	set_msr(MSR_PERF_GLOBAL_CTRL, get_msr(MSR_PERF_GLOBAL_CTRL) | BIT(counter));
	ds->reset[counter] = WRAP - period;
}

static enum pebs_outcome count(uint64_t events, bool user)
{
	const struct pebs_sample sample = { 0x401000, 99, user, events };

	return pebs_pmu_count(&pmu, &store, &tables.mmu, &sample);
}

static void the_model_hides_what_it_cannot_follow(void **state)
{
	struct cpuid cpuid = { 6, .leaves = { { 0, .ebx = 0x68747541 }, /* AMD */
					      { 1, .ecx = 0x21 },
					      { 7, 0, CPUID_HAS_SUBLEAF, .edx = 0x100010 },
					      { 7, 1, CPUID_HAS_SUBLEAF, .eax = 0x20010 },
					      { 0x40000001, .eax = 0x2888 },
					      { 0x80000001, .ecx = 5 } } };

	assert_int_equal(pebs_pmu_edit_cpuid(&cpuid), 0);
	assert_int_equal(cpuid.leaves[1].ecx, 1 | LEAF1_ECX_DTES64 | LEAF1_ECX_PDCM);
	assert_int_equal(cpuid.leaves[2].edx, 0x10);
	assert_int_equal(cpuid.leaves[3].eax, 0x10);
	assert_int_equal(cpuid.leaves[4].eax, 8);
	assert_int_equal(cpuid.leaves[5].ecx, 1);
}

static void msrs_take_what_hardware_takes(void **state)
{
	static const uint64_t refused[][2] = {
		{ MSR_PERF_CAPABILITIES, 0 },
		{ MSR_PERF_GLOBAL_STATUS, 0 },
		{ MSR_PERF_GLOBAL_CTRL, BIT(8) },
		{ MSR_PERF_GLOBAL_OVF_CTRL, BIT(35) },
		{ MSR_PEBS_ENABLE, BIT(32) },
		{ MSR_DS_AREA, BIT(57) },
		{ MSR_A_PMC0, WRAP },
		{ MSR_PERFEVTSEL0 + 8, 0 },
		{ MSR_FIXED_CTR0 + 3, 0 },
	};
	const struct pebs_pmu before = pmu;

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		assert_false(pebs_pmu_write(&pmu, (uint32_t)refused[i][0], refused[i][1]));
	assert_memory_equal(&pmu, &before, offsetof(struct pebs_pmu, interrupted));
	set_msr(MSR_PMC0 + 7, 0x80000000);
	assert_int_equal(get_msr(MSR_A_PMC0 + 7), 0xffff80000000);
}

static void counters_count_only_when_and_where_they_are_on(void **state)
{
	start_counter(2, 1000, true);
	set_msr(MSR_FIXED_CTR_CTRL, 0x010);
	count(1, false);
	set_msr(MSR_PERF_GLOBAL_CTRL, BIT(2) | BIT(33));
	count(10, false);
	count(100, true);
	set_msr(MSR_PERF_GLOBAL_CTRL, BIT(3));
	assert_false(pebs_pmu_is_counting(&pmu));
	count(1000, true);
	assert_int_equal(get_msr(MSR_PMC0 + 2), WRAP - 900);
	assert_int_equal(get_msr(MSR_FIXED_CTR0 + 1), 10);
}

static void many_overflows_make_one_record_and_one_interrupt(void **state)
{
	start_counter(1, 100, false);
	start_counter(3, 100, true);
	start_counter(6, 30, true);
	assert_int_equal(count(110, true), PEBS_RECORDED);
	assert_int_equal(ds->index, X86_BUFFER + 32);
	assert_int_equal(records[0].applicable_counters, BIT(3) | BIT(6));
	assert_int_equal(get_msr(MSR_PMC0 + 3), WRAP - 90);
	assert_int_equal(get_msr(MSR_PMC0 + 6), WRAP - 10);
	assert_int_equal(get_msr(MSR_PERF_GLOBAL_STATUS), STATUS_OVF_BUFFER | BIT(1));
	assert_true(pebs_pmu_wants_interrupt(&pmu));

	pmu.interrupted = true;
	count(110, true);
	assert_false(pebs_pmu_wants_interrupt(&pmu));
}

static void an_overflow_outlives_an_interrupt_for_an_empty_buffer(void **state)
{
	start_counter(0, 100, true);
	start_counter(1, 150, false);
	count(100, true);
	pmu.interrupted = true;
	/* The guest drains the buffer before the PMI arrives, and meanwhile counter 1 wraps. */
	ds->index = ds->base;
	count(50, true);
	set_msr(MSR_PERF_GLOBAL_OVF_CTRL, STATUS_OVF_BUFFER);
	assert_int_equal(get_msr(MSR_PERF_GLOBAL_STATUS), BIT(1));
	assert_true(pebs_pmu_wants_interrupt(&pmu));
	set_msr(MSR_PERF_GLOBAL_OVF_CTRL, BIT(1));
	assert_false(pebs_pmu_wants_interrupt(&pmu));
}

#define IDT	0x1000
#define HANDLER 0x1800
#define CODE	0x1900
#define STACK	0x1f00

static uint8_t *set_up_idt(void)
{
	uint8_t *page = (uint8_t *)x86_word(&tables, OTHER_GPA);

	x86_map(&tables, IDT, OTHER_GPA, PAGE, 12);
	*x86_word(&tables, OTHER_GPA + 13 * 16) = HANDLER | 0x10 << 16 | UINT64_C(0x8e) << 40;
	*x86_word(&tables, OTHER_GPA + CODE - IDT) = 0x330f;
	return page + HANDLER - IDT;
}

static bool plant(uint64_t idt_size)
{
	return rdpmc_plant_trap(&view, &tables.mmu, (struct guest_range){ IDT, idt_size });
}

static void the_trap_replaces_nothing_but_endbr64(void **state)
{
	uint8_t *handler = set_up_idt();

	assert_false(plant(PAGE));
	assert_int_equal(load_le(handler, 8), 0);
	memcpy(handler, "\xf3\x0f\x1e\xfa\x55", 6);
	assert_false(plant(13 * 16));
	assert_true(rdpmc_can_trap(&view, &tables.mmu, (struct guest_range){ IDT, PAGE }));
	assert_int_equal(handler[0], 0xf3);
	assert_true(plant(PAGE) && plant(PAGE));
	assert_memory_equal(handler, "\xe6\xe7\x66\x90\x55", 5);
}

static void only_the_kernels_rdpmc_is_emulated(void **state)
{
	/* The error code, RIP and CS of the fault, and ECX */
	static const uint64_t cases[][4] = {
		{ 8, CODE, 0x10, 0 },		{ 0, CODE + 1, 0x10, 0 },
		{ 0, 0x5000, 0x10, 0 },		{ 0, CODE, 0x33, 0 },
		{ 0, CODE, 0x10, BIT(30) | 3 }, { 0, CODE, 0x10, BIT(30) | 2 },
	};
	struct rdpmc_registers now;

	set_up_idt();
	set_msr(MSR_FIXED_CTR0 + 2, 0x123400005678);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const uint64_t frame[] = { cases[i][0], cases[i][1], cases[i][2], 0x10246, 0x7000 };

		memcpy(x86_word(&tables, OTHER_GPA + STACK - IDT), frame, sizeof(frame));
		now = (struct rdpmc_registers){ .rcx = cases[i][3], .rsp = STACK, .cs = 0x10 };
		assert_int_equal(rdpmc_emulate(&view, &tables.mmu, &pmu, &now),
				 i == ARRAY_SIZE(cases) - 1);
	}
	assert_true(now.rax == 0x5678 && now.rdx == 0x1234 && now.rip == CODE + 2 &&
		    now.rsp == 0x7000 && now.rflags == 0x246);
}

static void only_flags_that_iret_would_load_come_back(void **state)
{
	static const uint64_t cases[][2] = { { UINT64_MAX, 0x3c7fd7 }, { 0, 2 } };

	set_up_idt();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const uint64_t frame[] = { 0, CODE, 0x10, cases[i][0], 0x7000 };
		struct rdpmc_registers now = { .rsp = STACK, .cs = 0x10 };

		memcpy(x86_word(&tables, OTHER_GPA + STACK - IDT), frame, sizeof(frame));
		assert_true(rdpmc_emulate(&view, &tables.mmu, &pmu, &now));
		assert_int_equal(now.rflags, cases[i][1]);
	}
}

static uint64_t random_pointer(uint64_t *seed)
{
	static const uint64_t near[] = { 0, X86_AREA, X86_BUFFER, X86_BUFFER + 64 * KiB, BIT(47) };
	uint64_t choice = random_below(seed, ARRAY_SIZE(near) + 1);

	if (choice == ARRAY_SIZE(near))
		return random_next(seed);
	return near[choice] + random_below(seed, 2 * PAGE) - PAGE;
}

/* The rig checks each pin, and the sanitizers each access. */
static void random_areas_and_tables_harm_nothing(void **state)
{
	uint64_t seed = 1, outcomes[PEBS_DROPPED + 1] = { 0 };

	for (unsigned int round = 0; round < 20000; round++) {
		uint64_t *entry, saved;

		memset(x86_word(&tables, TABLES), 0, 4 * PAGE);
		tables = x86_tables(&rig->memory, TABLES, 4);
		x86_debug_store(&tables, AREA_GPA, BUFFER_GPA);
		start_counter(0, 1, true);
		entry = x86_entry(&tables, X86_BUFFER, 12 + 9 * (round % 4));
		saved = *entry;
		if (round % 3 == 0)
			*entry = (TABLES + random_below(&seed, 4 * PAGE)) | (saved & 1);
		store.address = round % 7 ? X86_AREA : random_pointer(&seed);
		ds->base = round & 4 ? random_pointer(&seed) : ds->base;
		ds->index = round & 8 ? random_pointer(&seed) : ds->index;
		ds->maximum = round & 16 ? random_pointer(&seed) : ds->maximum;
		ds->reset[0] = random_next(&seed);
		enable();
		outcomes[count(1000, true)]++;
		require(rig->held_bytes <= 2 * MiB + 16 * PAGE && pmu.counters[0] < WRAP);
	}
	assert_true(outcomes[PEBS_RECORDED] > 1000 && outcomes[PEBS_DROPPED] > 1000);
}

int main(void)
{
#define test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		test(pages_of_each_size_translate_at_each_depth),
		test(other_modes_of_paging),
		test(a_view_notices_a_change_at_any_level),
		test(an_enable_pins_all_but_the_top_table),
		test(the_pins_follow_the_buffer),
		test(records_get_the_guests_counter_numbers),
		test(delivery_obeys_threshold_and_maximum),
		test(a_record_is_split_between_pages_or_not_written),
		test(the_model_hides_what_it_cannot_follow),
		test(msrs_take_what_hardware_takes),
		test(counters_count_only_when_and_where_they_are_on),
		test(many_overflows_make_one_record_and_one_interrupt),
		test(an_overflow_outlives_an_interrupt_for_an_empty_buffer),
		test(the_trap_replaces_nothing_but_endbr64),
		test(only_the_kernels_rdpmc_is_emulated),
		test(only_flags_that_iret_would_load_come_back),
		test(random_areas_and_tables_harm_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
