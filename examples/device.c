// SPDX-License-Identifier: Apache-2.0
/*
 * A device of your own, in a sandboxed process: device KERNEL NUMBER...
 *
 * The device hands the guest jobs. It sits at the start of vmm_get_mmio_window(), and has two
 * registers of 64 bits:
 *
 *	0  read   the address of the next number to work on, or 0 when there are no more
 *	8  write  the result
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <vmm.h>

#define REGISTER_JOB	0
#define REGISTER_RESULT 8
#define DEVICE_SIZE	16

/* With one vCPU the callbacks never overlap. With more, this would need a lock. */
struct device {
	struct vmm *vm;
	char **numbers;
};

static uint64_t on_read(void *opaque, uint64_t offset, unsigned int size)
{
	struct device *device = opaque;
	uint64_t number, ram, ram_size, address;

	if (offset != REGISTER_JOB || size != 8 || !*device->numbers ||
	    vmm_get_ram(device->vm, 0, &ram, &ram_size))
		return 0;
	number = strtoull(*device->numbers++, NULL, 10);
	address = ram + ram_size / 2;
	return vmm_write_memory(device->vm, address, &number, sizeof(number)) ? 0 : address;
}

static void on_write(void *opaque, uint64_t offset, unsigned int size, uint64_t value)
{
	if (offset == REGISTER_RESULT)
		printf("%" PRIu64 "\n", value);
}

int main(int argc, char **argv)
{
	struct device device = { NULL, argv + 2 };
	uint64_t window, window_size;
	int failed;

	if (argc < 2) {
		fprintf(stderr, "usage: device KERNEL NUMBER...\n");
		return 2;
	}
	vmm_get_mmio_window(&window, &window_size);
	failed = vmm_create(&device.vm) || vmm_set_option(device.vm, "kernel", argv[1]) ||
		 vmm_add_mmio(device.vm, window, DEVICE_SIZE, on_read, on_write, &device) ||
		 vmm_set_option(device.vm, "sandbox", NULL) || vmm_start(device.vm) ||
		 vmm_wait(device.vm, -1);
	if (failed)
		fprintf(stderr, "%s\n", vmm_error());
	vmm_destroy(device.vm);
	return failed;
}
