// SPDX-License-Identifier: Apache-2.0
/*
 * What it takes to add a kind of device: its own file and one list. Both are at the top of this
 * test, which is linked with the library as it is. The tests show all that follows from them.
 */
#include <sys/prctl.h>
#include <sys/wait.h>

#include "unit.h"
#include "vmm/snapshot/saved_config.h"
#include "vmm/vm.h"

#ifndef GUEST
#define GUEST "x86-snapshot" /* the build gives its path */
#endif

/* The device's own file: a dial, whose one number the guest reads from its configuration. */

struct dial {
	struct virtio_device device;
	_Atomic uint64_t level;
};

static void dial_destroy(struct virtio_device *device)
{
	free(container_of(device, struct dial, device));
}

static int dial_update(struct virtio_device *device, const struct key *key, const void *level,
		       struct error *err)
{
	container_of(device, struct dial, device)->level = *(const uint64_t *)level;
	return 0;
}

static uint64_t dial_read(struct virtio_device *device)
{
	return container_of(device, struct dial, device)->level;
}

static int dial_create(struct virtio_device **device, const void *level, struct device_setup *setup,
		       struct error *err)
{
	static const struct virtio_ops ops = { .destroy = dial_destroy };
	struct dial *dial = malloc(sizeof(*dial));

	if (!dial)
		return error_no_memory(err);
	*dial = (struct dial){
		{ .ops = &ops,
		  .name = "dial",
		  .id = VIRTIO_ID_GPIO,
		  .nr_queues = 1,
		  .queue_size = 2,
		  .config = (const void *)&dial->level,
		  .config_size = sizeof(dial->level) },
		*(const uint64_t *)level,
	};
	*device = &dial->device;
	return virtio_init(*device, setup->host, err);
}

static const struct device_kind dial_kind = {
	.name = "dial",
	.id = VIRTIO_ID_GPIO,
	.repeats = true,
	.argument = "level=N",
	.topic = "devices",
	.help = "A dial that the guest can read. May be repeated.",
	.keys = (const struct key[]){ { "level", "5", &count_type, 0, KEY_SAVED | KEY_LIVE,
					.fallback = "1", .max = 11 },
				      { NULL } },
	.size = sizeof(uint64_t),
	.is_saved = true,
	.create = dial_create,
	.update = dial_update,
	.counters = (const struct device_counter[]){ { "dial.level", dial_read }, { NULL } },
	.calls = (const struct syscall_rule[]){ SYSCALL(getppid), SYSCALLS_END },
};

/* The list. The linker takes this one in the place of that of vmm/device_kinds.c. */
const struct device_kind *const device_kinds[] = { &dial_kind, NULL };

/* The tests */

static struct error err;

static struct vmm *with_two_dials(void)
{
	struct vmm *vm;

	require(vmm_create(&vm) == 0);
	require(vmm_set_option(vm, "dial", "level=3") == 0);
	require(vmm_add_device(vm, "dial", (const char *const[]){ "level", "4", NULL }) == 0);
	return vm;
}

static void it_has_an_option_with_help(void **state)
{
	struct vmm *vm = with_two_dials();
	size_t i = 0;

	while (vmm_option_name(i) && strcmp(vmm_option_name(i), "dial") != 0)
		i++;
	assert_string_equal(vmm_option_help(i), dial_kind.help);
	assert_int_equal(vmm_set_option(vm, "dial", "level=12"), -ERANGE);
	assert_string_equal(vmm_error(), "--dial level=12: 12 is not between 0 and 11");
	vmm_destroy(vm);
}

static void a_snapshot_keeps_its_keys(void **state)
{
	struct vmm *vm = with_two_dials();
	struct saved_config saved = { 0 };
	struct vm_config config;

	config_init(&config);
	assert_int_equal(saved_config_describe(&saved, &vm->config, &err), 0);
	assert_int_equal(saved_config_merge(&saved, &config, &err), 0);
	assert_int_equal(config_count_devices(&config, &dial_kind), 2);
	assert_int_equal(*(uint64_t *)config_device(&config, &dial_kind, 1), 4);
	config_free(&config);
	saved_config_free(&saved);
	vmm_destroy(vm);
}

static uint64_t counter(struct vmm *vm, const char *name)
{
	uint64_t value;

	require(vmm_get_counter(vm, name, &value) == 0);
	return value;
}

static void need_kvm(void)
{
	if (access("/dev/kvm", R_OK | W_OK) == 0 && access(GUEST, R_OK) == 0)
		return;
	print_message("this needs /dev/kvm, and a guest for it\n");
	skip();
}

static int start_paused(struct vmm *vm)
{
	if (vmm_set_option(vm, "kernel", GUEST) < 0 || vmm_set_option(vm, "memory", "32M") < 0 ||
	    vmm_pause(vm, -1) < 0)
		return -1;
	return vmm_start(vm);
}

static void a_vm_creates_counts_and_changes_it(void **state)
{
	struct vmm *vm;

	need_kvm();
	vm = with_two_dials();
	if (start_paused(vm) < 0)
		fail_msg("%s", vmm_error());
	assert_int_equal(counter(vm, "dial.level"), 7);
	assert_int_equal(vmm_update_device(vm, "dial1", "level", "11"), 0);
	assert_int_equal(vmm_update_device(vm, "dial2", "level", "11"), -ENODEV);
	assert_int_equal(counter(vm, "dial0.level"), 3);
	assert_int_equal(counter(vm, "dial1.level"), 11);
	assert_int_equal(*(uint64_t *)config_device(&vm->current, &dial_kind, 1), 11);
	assert_int_equal(*(uint64_t *)config_device(&vm->config, &dial_kind, 1), 4);
	vmm_destroy(vm);
}

/* The status of a process that makes the dial's system call in the sandbox. */
static int call_in_sandbox(bool has_dial)
{
	pid_t child = fork();
	struct vmm *vm;
	int status;

	require(child >= 0);
	if (child == 0) {
		signal(SIGSYS, SIG_DFL);
		prctl(PR_SET_DUMPABLE, 0);
		alarm(60);
		if (vmm_create(&vm) < 0 || (has_dial && vmm_add_device(vm, "dial", NULL) < 0) ||
		    vmm_set_option(vm, "sandbox", NULL) < 0 || start_paused(vm) < 0)
			_exit(1);
		syscall(SYS_getppid);
		syscall(SYS_exit_group, 0);
	}
	require(waitpid(child, &status, 0) == child);
	return status;
}

static void the_sandbox_allows_its_calls_only_with_it(void **state)
{
	need_kvm();
	assert_int_equal(call_in_sandbox(true), 0);
	assert_int_equal(WTERMSIG(call_in_sandbox(false)), SIGSYS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_has_an_option_with_help),
		cmocka_unit_test(a_snapshot_keeps_its_keys),
		cmocka_unit_test(a_vm_creates_counts_and_changes_it),
		cmocka_unit_test(the_sandbox_allows_its_calls_only_with_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
