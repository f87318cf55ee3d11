// SPDX-License-Identifier: Apache-2.0
/*
 * bench-bare BYTES: the least that a program must do to run an x86 guest with that much RAM and an
 * interrupt controller. The guest writes to a port, and that is the end.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define call(fd, request, argument) checked(ioctl(fd, request, argument), #request)

static int checked(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void *map(size_t size, int flags, int fd)
{
	void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);

	if (mapping == MAP_FAILED)
		err(1, "mmap");
	return mapping;
}

int main(int argc, char **argv)
{
	static const uint8_t code[] = { 0xe6, 0x80 }; /* out %al, $0x80 */
	size_t size = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
	void *ram = map(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	struct kvm_userspace_memory_region slot = { .memory_size = size,
						    .userspace_addr = (uintptr_t)ram };
	int kvm = checked(open("/dev/kvm", O_RDWR), "/dev/kvm");
	int vm = call(kvm, KVM_CREATE_VM, 0), vcpu;
	struct kvm_regs regs = { .rflags = 2 };
	const struct kvm_run *run;
	struct kvm_sregs sregs;

	memcpy(ram, code, sizeof(code));
	/* This first and the memory slot last is the fastest order: see create_vm() in
	 * arch/x86/x86.c. */
	call(vm, KVM_CREATE_IRQCHIP, 0);
	vcpu = call(vm, KVM_CREATE_VCPU, 0);
	run = map(sizeof(*run), MAP_SHARED, vcpu);
	call(vcpu, KVM_GET_SREGS, &sregs);
	sregs.cs.base = sregs.cs.selector = 0;
	call(vcpu, KVM_SET_SREGS, &sregs);
	call(vcpu, KVM_SET_REGS, &regs);
	call(vm, KVM_SET_USER_MEMORY_REGION, &slot);
	call(vcpu, KVM_RUN, 0);
	return run->exit_reason != KVM_EXIT_IO;
}
