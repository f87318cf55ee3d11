// SPDX-License-Identifier: Apache-2.0
/* The kernel's command line: how it is read, and how it is put together. */
#include "arch/common/cmdline.h"

#include "arch/common/machine.h"
#include "unit.h"
#include "vmm/config/options.h"

static struct error err;

static void words_are_found_as_linux_finds_them(void **state)
{
	assert_true(cmdline_has("a\tpci=off\n", "pci=off"));
	assert_true(cmdline_has("quiet  \"root=/dev/vda1\"", "root="));
	assert_true(cmdline_has("\"pci=off\" --x", "pci=off"));
	assert_false(cmdline_has(" nfsroot=a -- root=b", "root="));
	assert_false(cmdline_has("xpci=off pci=offf a=\"b pci=off c\"", "pci=off"));
	assert_false(cmdline_has(NULL, "root="));
}

static void check_line(const char *cmdline, const char *expected)
{
	struct vm_config config;
	const struct machine machine = { &config.machine, .ip_argument = " ip=ours",
					 .root_arguments = "root=r" };
	char line[64];

	config_init(&config);
	require(config_set(&config, "append", "more", &err) == 0);
	require(!cmdline || config_set(&config, "cmdline", cmdline, &err) == 0);
	assert_int_equal(
		machine_command_line(&machine, "default", "needed", line, strlen(expected), &err),
		-E2BIG);
	assert_int_equal(machine_command_line(&machine, "default", "needed", line,
					      strlen(expected) + 1, &err),
			 0);
	assert_string_equal(line, expected);
	config_free(&config);
}

static void what_devices_need_goes_before_the_words_for_init(void **state)
{
	check_line(NULL, "default needed ip=ours root=r more");
	check_line("", "needed ip=ours root=r more");
	check_line("a  ip=theirs", "a  ip=theirs needed root=r more");
	check_line("a=\"b -- c\" -- d", "a=\"b -- c\" needed ip=ours root=r more -- d");
}

static enum virtio_transport_kind transport_for(const char *option, const char *line,
						const char *chosen)
{
	enum virtio_transport_kind transport;
	struct vm_config config;

	config_init(&config);
	require(config_set(&config, "kernel", "k", &err) == 0 &&
		config_set(&config, option, line, &err) == 0);
	require(!chosen || config_set(&config, "transport", chosen, &err) == 0);
	require(config_finish(&config, &err) == 0);
	transport = config.machine.transport;
	config_free(&config);
	return transport;
}

static void without_pci_the_transport_is_mmio(void **state)
{
	assert_int_equal(transport_for("cmdline", "acpi=off", NULL), VIRTIO_OVER_PCI);
	assert_int_equal(transport_for("cmdline", "pci=off", NULL), VIRTIO_OVER_MMIO);
	assert_int_equal(transport_for("append", "pci=off", NULL), VIRTIO_OVER_MMIO);
	assert_int_equal(transport_for("append", "pci=off", "pci"), VIRTIO_OVER_PCI);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(words_are_found_as_linux_finds_them),
		cmocka_unit_test(what_devices_need_goes_before_the_words_for_init),
		cmocka_unit_test(without_pci_the_transport_is_mmio),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
