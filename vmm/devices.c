// SPDX-License-Identifier: Apache-2.0
#include "vmm/devices.h"

#include "vmm/command/builtin_init.h"
#include "vmm/vm.h"

struct virtio_device **vm_new_device(struct vmm *vm, struct error *err)
{
	struct machine *machine = &vm->machine;

	if (machine->nr_virtio < MACHINE_MAX_VIRTIO)
		return &machine->virtio[machine->nr_virtio++];
	error_format(err, "a guest can have at most %d virtio devices\nleave some out",
		     MACHINE_MAX_VIRTIO);
	return NULL;
}

struct virtio_device *devices_find(const struct vmm *vm, const struct device_kind *kind,
				   size_t index)
{
	for (unsigned int i = 0; i < vm->machine.nr_virtio; i++) {
		if (vm->machine.virtio[i]->id == kind->id && index-- == 0)
			return vm->machine.virtio[i];
	}
	return NULL;
}

static int create_kind(struct vmm *vm, const struct device_kind *kind, struct device_setup *setup,
		       struct error *err)
{
	const void *values;

	for (setup->index = 0; (values = config_device(&vm->config, kind, setup->index));
	     setup->index++) {
		struct virtio_device **device = vm_new_device(vm, err);
		int ret = device ? kind->create(device, values, setup, err) : -ENOSPC;

		if (ret < 0)
			return error_wrap(err, ret, "--%s", kind->name);
	}
	return 0;
}

int devices_create(struct vmm *vm, struct error *err)
{
	const struct machine_config *config = &vm->config.machine;
	struct machine *machine = &vm->machine;
	struct device_setup setup = {
		.host = &machine->host,
		.specs = vm->config.devices,
		.nr_cpus = config->cpus,
		.rewinds = config->rewind,
		/* root= is part of the default command line, which --cmdline replaces. */
		.wants_root = !config->cmdline && !machine_has_argument(config, "root="),
		.mounts_root = !vm->restore && !builtin_init_needed_by(&vm->config) &&
			       !machine_has_argument(config, "root="),
		.elf_machine = arch_elf_machine,
		.metadata = vm->metadata,
		.vm = vm,
	};

	for (const struct device_kind *const *kind = device_kinds; *kind; kind++) {
		int ret = create_kind(vm, *kind, &setup, err);

		if (ret < 0)
			return ret;
	}
	memcpy(machine->root_arguments, setup.root_arguments, sizeof(machine->root_arguments));
	memcpy(machine->ip_argument, setup.ip_argument, sizeof(machine->ip_argument));
	/* This comes last, since it brings the drivers for the others. */
	return builtin_init_create(vm, err);
}

int devices_start_threads(struct vmm *vm, struct error *err)
{
	int ret = 0;

	for (unsigned int i = 0; ret == 0 && i < vm->machine.nr_virtio; i++) {
		struct virtio_device *device = vm->machine.virtio[i];

		ret = device->ops->start_threads ? device->ops->start_threads(device, err) : 0;
	}
	return ret;
}

void devices_end(struct vmm *vm)
{
	for (unsigned int i = 0; i < vm->machine.nr_virtio; i++)
		virtio_end(vm->machine.virtio[i]);
}

void devices_destroy(struct vmm *vm)
{
	struct machine *machine = &vm->machine;

	while (machine->nr_virtio)
		virtio_destroy(machine->virtio[--machine->nr_virtio]);
}
