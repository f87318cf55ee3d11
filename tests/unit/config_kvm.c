// SPDX-License-Identifier: Apache-2.0
/* What options do to a VM on this machine's own KVM, through vmm.h alone. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/util.h"
#include "unit.h"
#include "vmm/vmm.h"

#ifndef GUEST
#define GUEST "x86-snapshot" /* the build gives its path */
#endif

#define PAIRS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Read as a list, this would be the file "a". */
#define AWKWARD_NAME "a,--,ro"

#define ACPI_TABLES 0xe0000

static void need_kvm(void)
{
	if (access("/dev/kvm", R_OK | W_OK) == 0)
		return;
	print_message("this needs /dev/kvm\n");
	skip();
}

/* A VM that starts paused. */
static struct vmm *configure(const char *const *options)
{
	struct vmm *vm;

	require(vmm_create(&vm) == 0 && vmm_pause(vm, -1) == 0);
	require(vmm_set_option(vm, "kernel", GUEST) == 0);
	require(vmm_set_option(vm, "memory", "32M") == 0);
	for (; *options; options += 2)
		require(vmm_set_option(vm, options[0], options[1]) == 0);
	return vm;
}

static struct vmm *start(struct vmm *vm)
{
	if (vmm_start(vm) < 0)
		fail_msg("%s", vmm_error());
	return vm;
}

static void assert_machine(const char *const *options, const char *thread, bool has_keyboard)
{
	struct vmm *vm = start(configure(options));
	static char tables[64 * KiB];
	char path[64], name[32] = "";
	uint64_t id;
	FILE *comm;

	require(vmm_get_vcpu(vm, 0, VMM_VCPU_THREAD, &id) == 0);
	snprintf(path, sizeof(path), "/proc/self/task/%d/comm", (int)id);
	comm = fopen(path, "re");
	require(comm && fgets(name, sizeof(name), comm));
	fclose(comm);
	assert_string_equal(name, thread);
	require(vmm_read_memory(vm, ACPI_TABLES, tables, sizeof(tables)) == 0);
	assert_int_equal(memmem(tables, sizeof(tables), "KBD_", 4) != NULL, has_keyboard);
	vmm_destroy(vm);
}

static void a_command_line_is_only_a_command_line(void **state)
{
	need_kvm();
	assert_machine(PAIRS("cmdline", "quiet"), "vmm-vcpu0\n", false);
	assert_machine(PAIRS("keyboard", "true", "vcpu-name", "fc_vcpu "), "fc_vcpu 0\n", true);
}

/* The errno of a snapshot in the sandbox, which is for good, and so needs a process of its own. */
static int save_in_sandbox(const char *sandbox_files)
{
	struct vmm *vm = configure(PAIRS("sandbox", "true", "sandbox-files", sandbox_files));
	pid_t child;
	int status;

	require(vmm_add_device(vm, "disk", PAIRS("file", AWKWARD_NAME, "ro", "true")) == 0);
	child = fork();
	require(child >= 0);
	if (child == 0) {
		alarm(60);
		status = vmm_start(vm) < 0 ? 255 : -vmm_save_snapshot(vm, "snap", NULL, NULL, -1);
		/* The sanitizers' own work at an exit is not allowed in there. */
		syscall(SYS_exit_group, status);
	}
	require(waitpid(child, &status, 0) == child && WIFEXITED(status));
	vmm_destroy(vm);
	return WEXITSTATUS(status);
}

static void a_sandboxed_embedder_saves_a_disk_of_any_name(void **state)
{
	auto_close int disk = -1;
	struct vmm *vm;
	uint64_t reads;

	need_kvm();
	disk = creat(AWKWARD_NAME, 0600);
	require(ftruncate(disk, 4096) == 0);
	assert_int_equal(save_in_sandbox("false"), EPERM);
	assert_int_equal(access("snap", F_OK), -1);
	assert_int_equal(save_in_sandbox("true"), 0);
	vm = start(configure(PAIRS("restore", "snap")));
	assert_int_equal(vmm_get_counter(vm, "disk0.reads", &reads), 0);
	vmm_destroy(vm);
}

static void only_live_options_change_after_the_start(void **state)
{
	struct vmm *vm;
	uint64_t value;

	need_kvm();
	vm = start(configure(PAIRS("balloon", "true")));
	assert_int_equal(vmm_set_option(vm, "cpus", "2"), -EBUSY);
	assert_int_equal(vmm_set_option(vm, "balloon-deflate", "false"), -EBUSY);
	assert_int_equal(vmm_add_device(vm, "rng", NULL), -EBUSY);
	assert_int_equal(vmm_set_option(vm, "pin-limit", "1M"), -ENODEV);
	assert_int_equal(vmm_set_option(vm, "balloon-stats", "1s"), -EINVAL);
	assert_int_equal(vmm_update_device(vm, "balloon", "deflate", "false"), -ENOENT);
	assert_int_equal(vmm_set_option(vm, "balloon-size", "8"), 0);
	assert_int_equal(vmm_update_device(vm, "balloon", "size", "32"), -EINVAL);
	assert_true(vmm_get_counter(vm, "balloon.target_bytes", &value) == 0 && value == 8 * MiB);
	assert_true(vmm_get_option(vm, "balloon-size", &value) == 0 && value == 0);
	vmm_destroy(vm);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
	return remove(path);
}

struct progress {
	uint64_t pc;
	_Atomic unsigned int samples, moves;
};

/* The sleep is the input: each sample takes three periods. */
static void sample_slowly(void *opaque, const struct vmm_sample *sample)
{
	struct progress *progress = opaque;
	const uint64_t *stack;

	vmm_sample_stack(sample, &stack);
	progress->moves += progress->samples++ && stack[0] != progress->pc;
	progress->pc = stack[0];
	usleep(3000);
}

static void a_guest_runs_between_samples_that_outlast_their_period(void **state)
{
	struct progress progress = { 0 };
	struct vmm *vm;

	need_kvm();
	vm = configure(PAIRS("cpus", "1"));
	require(vmm_set_sample_callback(vm, sample_slowly, &progress) == 0);
	require(vmm_set_sample_frequency(vm, 1000) == 0 && vmm_resume(start(vm)) == 0);
	while (!progress.moves && progress.samples < 200)
		assert_int_equal(vmm_wait(vm, 10), -ETIMEDOUT);
	vmm_destroy(vm);
	assert_true(progress.moves > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_command_line_is_only_a_command_line),
		cmocka_unit_test(a_sandboxed_embedder_saves_a_disk_of_any_name),
		cmocka_unit_test(only_live_options_change_after_the_start),
		cmocka_unit_test(a_guest_runs_between_samples_that_outlast_their_period),
	};
	char directory[] = "/tmp/vmm-config-XXXXXX";
	int failures;

	if (!mkdtemp(directory) || chdir(directory) < 0)
		return 1;
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	return failures;
}
