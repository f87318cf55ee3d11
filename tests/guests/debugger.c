// SPDX-License-Identifier: Apache-2.0
/*
 * The library's debugger and an embedder's interrupt, in the sandbox:
 * debugger KERNEL software|hardware
 *
 * It writes its own guest over the kernel's first instructions. That guest stores to our device,
 * again and again, whether our interrupt is pending. The program prints "ok" if all is well.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

#define PATIENCE_MS 60000

#ifdef __x86_64__
#define PC	  "rip"
#define VALUE	  "rax"
#define INTERRUPT 23
#define STORE	  44
#define AFTER	  46
static const uint8_t code[] = {
	0xbb, 0x00, 0x00, 0x00, 0xe0,				    /* mov $device, %ebx */
	0xb9, 0x00, 0x00, 0xc0, 0xfe,				    /* mov $ioapic, %ecx */
	0xba, 0x00, 0x00, 0xe0, 0xfe,				    /* mov $lapic, %edx */
	0xc7, 0x82, 0xf0, 0x00, 0x00, 0x00, 0xff, 0x01, 0x00, 0x00, /* enable that */
	0xc7, 0x01, 0x3e, 0x00, 0x00, 0x00,			    /* pin 23 */
	0xc7, 0x41, 0x10, 0x30, 0x00, 0x00, 0x00,		    /* is vector 0x30 */
	0x8b, 0x82, 0x10, 0x02, 0x00, 0x00,			    /* 1: mov IRR1, %eax */
	0x89, 0x03,						    /* mov %eax, (%rbx) */
	0xeb, 0xf6,						    /* jmp 1b */
};
#else
#define PC	  "pc"
#define VALUE	  "x0"
#define INTERRUPT 96
#define STORE	  12
#define AFTER	  16
static const uint32_t code[] = {
	0xd2a40001, /* mov x1, #device */
	0xd2a10002, /* mov x2, #distributor */
	0xb9420c40, /* 1: ldr w0, [x2, #GICD_ISPENDR3] */
	0xb9000020, /* str w0, [x1] */
	0x17fffffe, /* b 1b */
};
#endif

static struct vmm *vm;
static uint64_t entry;
static _Atomic uint64_t nr_stores, last_stored;

static void on_write(void *opaque, uint64_t offset, unsigned int size, uint64_t value)
{
	last_stored = value;
	nr_stores++;
}

static uint64_t get(const char *name)
{
	uint64_t value;

	check(vmm_get_register(vm, 0, name, &value, sizeof(value)) == 0);
	return value;
}

static int run(unsigned int flags)
{
	size_t vcpu = 1;
	int event;

	check(vmm_debug_resume(vm, 0, flags) == 0);
	event = vmm_debug_wait(vm, &vcpu, NULL, NULL, PATIENCE_MS);
	check(vcpu == 0);
	return event;
}

static bool code_is_whole(void)
{
	uint8_t found[sizeof(code)];

	check(vmm_read_memory(vm, entry, found, sizeof(found)) == 0);
	return memcmp(found, code, sizeof(code)) == 0;
}

static void start(const char *kernel)
{
	uint64_t window, size, physical;
	size_t vcpu;

	vmm_get_mmio_window(&window, &size);
	check(vmm_create(&vm) == 0 && vmm_set_option(vm, "kernel", kernel) == 0);
	check(vmm_set_option(vm, "cpus", "2") == 0 && vmm_set_option(vm, "memory", "32M") == 0);
	check(vmm_set_option(vm, "sandbox", NULL) == 0);
	check(vmm_add_mmio(vm, window, 8, NULL, on_write, NULL) == 0);
	check(vmm_add_interrupt(vm) == INTERRUPT);
	for (int i = 1; i < 8; i++)
		check(vmm_add_interrupt(vm) > 0);
	check(vmm_add_interrupt(vm) == -ENOSPC);
	check(vmm_debug_fd(vm) == -1 && vmm_debug_interrupt(vm) == -EINVAL);
	check(vmm_enable_debug(vm) == 0 && vmm_enable_rewind(vm) == 0);
	check(vmm_debug_resume(vm, 0, 0) == -ESRCH && vmm_start(vm) == 0);

	check(vmm_debug_wait(vm, &vcpu, NULL, NULL, 0) == VMM_DEBUG_INTERRUPT);
	check(vmm_resume(vm) == 0 && vmm_get_state(vm) == VMM_STATE_PAUSED);
	entry = get(PC);
	check(vmm_translate(vm, 0, entry, &physical) == 0 && physical == entry);
	check(vmm_write_memory(vm, entry, code, sizeof(code)) == 0);
}

static void mistakes(void)
{
	uint64_t value = 0;
	int ret = 0;

	check(vmm_get_register(vm, 0, "nonsense", &value, 8) == -ENOENT);
	check(vmm_get_register(vm, 2, PC, &value, 8) == -ENOENT);
	check(vmm_get_register(vm, 0, PC, &value, 4) == -EINVAL);
	check(vmm_translate(vm, 0, UINT64_C(1) << 45, &value) == -EFAULT);
	check(vmm_find_kernel(vm, &value, &value) == -ENODATA);
	check(vmm_debug_resume(vm, 0, 4) == -EINVAL && vmm_set_interrupt(vm, 4, 1) == -ENOENT);
	check(vmm_add_breakpoint(vm, 0, VMM_WATCH_WRITE, entry, 0) == -EINVAL);
	check(vmm_add_breakpoint(vm, 0, VMM_WATCH_WRITE, UINT64_MAX, 2) == -EINVAL);
	check(vmm_add_breakpoint(vm, 0, VMM_WATCH_WRITE, entry, UINT32_MAX) == -ENOSPC);
	check(vmm_remove_breakpoint(vm, VMM_BREAK_HARDWARE, entry, 0) == -ENOENT);
	for (value = 0; ret == 0; value++)
		ret = vmm_add_breakpoint(vm, 0, VMM_BREAK_HARDWARE, entry + 4 * value, 0);
	check(ret == -ENOSPC && value > 2 && vmm_clear_breakpoints(vm) == 0);
}

static void every_register(void)
{
	const char *name;

	for (size_t i = 0; (name = vmm_register_name(i)); i++) {
		uint8_t value[16];

		check(vmm_get_register(vm, 0, name, value, sizeof(value)) == 0);
	}
}

/* The store leaves the guest, which is where KVM loses a step. */
static void steps_and_the_interrupt(enum vmm_breakpoint kind)
{
	const uint64_t before = nr_stores, mark = 0x5a;

	check(vmm_add_breakpoint(vm, 0, kind, entry + STORE, 0) == 0);
	check(run(0) == VMM_DEBUG_BREAKPOINT && get(PC) == entry + STORE && code_is_whole());
	check(run(0) == VMM_DEBUG_BREAKPOINT && nr_stores == before && get(VALUE) == 0);
	check(vmm_remove_breakpoint(vm, kind, entry + STORE, 0) == 0);
	check(vmm_set_register(vm, 0, VALUE, &mark, sizeof(mark)) == 0);
	check(run(VMM_RESUME_STEP) == VMM_DEBUG_STEP && get(PC) == entry + AFTER);
	check(nr_stores == before + 1 && last_stored == mark);

	check(vmm_set_interrupt(vm, INTERRUPT, 1) == 0);
	for (int i = 0; i < 3; i++)
		check(run(VMM_RESUME_STEP | VMM_RESUME_ALONE) == VMM_DEBUG_STEP);
	check(get(PC) == entry + AFTER && nr_stores == before + 2 && last_stored != 0);
}

/* The guest never comes back to its entry, so it runs while that breakpoint is in its memory. */
static void checkpoints_have_no_traps(void)
{
	size_t vcpu;

	check(vmm_add_breakpoint(vm, 0, VMM_BREAK_SOFTWARE, entry, 0) == 0);
	check(vmm_debug_resume(vm, 0, 0) == 0 && !code_is_whole());
	check(vmm_debug_wait(vm, &vcpu, NULL, NULL, 0) == -ETIMEDOUT);
	check(vmm_checkpoint(vm) == 0 && !code_is_whole());
	check(vmm_clear_breakpoints(vm) == 0 && vmm_rewind(vm) >= 0 && code_is_whole());
	check(vmm_debug_interrupt(vm) == 0);
	check(vmm_debug_wait(vm, &vcpu, NULL, NULL, PATIENCE_MS) == VMM_DEBUG_INTERRUPT);
}

int main(int argc, char **argv)
{
	check(argc == 3);
	start(argv[1]);
	mistakes();
	every_register();
	steps_and_the_interrupt(strcmp(argv[2], "hardware") == 0 ? VMM_BREAK_HARDWARE :
								   VMM_BREAK_SOFTWARE);
	checkpoints_have_no_traps();
	check(vmm_stop(vm) == 0 && vmm_wait(vm, -1) == 0);
	every_register();
	check(vmm_debug_resume(vm, 0, 0) == -ESHUTDOWN);
	vmm_destroy(vm);
	puts("ok");
	return 0;
}
