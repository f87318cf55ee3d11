// SPDX-License-Identifier: Apache-2.0
/*
 * A debugger of your own: debugger KERNEL ADDRESS REGISTER TIMES
 *
 * It prints a register each time that the guest comes to an address, which is hexadecimal. After
 * that many TIMES it ends the VM.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <vmm.h>

/* Returns 0 if the guest has stopped for the @expected reason. */
static int resume(struct vmm *vm, size_t *vcpu, unsigned int flags, enum vmm_debug_event expected)
{
	int event = vmm_debug_resume(vm, *vcpu, flags);

	if (event == 0)
		event = vmm_debug_wait(vm, vcpu, NULL, NULL, -1);
	if (event == VMM_DEBUG_PANIC)
		puts("panic");
	return event != (int)expected;
}

static int trace(struct vmm *vm, uint64_t address, const char *name, unsigned long times)
{
	size_t vcpu = 0;
	uint64_t value;

	while (times--) {
		if (vmm_add_breakpoint(vm, vcpu, VMM_BREAK_SOFTWARE, address, 0) ||
		    resume(vm, &vcpu, 0, VMM_DEBUG_BREAKPOINT) ||
		    vmm_get_register(vm, vcpu, name, &value, sizeof(value)))
			return 1;
		printf("vCPU %zu: %s = %#" PRIx64 "\n", vcpu, name, value);
		/* The others stay, or they could pass the address while nothing is there. */
		if (vmm_remove_breakpoint(vm, VMM_BREAK_SOFTWARE, address, 0) ||
		    resume(vm, &vcpu, VMM_RESUME_STEP | VMM_RESUME_ALONE, VMM_DEBUG_STEP))
			return 1;
	}
	return 0;
}

int main(int argc, char **argv)
{
	struct vmm *vm;
	int failed;

	if (argc != 5) {
		fprintf(stderr, "usage: debugger KERNEL ADDRESS REGISTER TIMES\n");
		return 2;
	}
	failed = vmm_create(&vm) || vmm_set_option(vm, "kernel", argv[1]) || vmm_enable_debug(vm) ||
		 vmm_start(vm) ||
		 trace(vm, strtoull(argv[2], NULL, 16), argv[3], strtoul(argv[4], NULL, 10));
	if (failed)
		fprintf(stderr, "%s\n", vmm_error());
	vmm_destroy(vm);
	return failed;
}
