// SPDX-License-Identifier: Apache-2.0
/* An embedder's way into the guest: its memory, and devices of the embedder's own. */
#include <inttypes.h>

#include "vmm/snapshot/restore.h"

static int outside_ram(uint64_t address, size_t size)
{
	return error_set(api_error(), -EFAULT,
			 "the %zu bytes at %#" PRIx64 " are not all guest RAM", size, address);
}

int vmm_read_memory(struct vmm *vm, uint64_t address, void *data, size_t size)
{
	int ret = api_require_started(vm);

	if (ret == 0 && size && guest_memory_read(&vm->machine.memory, address, data, size) < 0)
		return outside_ram(address, size);
	return ret;
}

int vmm_write_memory(struct vmm *vm, uint64_t address, const void *data, size_t size)
{
	int ret = api_require_started(vm);
	char *written;

	if (ret < 0 || !size)
		return ret;
	restore_lock_memory(vm);
	ret = guest_memory_write(&vm->machine.memory, address, data, size);
	restore_unlock_memory(vm);
	if (ret < 0)
		return outside_ram(address, size);
	/* The bytes may be instructions. */
	written = guest_memory_at(&vm->machine.memory, address, size);
	__builtin___clear_cache(written, written + size);
	return 0;
}

int vmm_get_ram(struct vmm *vm, size_t index, uint64_t *address, uint64_t *size)
{
	const struct guest_memory *memory = &vm->machine.memory;
	int ret = api_require_started(vm);

	if (ret < 0)
		return ret;
	if (index >= memory->nr_regions)
		return error_set(api_error(), -ENOENT, "guest RAM has no part %zu", index);
	*address = memory->regions[index].gpa;
	*size = memory->regions[index].size;
	return 0;
}

void vmm_get_mmio_window(uint64_t *address, uint64_t *size)
{
	*address = arch_spare_window.start;
	*size = arch_spare_window.size;
}

static uint64_t read_custom(void *opaque, uint64_t offset, unsigned int size)
{
	const struct custom_device *device = opaque;

	return device->read ? device->read(device->opaque, offset, size) : 0;
}

static void write_custom(void *opaque, uint64_t offset, unsigned int size, uint64_t value)
{
	const struct custom_device *device = opaque;

	if (device->write)
		device->write(device->opaque, offset, size, value);
}

int vmm_add_mmio(struct vmm *vm, uint64_t address, uint64_t size, vmm_mmio_read_fn *on_read,
		 vmm_mmio_write_fn *on_write, void *opaque)
{
	static const struct bus_ops ops = { read_custom, write_custom };
	const struct guest_range window = arch_spare_window;
	struct custom_device *device = &vm->custom.devices[vm->custom.bus.nr_devices];
	uint64_t offset = address - window.start;
	int ret = api_require_new(vm);

	if (ret < 0)
		return ret;
	if (!size || offset >= window.size || size > window.size - offset)
		return error_set(api_error(), -EINVAL,
				 "a device of %" PRIu64 " bytes cannot go at %#" PRIx64 "\n"
				 "put it between %#" PRIx64 " and %#" PRIx64,
				 size, address, window.start, window.start + window.size);
	ret = bus_add(&vm->custom.bus, (struct bus_device){ address, size, &ops, device },
		      api_error());
	if (ret == 0)
		*device = (struct custom_device){ on_read, on_write, opaque };
	return ret;
}

int vmm_add_interrupt(struct vmm *vm)
{
	int ret = api_require_new(vm);

	if (ret == 0 && vm->custom.nr_interrupts == MAX_SPARE_INTERRUPTS)
		return error_set(api_error(), -ENOSPC,
				 "a VM has only %d interrupts to spare\nlet devices share one",
				 MAX_SPARE_INTERRUPTS);
	return ret ?: (int)arch_spare_interrupt(vm->custom.nr_interrupts++);
}

int custom_devices_check(struct vmm *vm, struct error *err)
{
	for (unsigned int i = 0; i < vm->custom.nr_interrupts; i++) {
		if (!arch_interrupt_is_free(&vm->machine, arch_spare_interrupt(i)))
			return error_set(err, -ENOSPC,
					 "the guest's %u virtio devices need interrupt %u, which "
					 "vmm_add_interrupt() has taken\n"
					 "leave some of either out, and do without hot-plug",
					 vm->machine.nr_virtio, arch_spare_interrupt(i));
	}
	return 0;
}

int vmm_set_interrupt(struct vmm *vm, int number, int level)
{
	int ret = api_require_started(vm);

	for (unsigned int i = 0; ret == 0 && i < vm->custom.nr_interrupts; i++) {
		if (arch_spare_interrupt(i) == (unsigned int)number) {
			arch_set_interrupt(&vm->machine, arch_spare_interrupt(i), level);
			return 0;
		}
	}
	return ret   ?:
		       error_set(api_error(), -ENOENT,
				 "interrupt %d is not from vmm_add_interrupt()", number);
}
