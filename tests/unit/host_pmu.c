// SPDX-License-Identifier: Apache-2.0
/* Against a made-up sysfs of a big.LITTLE host, which the lab cannot emulate. */
#include "arch/common/host_pmu.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/units.h"
#include "unit.h"

static char root[] = "/tmp/vmm-sysfs-XXXXXX";
static struct host_pmu pmu;
static struct error err;

static void create(const char *name, const char *text)
{
	char path[256];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", root, name);
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	file = fopen(path, "w");
	require(file);
	fprintf(file, "%s\n", text);
	fclose(file);
}

static int set_up(void **state)
{
	require(mkdtemp(root));
	create("software/type", "1");
	create("armv8_cortex_a55/type", "8");
	create("armv8_cortex_a55/cpus", "0-3");
	create("armv8_cortex_a76/type", "9");
	create("armv8_cortex_a76/cpus", "4-7");
	create("armv8_cortex_a76/events/cpu_cycles", "event=0x0011");
	create("armv8_cortex_a76/events/l1d_cache", "event=0x0004");
	create("armv8_cortex_a76/events/remote_access", "event=0x0031");
	create("arm_spe_0/type", "10");
	create("arm_spe_0/cpumask", "6-7");
	return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *where)
{
	return remove(path);
}

static int tear_down(void **state)
{
	return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static int choose(const char *prefix, const char *file, const char *cpus)
{
	cpu_set_t within;

	assert_int_equal(parse_cpu_list(cpus, &within, &err), 0);
	return host_pmu_choose(&pmu, root, prefix, file, &within) ?: pmu.type;
}

static void the_pmu_follows_the_affinity(void **state)
{
	assert_int_equal(choose("", "cpus", "0-7"), 9);
	assert_int_equal(choose("", "cpus", "0-5"), 8);
	assert_int_equal(choose("", "cpus", "0"), 8);
	assert_int_equal(choose("", "cpus", "8"), -ENXIO);
	assert_int_equal(choose("arm_spe_", "cpumask", "0-7"), 10);
	assert_int_equal(choose("arm_spe_", "cpumask", "0-3"), -ENXIO);
	assert_int_equal(choose("arm_dsu", "cpumask", "0-7"), -ENOENT);
}

static void events_by_name_number_and_range(void **state)
{
	static const struct pmu_event_range expected[] = {
		{ 0x11, 0x11 }, { 4, 4 },	{ 0x31, 0x31 }, { 0x1b, 0x1b },
		{ 17, 17 },	{ 0x20, 0x2f }, { 0, 0xffff },
	};
	struct pmu_events events;

	choose("", "cpus", "4");
	assert_int_equal(host_pmu_parse_events(
				 &pmu, "cycles, L1D_CACHE,remote_access r1b,17,0x20-0x2F,0-65535,",
				 &events, &err),
			 0);
	assert_int_equal(events.count, ARRAY_SIZE(expected));
	assert_memory_equal(events.ranges, expected, sizeof(expected));
}

static void bad_events_are_named(void **state)
{
	static const char *const bad[] = { "nope", "0x10000", "5-4", "5-", "../type", "r", "0x" };
	struct pmu_events events;

	choose("", "cpus", "4");
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_equal(host_pmu_parse_events(&pmu, bad[i], &events, &err), -EINVAL);
		assert_contains(err.text, bad[i]);
	}
	assert_int_equal(host_pmu_parse_events(&pmu, " , ", &events, &err), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_pmu_follows_the_affinity),
		cmocka_unit_test(events_by_name_number_and_range),
		cmocka_unit_test(bad_events_are_named),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
