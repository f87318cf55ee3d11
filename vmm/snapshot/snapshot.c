// SPDX-License-Identifier: Apache-2.0
/* Taking a snapshot. */
#include <stdio.h>

#include "devices/disk/disk.h"
#include "devices/disk/kind.h"
#include "vmm/shares.h"
#include "vmm/snapshot/file.h"
#include "vmm/snapshot/saved_config.h"
#include "vmm/snapshot/state.h"

static int refuse_unsaved(const struct vmm *vm, struct error *err)
{
	const struct share *share = config_device(&vm->config, &share_kind, 0);

	if (share)
		return error_set(
			err, -ENOTSUP,
			"the guest shares the directory %s, whose open files cannot be saved\n"
			"start it without --share",
			share->host_path);
	if (vm->command)
		return error_set(
			err, -ENOTSUP,
			"the built-in init shares the directory /, whose open files cannot be saved\n"
			"start the guest with --initrd or --disk");
	for (const struct device_spec *spec = vm->config.devices; spec; spec = spec->next) {
		if (spec->is_on && !spec->kind->is_saved)
			return error_set(err, -ENOTSUP,
					 "the guest's %s cannot be saved\nstart it without --%s",
					 spec->kind->name, spec->kind->name);
	}
	return 0;
}

/* The disk may have another file by now, and @directory, unless it is NULL, is put before that. */
static int add_disk(struct saved_config *saved, struct device_spec *spec, struct disk *disk,
		    const char *directory, struct error *err)
{
	const char *path = disk_path(disk);
	int ret = disk_sync(disk, err);
	char *value;

	if (ret < 0)
		return ret;
	saved->disks[saved->nr_disks++] = disk_stamp(disk_image(disk));
	if (*path == '/')
		directory = NULL;
	if (asprintf(&value, "%s%s%s", directory ?: "", directory ? "/" : "", path) < 0)
		return error_no_memory(err);
	ret = device_spec_set(spec, "file", value, err);
	free(value);
	return ret;
}

static int describe(struct vmm *vm, struct saved_config *saved, bool absolute, struct error *err)
{
	char buffer[PATH_MAX];
	const char *directory = absolute ? getcwd(buffer, sizeof(buffer)) : NULL;
	struct device_spec *spec;
	struct vm_config config;
	int ret;

	pthread_mutex_lock(&vm->current_lock);
	ret = config_copy(&config, &vm->current, err);
	pthread_mutex_unlock(&vm->current_lock);

	for (size_t i = 0; ret == 0 && (spec = device_spec_at(config.devices, &disk_kind, i)); i++)
		ret = add_disk(saved, spec, virtio_blk_disk(devices_find(vm, &disk_kind, i)),
			       directory, err);
	if (ret == 0)
		ret = saved_config_describe(saved, &config, err);
	config_free(&config);
	return ret;
}

static int write_frozen(struct vmm *vm, struct snapshot_writer *writer, const char *note,
			struct error *err)
{
	struct saved_config saved = { .note = note ? strdup(note) : NULL };
	struct state_buffer state = { 0 };
	struct state_io io = state_saver(&state, err);
	int ret = note && !saved.note ? error_no_memory(err) : 0;

	/* Firecracker's users, who have two files, give each clone its disks in its own directory.
	 */
	ret = ret ?: describe(vm, &saved, writer->memory.fd < 0, err);
	ret = ret ?: inputs_refuse_snapshot(&vm->inputs, writer->state.path, err);
	ret = ret ?: inputs_refuse_snapshot(&vm->inputs, writer->memory.path, err);
	state_keep(&io, ret);
	saved_config_snapshot(&saved, &io);
	ret = state_finish(&io) ?: vm_save_state(vm, &state, err);
	ret = ret ?: snapshot_write(writer, arch_elf_machine, &state, &vm->machine.memory, err);
	saved_config_free(&saved);
	free(state.bytes);
	return ret;
}

static int save(struct vmm *vm, const char *path, const char *memory_path, const char *note,
		int timeout_ms, struct error *err)
{
	struct snapshot_writer writer;
	int ret =
		snapshot_create(&writer, path, memory_path, err) ?: vm_freeze(vm, timeout_ms, err);

	if (ret == 0) {
		ret = write_frozen(vm, &writer, note, err);
		vm_thaw(vm);
	}
	ret = ret ?: snapshot_commit(&writer, err);
	snapshot_discard(&writer);
	return ret;
}

int vmm_save_snapshot(struct vmm *vm, const char *path, const char *memory_path, const char *note,
		      int timeout_ms)
{
	int ret = api_require_started(vm) ?: api_require_outside(vm);
	struct error *err = api_error();

	if (ret < 0)
		return ret;
	if (vm->config.sandbox && !vm->config.sandbox_files)
		ret = error_set(
			err, -EPERM,
			"the sandbox allows no new files\nstart the VM with the option sandbox-files, which --api-sock implies");
	else if (note && strlen(note) > STATE_MAX_STRING)
		ret = error_set(err, -E2BIG, "its note is longer than 1M\nshorten it");
	ret = ret ?: refuse_unsaved(vm, err);
	ret = ret ?: save(vm, path, memory_path, note, timeout_ms, err);
	return ret < 0 ? error_wrap(err, ret, "cannot take a snapshot") : 0;
}
