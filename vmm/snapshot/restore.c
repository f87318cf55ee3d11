// SPDX-License-Identifier: Apache-2.0
/* Starting a VM from a snapshot. */
#include <stdio.h>

#include "arch/common/machine.h"
#include "arch/common/probe.h"
#include "devices/disk/disk.h"
#include "devices/disk/kind.h"
#include "devices/net/kind.h"
#include "vmm/command/builtin_init.h"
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

static int find_disk(const char *path, struct error *err)
{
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
	const struct blk_config *disk;
	const struct net_spec *net;
	int ret = 0;

	for (size_t i = 0; ret == 0 && (disk = config_device(config, &disk_kind, i)); i++)
		ret = vm->restore->has_new_disks ? 0 : find_disk(disk->disk.path, err);
	for (size_t i = 0; ret == 0 && (net = config_device(config, &net_kind, i)); i++) {
		if (net->kind == NET_FD && !vm->restore->has_new_nets)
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

	for (size_t i = 0; i < saved->nr_disks && devices_find(vm, &disk_kind, i); i++) {
		const struct disk *disk = virtio_blk_disk(devices_find(vm, &disk_kind, i));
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

/* Some values, such as the balloon's size, come with the device's state. Those given anew win. */
static int update_device(struct vmm *vm, const struct device_kind *kind, size_t index,
			 struct error *err)
{
	const struct device_spec *spec = device_spec_at(vm->config.devices, kind, index);
	int ret = 0;

	for (const struct key *key = kind->keys; ret == 0 && key->name; key++) {
		if ((key->flags & (KEY_LIVE | KEY_SAVED)) == KEY_LIVE && device_spec_has(spec, key))
			ret = kind->update(devices_find(vm, kind, index), key, spec->values, err);
	}
	return ret;
}

static int update_devices(struct vmm *vm, struct error *err)
{
	int ret = 0;

	for (const struct device_kind *const *kind = device_kinds; *kind; kind++) {
		for (size_t i = 0; ret == 0 && config_device(&vm->config, *kind, i); i++)
			ret = update_device(vm, *kind, i, err);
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
	machine->copy_image = config_has(&vm->config, "memory-backing");
	ret = ret ?: check_disks(vm, err);
	ret = ret ?: arch_probe(machine, err);
	ret = ret   ?:
		      vm_load_state(vm, file->state + restore->machine_offset,
				    file->header.state_size - restore->machine_offset,
				    STATE_RESTORE, err);
	ret = ret ?: arch_new_generation(machine, err);
	ret = ret ?: update_devices(vm, err);
	free(file->state);
	file->state = NULL;
	return ret;
}

static int prepare(struct restore *restore, const struct vmm *vm, struct vm_config *config,
		   struct error *err)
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
	ret = ret ?: saved_config_merge(&restore->saved, config, err);
	if (ret == 0 && config->machine.memory != header->memory_size)
		return error_set(
			err, -EBADMSG,
			"its memory is not the size of its guest's\ntake the snapshot again");
	config->builtin_init = BUILTIN_INIT_OFF;
	restore->has_new_disks = config_device(&vm->config, &disk_kind, 0);
	restore->has_new_nets = config_device(&vm->config, &net_kind, 0);
	return ret;
}

static void exchange(struct vmm *vm, struct vm_config *config)
{
	const struct vm_config own = vm->config;

	vm->config = *config;
	*config = own;
}

int vm_restore(struct vmm *vm, struct error *err)
{
	struct vm_config config;
	int ret;

	vm->restore = calloc(1, sizeof(*vm->restore));
	if (!vm->restore)
		return error_no_memory(err);
	ret = config_copy(&config, &vm->config, err) ?: prepare(vm->restore, vm, &config, err);
	if (ret == 0) {
		exchange(vm, &config);
		ret = vm_start(vm, err);
		if (ret < 0)
			exchange(vm, &config);
	}
	config_free(&config);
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
