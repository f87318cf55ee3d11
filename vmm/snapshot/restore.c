// SPDX-License-Identifier: Apache-2.0
/* Starting a VM from a snapshot. */
#include <stdio.h>

#include "arch/common/machine.h"
#include "arch/common/probe.h"
#include "devices/disk/disk.h"
#include "devices/net/spec.h"
#include "devices/virtio/balloon.h"
#include "vmm/command/builtin_init.h"
#include "vmm/disks.h"
#include "vmm/snapshot/file.h"
#include "vmm/snapshot/saved_config.h"
#include "vmm/snapshot/state.h"

/* It lasts as long as the VM, whose memory comes from the file. */
struct restore {
	struct snapshot_reader file;
	struct saved_config saved;
	size_t machine_offset; /* in the state */
	bool has_new_disks, has_new_nets;
};

static int read_snapshot(struct restore *restore, const char *path, struct error *err)
{
	struct snapshot_reader *file = &restore->file;
	int ret = snapshot_open(file, path, err);
	struct state_io io = state_loader(file->state, file->header.state_size, STATE_RESTORE, err);

	state_keep(&io, ret);
	saved_config_snapshot(&restore->saved, &io);
	restore->machine_offset = io.offset;
	return io.error;
}

static void close_snapshot(struct restore *restore)
{
	snapshot_close(&restore->file);
	saved_config_free(&restore->saved);
}

int vmm_read_snapshot_note(const char *path, char **note)
{
	struct restore restore = { 0 };
	int ret = read_snapshot(&restore, path, api_error());

	*note = NULL;
	if (ret == 0) {
		*note = restore.saved.note;
		restore.saved.note = NULL;
	}
	close_snapshot(&restore);
	return ret < 0 ? error_wrap(api_error(), ret, "cannot restore %s", path) : 0;
}

static int find_disk(const char *option, struct error *err)
{
	int length = disk_name_length(option, err);
	char path[PATH_MAX];

	if (length < 0)
		return length;
	snprintf(path, sizeof(path), "%.*s", length, option);
	if (access(path, F_OK) == 0 || errno != ENOENT)
		return 0;
	return error_set(err, -ENOENT,
			 "its disk %s is missing\nput it back, or say where it is with --disk",
			 path);
}

/* What the snapshot names on the host, unless that has been given anew. */
static int check_host_side(const struct vmm *vm, struct error *err)
{
	const struct vm_config *config = &vm->config;
	int ret = 0;

	for (size_t i = 0; ret == 0 && !vm->restore->has_new_disks && i < config->disks.count; i++)
		ret = find_disk(config->disks.items[i], err);
	for (size_t i = 0; ret == 0 && !vm->restore->has_new_nets && i < config->nets.count; i++) {
		struct net_spec spec;

		ret = net_spec_parse(&spec, config->nets.items[i], err);
		if (ret == 0 && spec.kind == NET_FD)
			return error_set(
				err, -EBADF,
				"its network was a descriptor of another process\ngive --net again");
	}
	return ret;
}

/* The guest remembers what its disks hold. Of a copy, there is no telling whether it still does. */
static int check_disks(const struct vmm *vm, struct error *err)
{
	const struct saved_config *saved = &vm->restore->saved;

	for (size_t i = 0; i < min_u64(saved->nr_disks, vm->config.disks.count); i++) {
		const struct disk *disk = virtio_blk_disk(vm->machine.virtio[i]);
		struct disk_stamp now = disk_stamp(disk_image(disk)), then = saved->disks[i];

		if (now.device != then.device || now.inode != then.inode ||
		    now.changed_ns == then.changed_ns)
			continue;
		if (!vm->config.allow_changed_disks)
			return error_set(
				err, -ESTALE,
				"its disk %s has changed since, which can ruin the guest's file system\n"
				"give --disk a copy from that time, or insist with --allow-changed-disks",
				disk_path(disk));
		log_warning(&vm->log,
			    "%s has changed since the snapshot, and the guest does not know",
			    disk_path(disk));
	}
	return 0;
}

static int update_limits(struct vmm *vm, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < vm->settings.count; i++) {
		const struct option_value *item = &vm->settings.items[i];
		int length = (int)strcspn(item->name, ".");
		char device[32];

		snprintf(device, sizeof(device), "%.*s", length, item->name);
		if (saved_config_limit_owner(item->name))
			ret = devices_update(vm, device, item->name + length + 1, item->value, err);
	}
	return ret;
}

int restore_create_machine(struct vmm *vm, struct error *err)
{
	struct restore *restore = vm->restore;
	struct snapshot_reader *file = &restore->file;
	struct machine *machine = &vm->machine;
	int ret = check_host_side(vm, err) ?: devices_create(vm, err);

	machine->image = &file->memory;
	machine->copy_image = vm->config.backing_chosen;
	ret = ret ?: check_disks(vm, err);
	ret = ret ?: update_limits(vm, err);
	ret = ret ?: arch_probe(machine, err);
	ret = ret   ?:
		      vm_load_state(vm, file->state + restore->machine_offset,
				    file->header.state_size - restore->machine_offset,
				    STATE_RESTORE, err);
	ret = ret ?: arch_new_generation(machine, err);
	if (ret == 0 && vm->balloon && settings_have(&vm->settings, "balloon-size"))
		virtio_balloon_set_target(vm->balloon, vm->config.balloon_size);
	free(file->state);
	file->state = NULL;
	return ret;
}

static int prepare(struct restore *restore, const struct vmm *vm, struct vm_config *config,
		   struct settings *settings, struct error *err)
{
	const struct snapshot_header *header = &restore->file.header;
	int ret = read_snapshot(restore, vm->config.restore, err);

	if (ret == 0 && header->architecture != arch_elf_machine)
		return error_set(err, -ENOEXEC,
				 OTHER_CPU ", of another architecture\n" OTHER_CPU_CURE);
	if (ret == 0 && builtin_init_needed_by(&vm->config))
		return error_set(
			err, -EINVAL,
			"%s needs the built-in init, and its guest has none\nleave that out",
			builtin_init_needed_by(&vm->config));
	ret = ret ?: snapshot_open_memory(&restore->file, vm->config.restore_memory, err);
	/* Functions have set these, not options. */
	config->machine.rewind = vm->config.machine.rewind;
	config->sampled = vm->config.sampled;
	ret = ret ?: saved_config_merge(&restore->saved, &vm->settings, config, settings, err);
	if (ret == 0 && config->machine.memory != header->memory_size)
		return error_set(
			err, -EBADMSG,
			"its memory is not the size of its guest's\ntake the snapshot again");
	config->builtin_init = BUILTIN_INIT_OFF;
	restore->has_new_disks = settings_have(&vm->settings, "disk");
	restore->has_new_nets = settings_have(&vm->settings, "net");
	return ret;
}

static void exchange(struct vmm *vm, struct vm_config *config, struct settings *settings)
{
	const struct vm_config own_config = vm->config;
	const struct settings own_settings = vm->settings;

	vm->config = *config;
	vm->settings = *settings;
	*config = own_config;
	*settings = own_settings;
}

int vm_restore(struct vmm *vm, struct error *err)
{
	struct settings settings = { 0 };
	struct vm_config config;
	int ret;

	vm->restore = calloc(1, sizeof(*vm->restore));
	if (!vm->restore)
		return error_no_memory(err);
	config_init(&config);
	ret = prepare(vm->restore, vm, &config, &settings, err);
	if (ret == 0) {
		exchange(vm, &config, &settings);
		ret = vm_start(vm, err);
		if (ret < 0)
			exchange(vm, &config, &settings);
	}
	config_free(&config);
	settings_truncate(&settings, 0);
	if (ret == 0)
		return 0;
	restore_free(vm);
	return error_wrap(err, ret, "cannot restore %s", vm->config.restore);
}

void restore_free(struct vmm *vm)
{
	if (vm->restore)
		close_snapshot(vm->restore);
	free(vm->restore);
	vm->restore = NULL;
}
