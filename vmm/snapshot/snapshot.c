// SPDX-License-Identifier: Apache-2.0
/* Taking a snapshot. */
#include <stdio.h>

#include "devices/disk/disk.h"
#include "devices/disk/kind.h"
#include "vmm/shares.h"
#include "vmm/snapshot/restore.h"
#include "vmm/snapshot/state.h"

static int refuse_unsaved(struct vmm *vm, struct error *err)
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
	return devices_check_saved(vm, err);
}

/* The disk may have another file by now, and @directory, unless it is NULL, is put before that. */
static int name_disk(struct device_spec *spec, const struct disk *disk, const char *directory,
		     struct error *err)
{
	const char *path = disk_path(disk);
	char *value;
	int ret;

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
		ret = name_disk(spec, virtio_blk_disk(devices_find(vm, &disk_kind, i)), directory,
				err);
	if (ret == 0)
		ret = saved_config_describe(saved, &config, err);
	config_free(&config);
	return ret;
}

/* A snapshot that is being taken */
struct saving {
	struct vmm *vm;
	enum disk_saving disk_saving;
	struct snapshot_writer writer;
	struct saved_config saved;
	struct disk_saver disks;
	struct state_buffer state;
	struct page_set pages; /* of the memory, that it writes */
	uint64_t contents_size;
};

static int save_config(struct saved_config *saved, struct state_buffer *to, struct error *err)
{
	struct state_io io = state_saver(to, err);

	saved_config_snapshot(saved, &io);
	return state_finish(&io);
}

/* A clone may replace its own snapshot with a newer one, but not one half of it with the other. */
static int refuse_crossed_files(struct saving *saving, struct error *err)
{
	const struct claim *old_state = saving->vm->inputs.snapshot;
	const struct claim *old_memory = saving->vm->inputs.snapshot_memory;
	const struct snapshot_writer *writer = &saving->writer;
	const char *path = NULL;

	if (claim_covers(old_memory, writer->state.path) &&
	    !claim_covers(old_state, writer->state.path))
		path = writer->state.path;
	else if (snapshot_is_pair(writer) && claim_covers(old_state, writer->memory.path))
		path = writer->memory.path;
	if (!path)
		return 0;
	return error_set(err, -EBUSY,
			 "%s holds the %s of the snapshot that this VM was restored from\n"
			 "choose another name",
			 path, path == writer->state.path ? "memory" : "state");
}

/* Firecracker's users, who have two files, give each clone its disks in its own directory. */
static int record_config(struct saving *saving, struct error *err)
{
	return describe(saving->vm, &saving->saved, !snapshot_is_pair(&saving->writer), err);
}

static int record_disks(struct saving *saving, struct error *err)
{
	saving->contents_size = saving->vm->machine.memory.size;
	return disk_saver_record(&saving->disks, saving->vm, &saving->saved, saving->disk_saving,
				 &saving->contents_size, err);
}

/* Firecracker's users, who have two files, bring their own copies of the disks to a restore. */
static int refuse_lost_disks(struct saving *saving, struct error *err)
{
	if (saving->disk_saving == DISKS_KEPT || snapshot_is_pair(&saving->writer))
		return 0;
	for (size_t i = 0; i < saving->disks.count; i++) {
		const struct disk_source *source = &saving->disks.sources[i];

		if (source->is_removed)
			return error_set(
				err, -ESTALE,
				"%s has been removed or replaced, so no restore would find the guest's disk\n"
				"keep its contents in the snapshot, with --disks keep",
				source->path);
	}
	return 0;
}

/* The digests in the configuration are filled in later, which does not change its size. */
static int record_state(struct saving *saving, struct error *err)
{
	return save_config(&saving->saved, &saving->state, err) ?:
		       vm_save_state(saving->vm, &saving->state, err);
}

static int lay_out(struct saving *saving, struct error *err)
{
	return snapshot_lay_out(&saving->writer, saving->state.size, saving->contents_size, err);
}

/* A clone must not give damaged memory a checksum that vouches for it. A diff has none. */
static int verify_origin(struct saving *saving, struct error *err)
{
	if (!saving->vm->restore || saving->saved.is_diff)
		return 0;
	return lease_verify(&saving->vm->restore->lease, err);
}

static int check_origin(struct saving *saving, struct error *err)
{
	return restore_check_memory(saving->vm, err);
}

static int find_pages(struct saving *saving, struct error *err)
{
	int ret = page_set_create(&saving->pages, saving->vm->machine.memory.size, err);

	return ret < 0 ? ret :
			 history_find_pages(saving->vm, saving->saved.is_diff, &saving->pages, err);
}

static int copy_memory(struct saving *saving, struct error *err)
{
	return snapshot_write_memory(&saving->writer, &saving->vm->machine.memory, &saving->pages,
				     err);
}

static int copy_disks(struct saving *saving, struct error *err)
{
	return disk_saver_copy(&saving->disks, &saving->saved, &saving->writer, err);
}

static int digest_memory(struct saving *saving, struct error *err)
{
	const struct vmm *vm = saving->vm;
	const struct file_part memory = snapshot_part(&saving->writer, 0, vm->machine.memory.size);
	struct saved_config *saved = &saving->saved;
	int ret = saved->is_diff ? 0 : sparse_digest(&memory, &saved->memory_digest);

	/* Without the log, a diff has all that came before it, and may skip the earlier ones. */
	if (saved->is_diff && vm->config.machine.track_dirty)
		saved->fingerprint = vm->history.fingerprint;
	if (ret == 0 && snapshot_is_pair(&saving->writer)) {
		fingerprint_label(memory.fd, saved->memory_digest);
		ret = fingerprint_update(&saved->fingerprint, &memory, &saving->pages);
	}
	return ret < 0 ? error_code(err, ret, "cannot read it back") : 0;
}

static int digest_disks(struct saving *saving, struct error *err)
{
	return disk_saver_digest(&saving->disks, &saving->saved, &saving->writer, err);
}

static int commit(struct saving *saving, struct error *err)
{
	struct state_buffer config = { 0 };
	int ret = save_config(&saving->saved, &config, err);

	if (ret == 0) {
		memcpy(saving->state.bytes, config.bytes, config.size);
		ret = snapshot_commit(&saving->writer, arch_elf_machine, saving->state.bytes, err);
	}
	free(config.bytes);
	if (ret == 0 && saving->writer.leaves_links)
		log_warning(
			&saving->vm->log,
			"a clone runs from the old %s, so its other links keep the old snapshot",
			saving->writer.plan.memory_path);
	return ret;
}

/* A snapshot in one file does not interrupt a chain of diffs. */
static int remember(struct saving *saving, struct error *err)
{
	saving->vm->history.has_base = true;
	if (snapshot_is_pair(&saving->writer))
		history_advance(&saving->vm->history, &saving->saved.fingerprint);
	return 0;
}

typedef int saving_step(struct saving *saving, struct error *err);

static saving_step *const before_freeze[] = { refuse_crossed_files, verify_origin, NULL };
static saving_step *const while_frozen[] = {
	record_config,
	record_disks,
	refuse_lost_disks,
	record_state,
	lay_out,
	/* Before, because to read a file that was cut is fatal; and after, because it takes time.
	 */
	check_origin,
	find_pages,
	copy_memory,
	check_origin,
	copy_disks,
	NULL,
};
static saving_step *const after_thaw[] = { digest_memory, digest_disks, commit, remember, NULL };

static int run_steps(saving_step *const *steps, struct saving *saving, struct error *err)
{
	int ret = 0;

	while (ret == 0 && *steps)
		ret = (*steps++)(saving, err);
	return ret;
}

static int save(struct saving *saving, int timeout_ms, struct error *err)
{
	int ret = run_steps(before_freeze, saving, err) ?: vm_freeze(saving->vm, timeout_ms, err);

	if (ret < 0)
		return ret;
	ret = run_steps(while_frozen, saving, err);
	vm_thaw(saving->vm);
	return ret ?: run_steps(after_thaw, saving, err);
}

static int check_request(struct vmm *vm, const char *note, struct error *err)
{
	if (vm->config.sandbox && !vm->config.sandbox_files)
		return error_set(
			err, -EPERM,
			"the sandbox allows no new files\nstart the VM with the option sandbox-files, which --api-sock implies");
	if (note && strlen(note) > STATE_MAX_STRING)
		return error_set(err, -E2BIG, "its note is longer than 1M\nshorten it");
	return refuse_unsaved(vm, err);
}

static int create_files(struct saving *saving, struct snapshot_plan plan, struct error *err)
{
	const bool wants_diff = plan.is_diff;
	int ret;

	plan.memory_size = saving->vm->machine.memory.size;
	plan.is_diff = saving->saved.is_diff = wants_diff && saving->vm->history.has_base;
	ret = snapshot_create(&saving->writer, &plan, err);
	if (ret == 0 && wants_diff && !snapshot_is_pair(&saving->writer))
		return error_set(
			err, -EINVAL,
			"a diff cannot go into one file\ngive the memory a file of its own");
	return ret;
}

static int take(struct vmm *vm, struct snapshot_plan plan, const char *note, int timeout_ms,
		enum disk_saving disk_saving)
{
	struct saving saving = { vm, disk_saving, SNAPSHOT_WRITER_INIT };
	int ret = api_require_started(vm) ?: api_require_outside(vm);
	struct error *err = api_error();

	if (ret < 0)
		return ret;
	pthread_mutex_lock(&vm->history.lock);
	ret = check_request(vm, note, err);
	if (ret == 0 && note && !(saving.saved.note = strdup(note)))
		ret = error_no_memory(err);
	if (ret == 0)
		ret = create_files(&saving, plan, err);
	if (ret == 0)
		ret = save(&saving, timeout_ms, err);
	snapshot_discard(&saving.writer);
	pthread_mutex_unlock(&vm->history.lock);
	disk_saver_free(&saving.disks);
	saved_config_free(&saving.saved);
	page_set_destroy(&saving.pages);
	free(saving.state.bytes);
	return ret < 0 ? error_wrap(err, ret, "cannot take a snapshot") : 0;
}

int vmm_save_snapshot(struct vmm *vm, const char *path, const char *memory_path, const char *note,
		      int timeout_ms)
{
	return take(vm, (struct snapshot_plan){ path, memory_path }, note, timeout_ms, DISKS_KEPT);
}

int vmm_save_snapshot_without_disks(struct vmm *vm, const char *path, const char *memory_path,
				    const char *note, int timeout_ms)
{
	return take(vm, (struct snapshot_plan){ path, memory_path }, note, timeout_ms, DISKS_LEFT);
}

int vmm_save_snapshot_pair(struct vmm *vm, const char *path, const char *memory_path,
			   const char *note, unsigned int flags, int timeout_ms)
{
	const struct snapshot_plan plan = { path, memory_path, .may_overwrite = true,
					    .is_diff = flags & VMM_SNAPSHOT_DIFF,
					    .skips_sync = flags & VMM_SNAPSHOT_NO_SYNC };

	if (!memory_path || flags & ~(unsigned int)(VMM_SNAPSHOT_DIFF | VMM_SNAPSHOT_NO_SYNC))
		return error_set(api_error(), -EINVAL,
				 "a pair needs a memory file, and only flags of this release");
	if (vm->config.allow_changed_disks)
		return take(vm, plan, note, timeout_ms, DISKS_TRUSTED);
	return take(vm, plan, note, timeout_ms,
		    plan.is_diff ? DISKS_LEFT_FOR_DIFF : DISKS_LEFT_FOR_BASE);
}
