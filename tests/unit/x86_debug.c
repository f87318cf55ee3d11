// SPDX-License-Identifier: Apache-2.0
/* What x86's debugger asks of KVM for watchpoints and the guest's own traps, with no KVM. */
#include "arch/x86/x86.h"
#include "unit.h"
#include "vmm/debug/breakpoints.h"

static struct kvm_guest_debug asked;
static struct kvm_debugregs guests;
static struct kvm_run run = { .exit_reason = KVM_EXIT_DEBUG };
static const struct kvm_vcpu vcpu = { .run = &run };
static struct breakpoints set;
static struct error err;

int __wrap_ioctl(int fd, unsigned long request, void *argument);

int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
	if (request == KVM_SET_GUEST_DEBUG)
		memcpy(&asked, argument, sizeof(asked));
	else if (request == KVM_GET_DEBUGREGS)
		memcpy(argument, &guests, sizeof(guests));
	else if (request == KVM_SET_DEBUGREGS)
		memcpy(&guests, argument, sizeof(guests));
	else
		fail_msg("ioctl %#lx", request);
	return 0;
}

static int add(enum vmm_breakpoint kind, uint64_t address, uint64_t size)
{
	return breakpoints_add(&set, NULL, &(struct breakpoint){ kind, address, size }, &err);
}

static void watchpoints_fill_the_debug_registers(void **state)
{
	struct debug_exit exit;

	assert_int_equal(add(VMM_WATCH_WRITE, 0x1006, 14), 0);
	assert_int_equal(add(VMM_WATCH_READ, 0x2000, 1), -ENOTSUP);
	assert_int_equal(add(VMM_WATCH_ACCESS, 0x2001, 2), -ENOSPC);
	assert_int_equal(add(VMM_WATCH_ACCESS, 0x2001, 1), 0);
	assert_int_equal(arch_debug_apply(&vcpu, &set.setup, false, &err), 0);
	assert_int_equal(asked.control, KVM_GUESTDBG_ENABLE | KVM_GUESTDBG_USE_HW_BP);
	assert_memory_equal(asked.arch.debugreg, ((uint64_t[]){ 0x1006, 0x1008, 0x1010, 0x2001 }),
			    32);
	/* LEN and R/W of each: 2, 8 and 4 bytes for writes, and 1 for any access */
	assert_int_equal(asked.arch.debugreg[7], 0x3d9504aa);

	run.debug.arch = (struct kvm_debug_exit_arch){ DB_VECTOR, .dr6 = 0xffff4ff4 };
	assert_int_equal(arch_debug_read_exit(&vcpu, &set.setup, &exit, &err), 0);
	assert_int_equal(exit.cause, DEBUG_EXIT_SLOT);
	assert_int_equal(set.list[set.owners[exit.slot]].address, 0x1006);
}

static void the_guest_gets_its_own_exceptions(void **state)
{
	const struct debug_setup setup = { .has_traps = true };
	const uint32_t control = KVM_GUESTDBG_ENABLE | KVM_GUESTDBG_USE_SW_BP;
	struct debug_exit exit;

	run.debug.arch = (struct kvm_debug_exit_arch){ BP_VECTOR };
	assert_int_equal(arch_debug_forward(&vcpu, &setup, false, &err), 0);
	assert_int_equal(asked.control, control | KVM_GUESTDBG_INJECT_BP);

	guests.dr6 = 0xffff0ff0;
	run.debug.arch = (struct kvm_debug_exit_arch){ DB_VECTOR, .dr6 = 0xffff4ff1 };
	assert_int_equal(arch_debug_read_exit(&vcpu, &setup, &exit, &err), 0);
	assert_int_equal(exit.cause, DEBUG_EXIT_STEP);
	assert_int_equal(arch_debug_forward(&vcpu, &setup, false, &err), 0);
	assert_int_equal(asked.control, control | KVM_GUESTDBG_INJECT_DB);
	assert_int_equal(guests.dr6, 0xffff4ff0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(watchpoints_fill_the_debug_registers),
		cmocka_unit_test(the_guest_gets_its_own_exceptions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
