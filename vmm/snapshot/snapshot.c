// SPDX-License-Identifier: Apache-2.0
/* Taking a snapshot. */
#include <inttypes.h>
#include <stdio.h>

#include "devices/disk/disk.h"
#include "vmm/disks.h"
#include "vmm/snapshot/file.h"
#include "vmm/snapshot/saved_config.h"
#include "vmm/snapshot/state.h"

static int refuse_shares(const struct vmm *vm, struct error *err)
{
	if (vm->config.shares.count)
		return error_set(
			err, -ENOTSUP,
			"the guest shares the directory %s, whose open files cannot be saved\n"
			"start it without --share",
			vm->config.shares.items[0]);
	if (vm->command)
		return error_set(
			err, -ENOTSUP,
			"the built-in init shares the directory /, whose open files cannot be saved\n"
			"start the guest with --initrd or --disk");
	return 0;
}

/* What other options imply, and defaults that a later release might change. */
static int add_shape(const struct vm_config *config, struct settings *settings, struct error *err)
{
	const struct machine_config *machine = &config->machine;
	char cpus[32], memory[32];
	const char *const shape[][2] = {
		{ "cpus", cpus },
		{ "memory", memory },
		{ "transport", machine->transport == VIRTIO_OVER_PCI ? "pci" : "mmio" },
		{ "pmu", machine->pmu ? "true" : "false" },
		{ "spe", machine->spe ? "true" : "false" },
		{ "pebs", machine->pebs == PEBS_MODEL ? "model" :
			  machine->pebs		      ? "true" :
							"false" },
		{ "rng", config->rng ? "true" : "false" },
		{ "balloon", config->balloon ? "true" : "false" },
	};
	int ret = 0;

	snprintf(cpus, sizeof(cpus), "%" PRIu64, machine->cpus);
	snprintf(memory, sizeof(memory), "%" PRIu64 "M", machine->memory / MiB);
	for (size_t i = 0; ret == 0 && i < ARRAY_SIZE(shape); i++)
		ret = settings_replace(settings, shape[i][0], shape[i][1], err);
	return ret;
}

/* The disk may have another file by now, and @directory, unless it is NULL, is put before that. */
static int add_disk(struct saved_config *saved, const char *option, struct disk *disk,
		    const char *directory, struct error *err)
{
	int length = disk_name_length(option, err),
	    ret = length < 0 ? length : disk_sync(disk, err);
	const char *path = disk_path(disk);
	char *value;

	if (ret < 0)
		return ret;
	saved->disks[saved->nr_disks++] = disk_stamp(disk_image(disk));
	if (*path == '/')
		directory = NULL;
	if (asprintf(&value, "%s%s%s%s", directory ?: "", directory ? "/" : "", path,
		     option + length) < 0)
		return error_no_memory(err);
	ret = settings_add(&saved->settings, "disk", value, err);
	free(value);
	return ret;
}

static int describe(struct vmm *vm, struct saved_config *saved, bool absolute, struct error *err)
{
	char buffer[PATH_MAX];
	const char *directory = absolute ? getcwd(buffer, sizeof(buffer)) : NULL;
	int ret = 0;

	pthread_mutex_lock(&vm->settings_lock);
	for (size_t i = 0; ret == 0 && i < vm->settings.count; i++) {
		const struct option_value *item = &vm->settings.items[i];

		if (option_is_saved(item->name) && strcmp(item->name, "disk") != 0)
			ret = settings_add(&saved->settings, item->name, item->value, err);
	}
	pthread_mutex_unlock(&vm->settings_lock);

	/* The disks are the first devices. */
	for (size_t i = 0; ret == 0 && i < vm->config.disks.count; i++)
		ret = add_disk(saved, vm->config.disks.items[i],
			       virtio_blk_disk(vm->machine.virtio[i]), directory, err);
	return ret ?: add_shape(&vm->config, &saved->settings, err);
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
	if (vm->config.sandbox && !vm->config.api_sock)
		ret = error_set(
			err, -EPERM,
			"the sandbox allows no new files\nstart the VM with --api-sock, or without the sandbox");
	else if (note && strlen(note) > STATE_MAX_STRING)
		ret = error_set(err, -E2BIG, "its note is longer than 1M\nshorten it");
	ret = ret ?: refuse_shares(vm, err);
	ret = ret ?: save(vm, path, memory_path, note, timeout_ms, err);
	return ret < 0 ? error_wrap(err, ret, "cannot take a snapshot") : 0;
}
