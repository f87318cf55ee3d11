// SPDX-License-Identifier: Apache-2.0
/* Recording and keeping the disks of a VM that is being saved. */
#include "vmm/snapshot/disks.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "devices/disk/disk.h"
#include "devices/disk/kind.h"
#include "vmm/snapshot/restore.h"

static int digest_of(const struct file_part *part, const char *path, uint64_t *digest,
		     struct error *err)
{
	int ret = sparse_digest(part, digest);

	return ret < 0 ? error_code(err, ret, "cannot read %s", path) : 0;
}

/* A clone knows the digests of the disks that have not changed since it was restored. */
static bool inherit_digest(const struct vmm *vm, size_t index, struct saved_disk *record)
{
	const struct saved_config *before = vm->restore ? &vm->restore->saved : NULL;

	if (!before || !before->has_digests || before->disks[index].size != record->size ||
	    before->disks[index].digest == DISK_NOT_READ ||
	    !disk_stamp_proves_unchanged(&before->disks[index].stamp, &record->stamp))
		return false;
	record->digest = before->disks[index].digest;
	return true;
}

/* The descriptor is its own because the disk may get another file once the guest runs. */
static int open_source(struct disk_source *source, const struct disk *disk, struct error *err)
{
	struct stat status;

	source->contents = disk_image_contents(disk_image(disk));
	source->is_removed = fstat(source->contents.fd, &status) == 0 && S_ISREG(status.st_mode) &&
			     !status.st_nlink;
	source->contents.fd = fcntl(source->contents.fd, F_DUPFD_CLOEXEC, 0);
	if (source->contents.fd < 0)
		return error_errno(err, "cannot read %s", disk_path(disk));
	source->path = strdup(disk_path(disk));
	return source->path ? 0 : error_no_memory(err);
}

static int check_unchanged(const struct disk_source *source, const struct saved_disk *record,
			   struct error *err)
{
	if (disk_stamp_of_fd(source->contents.fd).modified_ns == record->stamp.modified_ns)
		return 0;
	return error_set(err, -ESTALE,
			 "a program is writing to %s, which the guest takes for read-only\n"
			 "stop that program, and start the guest afresh",
			 source->path);
}

static int digest_now(struct disk *disk, const struct disk_source *source,
		      struct saved_disk *record, bool remembers, struct error *err)
{
	int ret;

	if (!remembers)
		digest_cache_clear(disk_digests(disk));
	ret = digest_cache_get(disk_digests(disk), &source->contents, &record->digest);
	if (ret < 0)
		return error_code(err, ret, "cannot read %s", source->path);
	return disk_image(disk)->read_only ? check_unchanged(source, record, err) : 0;
}

int disk_saver_record(struct disk_saver *saver, struct vmm *vm, struct saved_config *saved,
		      enum disk_saving how, uint64_t *end, struct error *err)
{
	const bool keep = how == DISKS_KEPT;

	for (size_t i = 0; devices_find(vm, &disk_kind, i); i++) {
		struct disk *disk = virtio_blk_disk(devices_find(vm, &disk_kind, i));
		struct saved_disk *record = &saved->disks[saved->nr_disks++];
		struct disk_source *source = &saver->sources[saver->count++];
		bool is_writable = !disk_image(disk)->read_only;
		int ret = open_source(source, disk, err) ?: disk_sync(disk, err);

		if (ret < 0)
			return ret;
		record->stamp = disk_stamp_to_keep(source->contents.fd);
		record->size = source->contents.size;
		if (keep && (is_writable || source->is_removed)) {
			record->kept_at = *end;
			*end += align_up(record->size, SNAPSHOT_ALIGNMENT);
		}
		record->digest = DISK_NOT_READ;
		if (inherit_digest(vm, i, record) || how == DISKS_TRUSTED)
			continue;
		source->needs_digest = keep || (how == DISKS_LEFT && !is_writable);
		if (!source->needs_digest)
			ret = digest_now(disk, source, record, how == DISKS_LEFT_FOR_DIFF, err);
		if (ret < 0)
			return ret;
	}
	return 0;
}

int disk_saver_copy(const struct disk_saver *saver, const struct saved_config *saved,
		    const struct snapshot_writer *writer, struct error *err)
{
	for (size_t i = 0; i < saver->count; i++) {
		const struct saved_disk *record = &saved->disks[i];
		const struct file_part to = snapshot_part(writer, record->kept_at, record->size);
		int ret = record->kept_at ? sparse_copy(&to, &saver->sources[i].contents) : 0;

		if (ret == 0)
			continue;
		error_format_code(err, ret, "cannot copy %s into it", saver->sources[i].path);
		return snapshot_advise(ret, err);
	}
	return 0;
}

static int digest_read_only(const struct disk_source *source, struct saved_disk *record,
			    struct error *err)
{
	int ret = digest_of(&source->contents, source->path, &record->digest, err);

	return ret < 0 ? ret : check_unchanged(source, record, err);
}

int disk_saver_digest(const struct disk_saver *saver, struct saved_config *saved,
		      const struct snapshot_writer *writer, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < saver->count; i++) {
		const struct disk_source *source = &saver->sources[i];
		struct saved_disk *record = &saved->disks[i];
		const struct file_part kept = snapshot_part(writer, record->kept_at, record->size);

		if (source->needs_digest && record->kept_at)
			ret = digest_of(&kept, "it back", &record->digest, err);
		else if (source->needs_digest)
			ret = digest_read_only(source, record, err);
	}
	return ret;
}

void disk_saver_free(struct disk_saver *saver)
{
	for (size_t i = 0; i < saver->count; i++) {
		close_fd(&saver->sources[i].contents.fd);
		free(saver->sources[i].path);
	}
}
