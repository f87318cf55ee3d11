// SPDX-License-Identifier: Apache-2.0
/*
 * The smallest embedder: minimal KERNEL [INITRD]
 *
 *	cc minimal.c $(pkg-config --cflags --libs libvmm)
 */
#include <stdio.h>
#include <vmm.h>

int main(int argc, char **argv)
{
	struct vmm *vm;
	int failed;

	if (argc < 2) {
		fprintf(stderr, "usage: minimal KERNEL [INITRD]\n");
		return 2;
	}
	failed = vmm_create(&vm) || vmm_set_option(vm, "kernel", argv[1]) ||
		 (argc > 2 && vmm_set_option(vm, "initrd", argv[2])) ||
		 vmm_set_option(vm, "console", "-") || vmm_start(vm) || vmm_wait(vm, -1);
	if (failed)
		fprintf(stderr, "%s\n", vmm_error());
	else
		printf("stopped: %s\n", vmm_stop_reason_name(vmm_get_stop_reason(vm)));
	vmm_destroy(vm);
	return failed;
}
