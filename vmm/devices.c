// SPDX-License-Identifier: Apache-2.0
/* Creates the virtio devices that the options ask for. Their order here is their order of slots. */
#include <stdio.h>

#include "devices/virtio/balloon.h"
#include "devices/virtio/rng.h"
#include "devices/virtio/vsock.h"
#include "vmm/command/builtin_init.h"
#include "vmm/disks.h"
#include "vmm/shares.h"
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

struct virtio_device *devices_find(const struct vmm *vm, const char *name, size_t length)
{
	static const char *const kinds[] = {
		[VIRTIO_ID_NET] = "net",
		[VIRTIO_ID_BLOCK] = "disk",
		[VIRTIO_ID_RNG] = "rng",
		[VIRTIO_ID_VSOCK] = "vsock",
	};
	unsigned int counts[ARRAY_SIZE(kinds)] = { 0 };

	for (unsigned int i = 0; i < vm->machine.nr_virtio; i++) {
		uint32_t id = vm->machine.virtio[i]->id;
		char own[16];

		if (id >= ARRAY_SIZE(kinds) || !kinds[id])
			continue;
		snprintf(own, sizeof(own), "%s%u", kinds[id], counts[id]++);
		if ((length == strlen(own) || length == strlen(kinds[id])) &&
		    strncmp(name, own, length) == 0)
			return vm->machine.virtio[i];
	}
	return NULL;
}

static int add_vsock(struct vmm *vm, struct error *err)
{
	struct virtio_device **device;
	int ret;

	if (!vm->config.vsock)
		return 0;
	device = vm_new_device(vm, err);
	if (!device)
		return -ENOSPC;
	ret = virtio_vsock_create(device, &vm->machine.host, vm->config.vsock, err);
	if (ret < 0)
		return error_wrap(err, ret, "--vsock");
	virtio_vsock_set_cid(*device, vm->config.vsock_cid);
	return 0;
}

static int add_rng(struct vmm *vm, struct error *err)
{
	struct virtio_device **device;
	int ret;

	if (!vm->config.rng)
		return 0;
	device = vm_new_device(vm, err);
	ret = device ? virtio_rng_create(device, &vm->machine.host, err) : -ENOSPC;
	return ret   ?:
		       virtio_set_limits(*device, &(*device)->traffic.rx, &vm->config.rng_limits,
					 err);
}

static int add_balloon(struct vmm *vm, struct error *err)
{
	struct virtio_device **device;
	int ret;

	if (!vm->config.balloon)
		return 0;
	device = vm_new_device(vm, err);
	ret = device ? virtio_balloon_create(device, &vm->machine.host, err) : -ENOSPC;
	ret = ret ?: virtio_balloon_configure(*device, vm->config.balloon_options, err);
	if (ret < 0)
		return ret;
	vm->balloon = *device;
	virtio_balloon_set_target(vm->balloon, vm->config.balloon_size);
	return 0;
}

int devices_resize_balloon(struct vmm *vm, const char *value, struct error *err)
{
	/* Threads may race here, so the VM's own configuration stays as it is. */
	struct vm_config config = { .machine.memory = vm->config.machine.memory };
	int ret;

	if (!vm->balloon)
		return error_set(err, -ENODEV, "the guest has no balloon\nstart it with --balloon");
	ret = config_set(&config, "balloon-size", value, err) ?: config_check_balloon(&config, err);
	if (ret == 0)
		virtio_balloon_set_target(vm->balloon, config.balloon_size);
	return ret;
}

int devices_set_balloon_period(struct vmm *vm, const char *value, struct error *err)
{
	struct vm_config config = { 0 };
	int ret = config_set(&config, "balloon-stats", value, err);
	uint64_t period = config.balloon_options.stats_period_ns;

	if (ret == 0 && !period != !vm->config.balloon_options.stats_period_ns)
		return error_set(
			err, -EINVAL,
			"the balloon's statistics cannot be turned on or off while the guest runs\n"
			"choose that with --balloon-stats at its start");
	if (period)
		virtio_balloon_set_period(vm->balloon, period);
	return ret;
}

int devices_create(struct vmm *vm, struct error *err)
{
	static int (*const steps[])(struct vmm * vm, struct error * err) = {
		disks_create,
		vm_add_shares,
		network_create,
		add_vsock,
		add_rng,
		add_balloon,
		/* Last, since it brings the drivers for the others */
		builtin_init_create,
	};
	int ret = 0;

	vm->machine.host = (struct device_host){ &vm->machine.memory, &vm->loop, &vm->log };
	for (size_t i = 0; ret == 0 && i < ARRAY_SIZE(steps); i++)
		ret = steps[i](vm, err);
	return ret;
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

	vm->balloon = NULL;
	while (machine->nr_virtio)
		virtio_destroy(machine->virtio[--machine->nr_virtio]);
}
