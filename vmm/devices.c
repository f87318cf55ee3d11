// SPDX-License-Identifier: Apache-2.0
#include "vmm/devices.h"

#include "devices/virtio/pmem.h"
#include "vmm/command/builtin_init.h"
#include "vmm/vm.h"

struct virtio_device **vm_new_device(struct vmm *vm, struct error *err)
{
	struct machine *machine = &vm->machine;

	return devices_check_room(vm, err) < 0 ? NULL : &machine->virtio[machine->nr_virtio++];
}

int devices_check_room(const struct vmm *vm, struct error *err)
{
	const bool is_mmio = vm->config.machine.transport == VIRTIO_OVER_MMIO;
	const unsigned int most = is_mmio ? MACHINE_MAX_MMIO : MACHINE_MAX_VIRTIO;

	if (vm->machine.nr_virtio < most)
		return 0;
	return error_set(err, -ENOSPC, "a guest can have at most %u virtio devices%s", most,
			 is_mmio ? " over MMIO\nleave some out, or use PCI" : "\nleave some out");
}

int devices_check_saved(struct vmm *vm, struct error *err)
{
	int ret = 0;

	pthread_mutex_lock(&vm->current_lock);
	for (const struct device_spec *spec = vm->current.devices; ret == 0 && spec;
	     spec = spec->next) {
		const struct device_kind *kind = spec->kind;
		const char *why =
			spec->is_on && kind->why_unsaved ? kind->why_unsaved(spec->values) : NULL;

		if (why)
			ret = error_set(
				err, -ENOTSUP,
				"the guest has a %s that cannot be saved: %s\nremove it first",
				kind->name, why);
		else if (spec->is_on && !kind->is_saved)
			ret = error_set(err, -ENOTSUP,
					"the guest's %s cannot be saved\nstart it without --%s",
					kind->name, kind->name);
	}
	pthread_mutex_unlock(&vm->current_lock);
	return ret;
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

struct device_setup devices_setup(struct vmm *vm)
{
	const struct machine_config *config = &vm->config.machine;

	return (struct device_setup){
		.host = &vm->machine.host,
		.specs = vm->config.devices,
		.nr_cpus = config->cpus,
		.rewinds = config->rewind,
		/* root= is part of the default command line, which --cmdline replaces. */
		.wants_root = !config->cmdline && !machine_has_argument(config, "root=") &&
			      !pmem_count_roots(vm->config.devices),
		.allows_changed_disks = vm->config.allow_changed_disks,
		.mounts_root = !vm->restore && !builtin_init_needed_by(&vm->config) &&
			       !machine_has_argument(config, "root="),
		.elf_machine = arch_elf_machine,
		.metadata = vm->metadata,
		.vm = vm,
	};
}

int devices_create(struct vmm *vm, struct error *err)
{
	struct device_setup setup = devices_setup(vm);
	struct machine *machine = &vm->machine;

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

	/* Any state has been loaded by now, and devices that come later have none. */
	vm->machine.host.is_restored = false;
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
	free(machine->host.hotplug.is_present);
	machine->host.hotplug = (struct hotplug_memory){ 0 };
}
