// SPDX-License-Identifier: Apache-2.0
/* What options imply for each other, and which of them do not fit together. */
#include <libgen.h>
#include <stdio.h>

#include "base/units.h"
#include "devices/disk/kind.h"
#include "devices/virtio/balloon.h"
#include "devices/virtio/mem.h"
#include "devices/virtio/pmem.h"
#include "devices/vsock/kind.h"
#include "vmm/config/options.h"
#include "vmm/config/profile_token.h"

const char *config_vsock_path(const struct vm_config *config)
{
	const struct vsock_spec *vsock = config_device(config, &vsock_kind, 0);

	return vsock ? vsock->path : NULL;
}

bool config_vsock_directory(const struct vm_config *config, char directory[PATH_MAX])
{
	const char *socket = config_vsock_path(config);
	char path[PATH_MAX];

	return socket && snprintf(path, sizeof(path), "%s", socket) < PATH_MAX &&
	       realpath(dirname(path), directory);
}

static int check_balloon(const struct machine_config *machine, const struct balloon_spec *balloon,
			 struct error *err)
{
	if (balloon->size >= machine_ram_size(machine))
		return error_set(
			err, -EINVAL,
			"--balloon-size leaves the guest no memory\nmake it less than --memory, which is %s",
			size_text(machine_ram_size(machine)).text);
	if (machine->pin.mode == PIN_ALL)
		return error_set(
			err, -EINVAL,
			"--balloon cannot give back memory that --pin all holds\nleave one of them out");
	return 0;
}

int config_check_device(const struct vm_config *config, const struct device_spec *spec,
			struct error *err)
{
	return spec->kind == &balloon_kind ? check_balloon(&config->machine, spec->values, err) : 0;
}

static bool has_vhost_user(const struct vm_config *config)
{
	const struct blk_config *disk;

	for (size_t i = 0; (disk = config_device(config, &disk_kind, i)); i++) {
		if (disk->vhost_user)
			return true;
	}
	return false;
}

/* What the devices ask of the machine's memory */
static int imply_memory(struct vm_config *config, struct error *err)
{
	const struct hotmem_spec *hotmem = config_device(config, &hotmem_kind, 0);
	struct machine_config *machine = &config->machine;
	int ret = hotmem ? hotmem_check(hotmem, err) : 0;

	if (ret < 0)
		return error_wrap(err, ret, "--hotmem");
	/* KVM drops the pins of a memslot that is deleted, and the pool would not know. */
	if (hotmem && (machine->spe || machine->pebs))
		return error_set(err, -EINVAL,
				 "--hotmem could take away memory that --%s has pinned\n"
				 "leave one of them out, or use a balloon",
				 machine->spe ? "spe" : "pebs");
	machine->hotplug_size = hotmem ? hotmem->total : 0;
	machine->hotplug_slot_size = hotmem ? hotmem->slot_size : 0;
	machine->has_windows = machine->hotplug || config_device(config, &pmem_kind, 0);
	if (!config_has(config, "memory-backing") && has_vhost_user(config))
		machine->backing = MEMORY_MEMFD;
	return 0;
}

int config_imply(struct vm_config *config, struct error *err)
{
	struct machine_config *machine = &config->machine;
	int ret = profile_token_honour(machine, config->allowed_profiles, err);

	if (ret < 0)
		return ret;
	if (machine->smt && machine->cpus > 1 && machine->cpus % 2)
		return error_set(
			err, -EINVAL,
			"--smt makes pairs of the vCPUs\ngive --cpus an even number, or 1");
	if (machine->pin.mode == PIN_ALL && !machine->spe && !machine->pebs)
		return error_set(
			err, -EINVAL,
			"--pin all pins memory for a profiling buffer, and the guest has none\n"
			"add --spe or --pebs, or leave --pin out");
	if (machine->pebs == PEBS_MODEL && machine->pmu_allow)
		return error_set(err, -EINVAL,
				 "--pmu-allow filters hardware events, and --pebs=model has none\n"
				 "leave one of them out");
	/* The model is a PMU of its own, in the place of the host's. */
	if (machine->pebs)
		machine->pmu = machine->pebs == PEBS_HARDWARE;
	if (!config_has(config, "transport") && machine_has_argument(machine, "pci=off"))
		machine->transport = VIRTIO_OVER_MMIO;
	machine->pmu |= machine->spe || machine->pmu_allow;
	ret = imply_memory(config, err);
	for (const struct device_spec *spec = config->devices; ret == 0 && spec; spec = spec->next)
		ret = spec->is_on ? config_check_device(config, spec, err) : 0;
	return ret;
}

int config_finish(struct vm_config *config, struct error *err)
{
	if ((config->restore_memory || config->restore_handler) && !config->restore)
		return error_set(
			err, -EINVAL,
			"--restore-%s is only half of a snapshot\nname the other with --restore FILE",
			config->restore_memory ? "memory" : "handler");
	if (config->machine.rewind && config->machine.track_dirty)
		return error_set(
			err, -EINVAL,
			"rewinding and --track-dirty-pages cannot share the log of writes\n"
			"leave the option out: diff snapshots work without it, only slower");
	if (!config->machine.kernel && !config->restore)
		return error_set(err, -EINVAL,
				 "there is no kernel to run\nname one with --kernel FILE");
	return config_imply(config, err);
}
