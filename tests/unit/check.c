// SPDX-License-Identifier: Apache-2.0
/* The verdicts for hosts that the lab cannot be, and the list of CPUs with SPE's erratum. */
#include "vmm/check/check.h"

#include "arch/arm64/spe/errata.h"
#include "arch/common/kernel_config.h"
#include "unit.h"

static struct vmm_check check;

/* A host on which all is well, but for @name. */
static void judge(const char *precise, const char *name, enum vmm_check_status status)
{
	bool arm64 = strcmp(precise, "host.spe") == 0;
	const char *const names[] = { "host.kvm",
				      "host.pmu",
				      precise,
				      "host.memlock",
				      "kernel.config",
				      "kernel.perf",
				      arm64 ? "kernel.spe" : "kernel.pebs",
				      arm64 ? "host.errata" : NULL,
				      "host.sources" };

	check.count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(names) && names[i]; i++) {
		if (strcmp(names[i], name) == 0)
			check_add(&check, names[i], status, "the cause\nthe cure");
		else
			check_add(&check, names[i], VMM_CHECK_YES, "fine");
	}
	check_workflows(&check);
}

/* The first letters of the verdicts on stat, record, mem and c2c */
static void assert_verdicts(const char *expected)
{
	char letters[5] = "";

	for (size_t i = 0; i < 4; i++)
		letters[i] =
			vmm_check_status_name(vmm_check_status(&check, check.count - 4 + i))[0];
	assert_string_equal(letters, expected);
}

static void test_verdicts(void **state)
{
	static const struct {
		const char *name;
		enum vmm_check_status status;
		const char *verdicts;
	} cases[] = {
		{ "", VMM_CHECK_YES, "yyyy" },
		{ "host.kvm", VMM_CHECK_NO, "nnnn" },
		{ "host.kvm", VMM_CHECK_LIMITED, "llll" },
		{ "kernel.perf", VMM_CHECK_NO, "nnnn" },
		{ "kernel.config", VMM_CHECK_UNKNOWN, "uuuu" },
		{ "host.memlock", VMM_CHECK_LIMITED, "yyll" },
		{ "host.sources", VMM_CHECK_LIMITED, "yyyl" },
		{ "host.memlock", VMM_CHECK_NO, "yynn" },
		{ "kernel.spe", VMM_CHECK_NO, "yynn" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		judge("host.spe", cases[i].name, cases[i].status);
		assert_verdicts(cases[i].verdicts);
	}
	assert_contains(vmm_check_detail(&check, check.count - 1), "because of kernel.spe");
	assert_string_equal(vmm_check_cure(&check, check.count - 1), "the cure");
	assert_contains(vmm_check_detail(&check, check.count - 3), "without SPE or PEBS");
	assert_null(vmm_check_name(&check, check.count));
}

static void test_pebs_has_no_data_addresses(void **state)
{
	judge("host.pebs", "", VMM_CHECK_YES);
	assert_verdicts("yynn");
	assert_contains(vmm_check_detail(&check, check.count - 3), "--pebs");
	judge("host.pebs", "host.pmu", VMM_CHECK_NO);
	assert_verdicts("llnn");
}

static void test_errata(void **state)
{
	assert_string_equal(spe_erratum_cpu(0x413fd0c1), "Neoverse N1");
	assert_string_equal(spe_erratum_cpu(0x410fd840), "Neoverse V3");
	assert_null(spe_erratum_cpu(0x410fd841));
	assert_null(spe_erratum_cpu(0x411fd840));
	assert_null(spe_erratum_cpu(0x480fd0c0));
}

static void test_symbols(void **state)
{
	char text[] = "CONFIG_A=y\n# CONFIG_B=y\nCONFIG_CC=y\nCONFIG_C=m\nCONFIG_D=";
	struct kernel_config config = { { (uint8_t *)text, strlen(text) } };

	for (size_t i = 0; i < 5; i++)
		assert_int_equal(kernel_config_get(&config, &"ABCDE"[i], 1), "ynmnn"[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_verdicts),
		cmocka_unit_test(test_pebs_has_no_data_addresses),
		cmocka_unit_test(test_errata),
		cmocka_unit_test(test_symbols),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
