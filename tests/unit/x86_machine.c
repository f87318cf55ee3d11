// SPDX-License-Identifier: Apache-2.0
/* CPUID, the firmware's tables, the PMU's filter and the PC's devices. */
#include <time.h>

#include "arch/x86/acpi.h"
#include "arch/x86/aml.h"
#include "arch/x86/cpuid.h"
#include "arch/x86/layout.h"
#include "arch/x86/mptable.h"
#include "arch/x86/pmu_filter.h"
#include "devices/cmos.h"
#include "devices/i8042.h"
#include "unit.h"

static struct error err;

/* Hosts with two threads a core, as KVM lists them. */
static const struct cpuid intel = {
	.count = 8,
	.leaves = { { 0, 0, 0, 0x1f, 0x756e6547 },
		    { 1, 0, 0, 0x606a6, 0x2a400800, 0x8015, 0x10200001 },
		    { 4, 0, 1, 0x7c004121 },
		    { 4, 1, 1, 0x7c0fc163 },
		    { 4, 2, 1, 0 },
		    { 0xa, 0, 0, 0x08300802, 0, 0, 0x8603 },
		    { 0xb, 0, 1, 1, 2, 0x100, 0x2a },
		    { 0x80000008, 0, 0, 0x303934 } },
};

static const struct cpuid amd = {
	.count = 8,
	.leaves = { { 0, 0, 0, 0x10, 0x68747541 },
		    { 1, 0, 0, 0xa00f11, 0x2a400800 },
		    { 0x80000001, 0, 0, 0, 0, 0x00c00401 },
		    { 0x80000008, 0, 0, 0x3030, 0, 0x703f },
		    { 0x8000001d, 0, 1, 0x4121 },
		    { 0x8000001d, 1, 1, 0x3c163 },
		    { 0x8000001e, 0, 0, 0x2a, 0x115, 0x100 },
		    { 0x80000022, 0, 0, 1, 6 } },
};

static void assert_leaf(const struct cpuid *cpuid, uint32_t function, uint32_t index, uint32_t eax,
			uint32_t ebx, uint32_t ecx, uint32_t edx)
{
	struct cpuid_leaf leaf = cpuid_get(cpuid, function, index);

	if (leaf.eax != eax || leaf.ebx != ebx || leaf.ecx != ecx || leaf.edx != edx)
		fail_msg("leaf %#x.%u is %#x %#x %#x %#x", function, index, leaf.eax, leaf.ebx,
			 leaf.ecx, leaf.edx);
}

static void intel_topology(void **state)
{
	struct cpuid cpuid = intel;

	assert_int_equal(cpuid_set_topology(&cpuid, 5, 6, false), 0);
	assert_leaf(&cpuid, 1, 0, 0x606a6, 0x05080800, 0x8015, 0x10200001);
	assert_leaf(&cpuid, 4, 0, 0x1c000121, 0, 0, 0);
	assert_leaf(&cpuid, 4, 1, 0x1c01c163, 0, 0, 0);
	assert_leaf(&cpuid, 4, 2, 0, 0, 0, 0);
	for (uint32_t function = 0xb; function <= 0x1f; function += 0x14) {
		assert_leaf(&cpuid, function, 0, 0, 1, 0x100, 5);
		assert_leaf(&cpuid, function, 1, 3, 6, 0x201, 5);
		assert_leaf(&cpuid, function, 2, 0, 0, 2, 5);
	}

	assert_int_equal(cpuid_set_topology(&cpuid, 254, 255, false), 0);
	assert_int_equal(cpuid_get(&cpuid, 1, 0).ebx, 0xfeff0800);
	assert_int_equal(cpuid_get(&cpuid, 4, 1).eax, 0xfc3fc163);
	assert_int_equal(cpuid_set_topology(&cpuid, 0, 1, false), 0);
	assert_leaf(&cpuid, 1, 0, 0x606a6, 0x00010800, 0x8015, 0x00200001);

	cpuid = intel;
	cpuid.count = CPUID_MAX_LEAVES;
	assert_int_equal(cpuid_set_topology(&cpuid, 0, 1, false), -E2BIG);
}

static void pairs_of_threads(void **state)
{
	struct cpuid cpuid = intel;

	assert_int_equal(cpuid_set_topology(&cpuid, 5, 6, true), 0);
	assert_leaf(&cpuid, 4, 0, 0x0c004121, 0, 0, 0);
	assert_leaf(&cpuid, 0xb, 0, 1, 2, 0x100, 5);
	assert_leaf(&cpuid, 0xb, 1, 3, 6, 0x201, 5);
	assert_int_equal(cpuid_set_topology(&cpuid, 0, 1, true), 0);
	assert_leaf(&cpuid, 0xb, 0, 0, 1, 0x100, 0);

	cpuid = amd;
	assert_int_equal(cpuid_set_topology(&cpuid, 5, 6, true), 0);
	assert_leaf(&cpuid, 0x8000001d, 0, 0x4121, 0, 0, 0);
	assert_leaf(&cpuid, 0x8000001e, 0, 5, 0x102, 0, 0);
}

static void amd_topology(void **state)
{
	struct cpuid cpuid = amd;

	assert_int_equal(cpuid_set_topology(&cpuid, 5, 6, false), 0);
	assert_leaf(&cpuid, 1, 0, 0xa00f11, 0x05060800, 0, 0x10000000);
	assert_leaf(&cpuid, 0xb, 1, 3, 6, 0x201, 5);
	assert_null(cpuid_find(&cpuid, 0x1f, 0));
	assert_leaf(&cpuid, 0x80000001, 0, 0, 0, 0x00c00403, 0);
	assert_leaf(&cpuid, 0x80000008, 0, 0x3030, 0, 0x3005, 0);
	assert_leaf(&cpuid, 0x8000001d, 0, 0x121, 0, 0, 0);
	assert_leaf(&cpuid, 0x8000001d, 1, 0x14163, 0, 0, 0);
	assert_leaf(&cpuid, 0x8000001e, 0, 5, 5, 0, 0);
}

static void the_pmu_is_seen_and_hidden(void **state)
{
	struct cpuid a = amd, i = intel;

	assert_true(cpuid_has_pmu(&a) && cpuid_has_pmu(&i));
	cpuid_hide_pmu(&a);
	cpuid_hide_pmu(&i);
	cpuid_hide_debug_store(&i);
	assert_false(cpuid_has_pmu(&a) || cpuid_has_pmu(&i));
	assert_leaf(&i, 1, 0, 0x606a6, 0x2a400800, 1, 0x10000001);
	assert_leaf(&i, 0xa, 0, 0, 0, 0, 0);
	assert_leaf(&a, 0x80000001, 0, 0, 0, 0x00400001, 0);
	assert_leaf(&a, 0x80000022, 0, 0, 0, 0, 0);
	assert_int_equal(cpuid_physical_bits(&intel), 48);
}

static void amx_is_shown_only_with_its_registers(void **state)
{
	struct cpuid cpuid = { 3, .leaves = { { 7, 0, 1, .edx = 0x03c00010 },
					      { 7, 1, 1, 0x00200030, .edx = 0x4100 },
					      { 0xd, 0, 1, 0x602e7 } } };

	cpuid_hide_unusable_amx(&cpuid);
	assert_leaf(&cpuid, 7, 0, 0, 0, 0, 0x03c00010);
	cpuid.leaves[2].eax = 0x2e7;
	cpuid_hide_unusable_amx(&cpuid);
	assert_leaf(&cpuid, 7, 0, 0, 0, 0, 0x00800010);
	assert_leaf(&cpuid, 7, 1, 0x30, 0, 0, 0x4000);
}

static int filter_of(const char *list, struct pmu_filter *filter)
{
	const struct host_pmu pmu = { .root = "/nonexistent", .name = "cpu" };
	struct pmu_events events;

	assert_int_equal(host_pmu_parse_events(&pmu, list, &events, &err), 0);
	return pmu_filter_build(filter, &events, &err);
}

static void the_filter_covers_fixed_counters(void **state)
{
	static const uint64_t expected[] = { 0x81d0, 0xc4, 0xc5, 0x3c };
	struct pmu_filter filter;

	assert_int_equal(filter_of("r81d0,0xc4-0xc5,0x3c,0xc4", &filter), 0);
	assert_int_equal(filter.nr_events, ARRAY_SIZE(expected));
	assert_memory_equal(filter.events, expected, sizeof(expected));
	assert_int_equal(filter.fixed_counters, 2);
	assert_int_equal(filter_of("0xc0,0x300", &filter), 0);
	assert_int_equal(filter.fixed_counters, 5);
	assert_int_equal(filter_of("0x1000-0x112b", &filter), 0);
	assert_int_equal(filter.fixed_counters, 0);
	assert_int_equal(filter_of("0x1000-0x112c", &filter), -E2BIG);
}

static uint8_t sum(const uint8_t *bytes, size_t size)
{
	uint8_t total = 0;

	while (size--)
		total += *bytes++;
	return total;
}

static void the_mp_table_lists_every_cpu(void **state)
{
	for (unsigned int nr_cpus = 1; nr_cpus <= X86_MAX_VCPUS; nr_cpus++) {
		uint8_t area[MPTABLE_SIZE];
		const uint8_t *table, *entry;
		unsigned int seen[5] = { 0 };

		assert_int_equal(mptable_build(nr_cpus, area, sizeof(area), &err), 0);
		assert_memory_equal(area, "_MP_", 4);
		assert_int_equal(sum(area, 16), 0);
		table = area + load_le(area + 4, 4) - MPTABLE_BASE;
		assert_memory_equal(table, "PCMP", 4);
		assert_int_equal(sum(table, load_le(table + 4, 2)), 0);
		assert_int_equal(load_le(table + 36, 4), 0xfee00000);

		entry = table + 44;
		for (uint64_t i = 0; i < load_le(table + 34, 2); i++, entry += *entry ? 8 : 20) {
			require(*entry < ARRAY_SIZE(seen));
			if (*entry == 0)
				assert_true(entry[1] == i && entry[3] == (i ? 1 : 3));
			seen[*entry]++;
		}
		assert_ptr_equal(entry, table + load_le(table + 4, 2));
		assert_memory_equal(seen, ((unsigned int[]){ nr_cpus, 1, 1, 23, 2 }), sizeof(seen));
	}
}

static void tables_never_overrun(void **state)
{
	const struct acpi_machine machine = { .nr_cpus = 2 };
	bool acpi_fits = false, mp_fits = false;

	for (size_t size = 1; size < 1024; size++) {
		auto_free uint8_t *area = malloc(size);

		require(area);
		acpi_fits = acpi_build(&machine, area, size, &err) == 0;
		mp_fits = mptable_build(2, area, size, &err) == 0;
		assert_false(size < 200 && (acpi_fits || mp_fits));
	}
	assert_true(acpi_fits && mp_fits);
}

static void a_package_length_counts_itself(void **state)
{
	static const uint32_t cases[][3] = {
		/* bytes inside, bytes of length, and what those are */
		{ 62, 1, 0x3f },
		{ 63, 2, 0x0441 },
		{ 4093, 2, 0xff4f },
		{ 4094, 3, 0x010081 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint8_t bytes[5000];
		struct table_writer out = { bytes, sizeof(bytes) };
		size_t mark = aml_scope(&out, "X");

		table_pad(&out, mark + cases[i][0]);
		aml_end(&out, mark);
		assert_int_equal(load_le(bytes + mark, cases[i][1]), cases[i][2]);
		assert_int_equal(bytes[mark + cases[i][1]], 'X');
	}
}

static uint64_t cmos_get(struct cmos *cmos, uint8_t index)
{
	cmos_ops.write(cmos, 0, 1, index);
	return cmos_ops.read(cmos, 1, 1);
}

static void cmos_set(struct cmos *cmos, uint8_t index, uint8_t value)
{
	cmos_ops.write(cmos, 0, 2, (uint64_t)value << 8 | index);
}

static void the_clock_is_set_and_read_in_every_mode(void **state)
{
	/* Thursday 29 February 2024, 13:45, by way of a 29 February that 2023 lacks */
	static const uint8_t writes[][2] = {
		{ 0xb, 0x82 }, { 0x32, 0x20 }, { 9, 0x23 }, { 8, 0x02 }, { 7, 0x29 },
		{ 9, 0x24 },   { 4, 0x13 },    { 2, 0x45 }, { 0, 0x00 }, { 0xb, 0x02 },
	};
	struct cmos cmos;

	cmos_init(&cmos);
	for (size_t i = 0; i < ARRAY_SIZE(writes); i++)
		cmos_set(&cmos, writes[i][0], writes[i][1]);
	assert_in_range(time(NULL) + cmos.state.offset, 1709214300 - 1, 1709214300 + 30);
	assert_int_equal(cmos_get(&cmos, 0x80 | 7), 0x29);
	assert_int_equal(cmos_get(&cmos, 6), 5);

	cmos_set(&cmos, 0xb, 0x04);
	assert_int_equal(cmos_get(&cmos, 4), 0x80 | 1);
	assert_int_equal(cmos_get(&cmos, 2), 45);
	cmos_set(&cmos, 4, 12);
	cmos_set(&cmos, 0xb, 0x06);
	assert_int_equal(cmos_get(&cmos, 4), 0);
	assert_int_equal(cmos_get(&cmos, 7), 29);
}

static void the_clock_survives_nonsense(void **state)
{
	uint64_t seed = 5;
	struct cmos cmos;

	cmos_init(&cmos);
	cmos_set(&cmos, 0x7f, 0x5a);
	for (int i = 0; i < 50000; i++) {
		cmos_set(&cmos, i % 8 ? (uint8_t)random_below(&seed, 14) : CMOS_CENTURY,
			 (uint8_t)random_next(&seed));
		cmos_get(&cmos, (uint8_t)random_next(&seed));
	}
	assert_int_equal(cmos_get(&cmos, 0xd), 0x80);
	assert_int_equal(cmos_get(&cmos, 0x7f), 0x5a);
}

static void only_the_right_values_stop_the_machine(void **state)
{
	for (uint64_t value = 0; value < 256; value++) {
		struct pc_power keyboard = { 0 }, acpi = { 0 };
		struct i8042 i8042;

		i8042_init(&i8042, (struct irq_line){ 0 }, &keyboard);
		i8042_command_ops.write(&i8042, 0, 1, value);
		acpi_sleep_ops.write(&acpi, 0, 1, value);
		assert_int_equal(keyboard.request, value == 0xfe ? PC_POWER_RESET : PC_POWER_ON);
		assert_int_equal(acpi.request, (value & 0x3c) == 0x34 ? PC_POWER_OFF : PC_POWER_ON);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(intel_topology),
		cmocka_unit_test(amd_topology),
		cmocka_unit_test(pairs_of_threads),
		cmocka_unit_test(the_pmu_is_seen_and_hidden),
		cmocka_unit_test(amx_is_shown_only_with_its_registers),
		cmocka_unit_test(the_filter_covers_fixed_counters),
		cmocka_unit_test(the_mp_table_lists_every_cpu),
		cmocka_unit_test(tables_never_overrun),
		cmocka_unit_test(a_package_length_counts_itself),
		cmocka_unit_test(the_clock_is_set_and_read_in_every_mode),
		cmocka_unit_test(the_clock_survives_nonsense),
		cmocka_unit_test(only_the_right_values_stop_the_machine),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
