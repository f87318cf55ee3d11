// SPDX-License-Identifier: Apache-2.0
#include "base/units.h"

#include "unit.h"

static struct error err;

static void sizes_as_people_type_them(void **state)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} cases[] = {
		{ "512M", 512 * MiB },	 { "512MiB", 512 * MiB },
		{ "512 mb", 512 * MiB }, { "2g", 2 * GiB },
		{ "1.5G", 1536 * MiB },	 { ".5Gi", 512 * MiB },
		{ " 64k\r\n", 65536 },	 { "100B", 100 },
		{ "256", 256 * MiB },	 { "0", 0 },
		{ "010", 10 * MiB },	 { "1T", TiB },
	};
	uint64_t bytes;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(parse_size(cases[i].text, MiB, &bytes, &err), 0);
		assert_int_equal(bytes, cases[i].bytes);
	}
}

static void bad_sizes_change_nothing(void **state)
{
	static const char *const bad[] = {
		"", "M", "-1", "1.2.3", "1,5G", "5X", "1G1", "0x10", "."
	};
	uint64_t bytes = 7;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_equal(parse_size(bad[i], 1, &bytes, &err), -EINVAL);
		assert_contains(err.text, "is not a size\nwrite it like");
	}
	assert_int_equal(parse_size("18446744073709551616", 1, &bytes, &err), -ERANGE);
	assert_int_equal(parse_size("16777216T", 1, &bytes, &err), -ERANGE);
	assert_int_equal(bytes, 7);
}

static void durations(void **state)
{
	static const struct {
		const char *text;
		uint64_t ms;
	} cases[] = {
		{ "500ms", 500 }, { "2s", 2000 },     { "5m", 300000 },	    { "1.5 min", 90000 },
		{ "30", 30000 },  { "1m30s", 90000 }, { "1h 1s", 3601000 }, { "0", 0 },
	};
	static const char *const bad[] = { "", "s", "1 2", "1.2.3", "-1s", "5 parsecs", "1:30" };
	uint64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(parse_duration(cases[i].text, &ns, &err), 0);
		assert_int_equal(ns, cases[i].ms * NS_PER_MS);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(parse_duration(bad[i], &ns, &err), -EINVAL);
	assert_int_equal(parse_duration("999999d", &ns, &err), -ERANGE);
}

static void cpu_lists(void **state)
{
	static const char *const bad[] = { "", "3-1", "a", "1-", "-1", "1;2" };
	cpu_set_t cpus;

	assert_int_equal(parse_cpu_list(" 8, 0 - 3,10-11,1023\n", &cpus, &err), 0);
	assert_string_equal(cpu_list_text(&cpus).text, "0-3,8,10-11,1023");
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(parse_cpu_list(bad[i], &cpus, &err), -EINVAL);
	assert_int_equal(parse_cpu_list("0-1024", &cpus, &err), -ERANGE);
}

static void printed_sizes_read_back(void **state)
{
	uint64_t seed = 1, bytes;

	assert_string_equal(size_text(2112 * KiB).text, "2112K");
	for (int i = 0; i < 1000; i++) {
		uint64_t size = random_below(&seed, MiB) << random_below(&seed, 44);

		assert_int_equal(parse_size(size_text(size).text, 1, &bytes, &err), 0);
		assert_int_equal(bytes, size);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_as_people_type_them),
		cmocka_unit_test(bad_sizes_change_nothing),
		cmocka_unit_test(durations),
		cmocka_unit_test(cpu_lists),
		cmocka_unit_test(printed_sizes_read_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
