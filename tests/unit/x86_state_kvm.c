// SPDX-License-Identifier: Apache-2.0
/* Saving a machine that is busy, and loading it back, on this host's KVM. */
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "unit.h"
#include "vmm/snapshot/state.h"

#ifndef GUEST
#define GUEST "x86-snapshot" /* the build gives its path */
#endif

#define RAM_SIZE (4 * MiB)

struct bench {
	struct vmm *vm;
	int console[2];
	char disk[64];
	struct state_buffer state;
	uint8_t ram[RAM_SIZE];
};

struct report {
	unsigned long round, ns;
};

static int set_up(void **state)
{
	struct bench *bench = calloc(1, sizeof(*bench));
	auto_close int fd = -1;

	require(bench && vmm_create(&bench->vm) == 0 && pipe(bench->console) == 0);
	strcpy(bench->disk, "/tmp/vmm-state-XXXXXX");
	fd = mkstemp(bench->disk);
	for (uint64_t sector[64] = { 0 }; sector[0] < 8; sector[0]++)
		require(write(fd, sector, sizeof(sector)) == sizeof(sector));
	*state = bench;
	return 0;
}

static int tear_down(void **state)
{
	struct bench *bench = *state;

	vmm_destroy(bench->vm);
	unlink(bench->disk);
	close(bench->console[0]);
	close(bench->console[1]);
	free(bench->state.bytes);
	free(bench);
	return 0;
}

static void start(struct bench *bench, const char *transport)
{
	char disk[80];

	if (access("/dev/kvm", R_OK | W_OK) < 0) {
		print_message("/dev/kvm cannot be used\n");
		skip();
	}
	snprintf(disk, sizeof(disk), "%s,ro", bench->disk);
	if (vmm_set_option(bench->vm, "kernel", GUEST) ||
	    vmm_set_option(bench->vm, "memory", "4M") || vmm_set_option(bench->vm, "cpus", "2") ||
	    vmm_set_option(bench->vm, "disk", disk) ||
	    vmm_set_option(bench->vm, "transport", transport) ||
	    vmm_set_streams(bench->vm, -1, bench->console[1], -1) || vmm_start(bench->vm))
		fail_msg("%s", vmm_error());
}

static struct report ask(const struct bench *bench)
{
	struct pollfd output = { bench->console[0], POLLIN, 0 };
	char line[128] = "", *end;
	struct report report;

	vmm_console_input(bench->vm, "r", 1);
	for (char *next = line; !strchr(line, '\n'); next++)
		require(poll(&output, 1, 60000) == 1 && read(output.fd, next, 1) == 1);
	assert_contains(line, "report");
	report.round = strtoul(line + strlen("report"), &end, 16);
	report.ns = strtoul(end, NULL, 16);
	return report;
}

static void save(struct bench *bench)
{
	struct error err;

	bench->state.size = 0;
	if (vm_freeze(bench->vm, -1, &err) || vm_save_state(bench->vm, &bench->state, &err))
		fail_msg("%s", err.text);
	require(vmm_read_memory(bench->vm, 0, bench->ram, RAM_SIZE) == 0);
	vm_thaw(bench->vm);
}

static void go_back(struct bench *bench)
{
	struct error err;

	require(vm_freeze(bench->vm, -1, &err) == 0);
	require(vmm_write_memory(bench->vm, 0, bench->ram, RAM_SIZE) == 0);
	if (vm_load_state(bench->vm, bench->state.bytes, bench->state.size, STATE_REWIND, &err))
		fail_msg("%s", err.text);
	vm_thaw(bench->vm);
}

/* The guest hangs if an interrupt is lost, and complains if anything else is. */
static void rewind_often(struct bench *bench)
{
	for (int i = 0; i < 40; i++) {
		struct report before = ask(bench);

		save(bench);
		ask(bench);
		ask(bench);
		go_back(bench);
		assert_true(ask(bench).round > before.round);
	}
}

static void a_busy_disk_on_pci_survives(void **state)
{
	start(*state, "pci");
	rewind_often(*state);
}

static void a_busy_disk_on_mmio_survives(void **state)
{
	start(*state, "mmio");
	rewind_often(*state);
}

static void the_first_instruction_and_its_time_can_be_gone_back_to(void **state)
{
	struct bench *bench = *state;
	uint64_t start_ns = clock_now_ns(), saved_ns, loaded_ns, guest_ns;

	vmm_pause(bench->vm, -1);
	start(bench, "pci");
	save(bench);
	saved_ns = clock_now_ns();
	vmm_resume(bench->vm);
	ask(bench);
	usleep(200000); /* the time that going back must undo */

	loaded_ns = clock_now_ns();
	go_back(bench);
	guest_ns = ask(bench).ns;
	assert_true(guest_ns <= saved_ns - start_ns + clock_now_ns() - loaded_ns);
}

static void a_pair_keeps_its_disks_beside_the_state(void **state)
{
	struct bench *bench = *state;
	char paths[3][96];
	struct report before;
	struct stat memory;
	glob_t copies;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		snprintf(paths[i], sizeof(paths[i]), "%s%s", bench->disk,
			 (const char *[]){ ".state", ".memory", ".state.disk0-*" }[i]);
	start(bench, "pci");
	before = ask(bench);
	unlink(bench->disk); /* which makes the snapshot keep it */
	assert_int_equal(vmm_save_snapshot_pair(bench->vm, paths[0], paths[1], NULL, 4, -1),
			 -EINVAL);
	assert_int_equal(vmm_save_snapshot(bench->vm, paths[0], paths[1], NULL, -1), 0);
	require(stat(paths[1], &memory) == 0 && memory.st_size == RAM_SIZE);

	vmm_destroy(bench->vm);
	if (vmm_create(&bench->vm) || vmm_set_option(bench->vm, "restore", paths[0]) ||
	    vmm_set_option(bench->vm, "restore-memory", paths[1]) ||
	    vmm_set_streams(bench->vm, -1, bench->console[1], -1) || vmm_start(bench->vm))
		fail_msg("%s", vmm_error());
	assert_true(ask(bench).round > before.round);
	require(glob(paths[2], 0, NULL, &copies) == 0);
	require(unlink(copies.gl_pathv[0]) == 0 && unlink(paths[0]) == 0 && unlink(paths[1]) == 0);
	globfree(&copies);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_busy_disk_on_pci_survives, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_busy_disk_on_mmio_survives, set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			the_first_instruction_and_its_time_can_be_gone_back_to, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_pair_keeps_its_disks_beside_the_state, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
