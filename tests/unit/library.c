// SPDX-License-Identifier: Apache-2.0
/* vmm.h, as far as it goes without a guest. */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>

#include "unit.h"
#include "vmm/vm.h"

static int set_up(void **state)
{
	return vmm_create((struct vmm **)state);
}

static int tear_down(void **state)
{
	vmm_destroy(*state);
	return 0;
}

static void every_option_is_described_and_takes_its_default(void **state)
{
	size_t i;

	for (i = 0; vmm_option_name(i); i++) {
		assert_true(strlen(vmm_option_help(i)) > 10);
		if (vmm_option_default(i) || !vmm_option_argument(i))
			assert_int_equal(
				vmm_set_option(*state, vmm_option_name(i), vmm_option_default(i)),
				0);
	}
	assert_true(i >= 16);
	assert_null(vmm_option_help(i));
}

static void bad_values_name_the_option(void **state)
{
	static const char *const cases[][3] = {
		{ "cpus", "0", "--cpus: 0 is not between 1 and" },
		{ "memory", "lots", "--memory: 'lots' is not a size" },
		{ "memory", "512K", "is not between 2M and 64T" },
		{ "pin-window", "4K", "is not between 64K and 1G" },
		{ "pin", "some", "one of on-demand|all|off" },
		{ "spe", "maybe", "neither true nor false" },
		{ "kernel", NULL, "--kernel needs a value" },
		{ "kernel", "", "is empty" },
		{ "colour", "red", "there is no option --colour" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		assert_true(vmm_set_option(*state, cases[i][0], cases[i][1]) < 0);
		assert_contains(vmm_error(), cases[i][2]);
	}
}

static void a_new_vm_is_not_running(void **state)
{
	uint64_t value = 1;

	assert_int_equal(vmm_stop(*state), -ESRCH);
	assert_int_equal(vmm_wait(*state, -1), -ESRCH);
	assert_int_equal(vmm_console_input(*state, "x", 1), -ESRCH);
	assert_int_equal(vmm_get_stop_reason(*state), VMM_STOP_NONE);
	assert_int_equal(vmm_get_counter(*state, "pin.peak_bytes", &value), 0);
	assert_int_equal(value, 0);
	assert_int_equal(vmm_get_counter(*state, "pin", &value), -ENOENT);
}

static int count_fds(void)
{
	int count = 0;

	for (int fd = 0; fd < 256; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

static void a_failed_start_leaves_it_new(void **state)
{
	int fds = count_fds();

	assert_int_equal(vmm_start(*state), -EINVAL);
	assert_contains(vmm_error(), "--kernel FILE");
	assert_int_equal(vmm_set_option(*state, "kernel", "/nonexistent"), 0);
	assert_true(vmm_start(*state) < 0);
	assert_int_equal(vmm_set_option(*state, "cpus", "2"), 0);
	assert_int_equal(count_fds(), fds);
}

static void a_failed_start_forgets_what_options_implied(void **state)
{
	struct vmm *vm = *state;

	assert_int_equal(vmm_set_option(vm, "kernel", "/nonexistent"), 0);
	assert_int_equal(vmm_set_option(vm, "spe", NULL), 0);
	assert_true(vmm_start(vm) < 0);
	assert_false(vm->config.machine.pmu);
}

static void shares_come_back_as_they_were_parsed(void **state)
{
	const char *dir, *guest;

	assert_int_equal(vmm_set_option(*state, "share", "a,b"), 0);
	assert_int_equal(vmm_set_option(*state, "share", "c:/d,--,guest=/e"), 0);
	assert_int_equal(vmm_get_share(*state, 0, &dir, &guest), 0);
	assert_string_equal(dir, "a,b");
	assert_null(guest);
	assert_int_equal(vmm_get_share(*state, 1, &dir, &guest), 0);
	assert_string_equal(dir, "c:/d");
	assert_string_equal(guest, "/e");
	assert_int_equal(vmm_get_share(*state, 2, &dir, &guest), -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(every_option_is_described_and_takes_its_default,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(bad_values_name_the_option, set_up, tear_down),
		cmocka_unit_test_setup_teardown(shares_come_back_as_they_were_parsed, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_new_vm_is_not_running, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_failed_start_forgets_what_options_implied, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_failed_start_leaves_it_new, set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
