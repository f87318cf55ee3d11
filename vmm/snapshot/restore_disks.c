// SPDX-License-Identifier: Apache-2.0
/* Giving a restored guest the disks that it remembers. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "vmm/snapshot/restore.h"

#define COPY_SUFFIX ".img"

static const char *cure_for(const struct saved_disk *record)
{
	if (record->kept_at)
		return "leave --disk out, and the guest gets the contents that the snapshot has kept";
	return "give --disk a copy from that time, or insist with --allow-changed-disks";
}

static int refuse_changed(const struct vmm *vm, size_t index, const char *path, bool is_same_file,
			  struct error *err)
{
	const char *how = is_same_file ? "has changed since" : "is not what it had";

	if (vm->config.allow_changed_disks) {
		log_warning(&vm->log,
			    "%s has changed since the snapshot, and the guest does not know", path);
		return 0;
	}
	return error_set(err, -ESTALE, "its disk %s %s, which can ruin the guest's file system\n%s",
			 path, how, cure_for(&vm->restore->saved.disks[index]));
}

/* The disk of the snapshot's that @now is the file of, or that has @digest; otherwise @index. */
static size_t find_place(const struct saved_config *saved, size_t index,
			 const struct disk_stamp *now, uint64_t digest)
{
	for (size_t i = 0; i < saved->nr_disks; i++) {
		const struct saved_disk *record = &saved->disks[i];

		if (saved->has_digests ? digest && record->digest == digest :
					 disk_stamp_is_same_file(&record->stamp, now))
			return i;
	}
	return index;
}

static int refuse_misplaced(const char *path, size_t index, size_t place, struct error *err)
{
	return error_set(err, -ESTALE,
			 "%s was the guest's disk%zu, and is given as its disk%zu\n"
			 "give the disks in the order that they had",
			 path, place, index);
}

/* A snapshot of version 1 has only the stamp, so of a copy there is no telling. */
static int judge_by_stamp(const struct vmm *vm, size_t index, const char *path,
			  const struct disk_stamp *now, struct error *err)
{
	const struct saved_config *saved = &vm->restore->saved;
	const struct disk_stamp *then = &saved->disks[index].stamp;
	size_t place = find_place(saved, index, now, 0);

	if (disk_stamp_is_same_file(then, now))
		return then->modified_ns == now->modified_ns ?
			       0 :
			       refuse_changed(vm, index, path, true, err);
	if (place != index && !vm->config.allow_changed_disks &&
	    saved->disks[place].stamp.modified_ns == now->modified_ns)
		return refuse_misplaced(path, index, place, err);
	log_warning(&vm->log,
		    "a snapshot of version 1 cannot tell whether %s holds what the guest had\n"
		    "take a new snapshot, which can",
		    path);
	return 0;
}

static int check_size(const struct saved_disk *record, const struct disk_image *image,
		      const char *path, struct error *err)
{
	if (align_up(image->size, DISK_SECTOR_SIZE) == align_up(record->size, DISK_SECTOR_SIZE))
		return 0;
	return error_set(err, -EINVAL,
			 "%s has %" PRIu64 " bytes now, and the guest's disk had %" PRIu64 "\n%s",
			 path, image->size, record->size,
			 record->kept_at ? cure_for(record) :
					   "give --disk a copy of the one that it had");
}

static int judge(const struct vmm *vm, size_t index, struct disk_image *image, const char *path,
		 struct error *err)
{
	const struct saved_config *saved = &vm->restore->saved;
	const struct saved_disk *record = &saved->disks[index];
	const struct disk_stamp now = disk_stamp_of_fd(image->fd);
	const struct file_part contents = disk_image_contents(image);
	uint64_t digest;
	size_t place;
	int ret;

	if (!saved->has_digests)
		return judge_by_stamp(vm, index, path, &now, err);
	ret = check_size(record, image, path, err);
	if (ret < 0 || disk_stamp_proves_unchanged(&record->stamp, &now))
		return ret;
	if (vm->config.allow_changed_disks &&
	    (vm->restore->file.header.flags & SNAPSHOT_RAW_MEMORY))
		return 0;
	if (record->digest == DISK_NOT_READ)
		return error_set(err, -ESTALE,
				 "it has no checksum to tell whether %s holds what the guest had\n"
				 "it was taken under --allow-changed-disks, so give that again",
				 path);
	/* The clone's first diff then need not read it again. */
	ret = digest_cache_get(&image->digests, &contents, &digest);
	if (ret < 0)
		return error_code(err, ret, "cannot read %s", path);
	if (digest == record->digest)
		return 0;
	place = find_place(saved, index, &now, digest);
	if (place != index && !vm->config.allow_changed_disks)
		return refuse_misplaced(path, index, place, err);
	return refuse_changed(vm, index, path, disk_stamp_is_same_file(&record->stamp, &now), err);
}

/* Firecracker's clients enlarge a drive first, and tell the guest with a later request. */
static void hide_growth(const struct restore *restore, size_t index, struct disk_image *image)
{
	const struct saved_disk *record = &restore->saved.disks[index];

	if ((restore->file.header.flags & SNAPSHOT_RAW_MEMORY) && !record->kept_at)
		image->size = min_u64(image->size, align_up(record->size, DISK_SECTOR_SIZE));
}

static int open_named(struct restored_disk *disk, const struct vmm *vm, size_t index,
		      const struct disk_config *config, struct error *err)
{
	int ret = disk_image_open(&disk->image, config, &vm->log, err);

	if (ret == -ENOENT && !vm->restore->has_new_disks)
		return error_set(
			err, ret,
			"its disk %s is missing\nput it back, or say where it is with --disk",
			config->path);
	if (ret < 0)
		return ret;
	hide_growth(vm->restore, index, &disk->image);
	ret = judge(vm, index, &disk->image, config->path, err);
	if (ret < 0)
		disk_image_close(&disk->image);
	return ret;
}

/* Returns a descriptor. */
static int create_copy(struct restored_disk *disk, const char *snapshot, size_t index)
{
	char *name;
	int fd;

	if (asprintf(&name, "%s.disk%zu-XXXXXX" COPY_SUFFIX, snapshot, index) < 0)
		return -ENOMEM;
	fd = mkostemps(name, strlen(COPY_SUFFIX), O_CLOEXEC);
	if (fd >= 0) {
		disk->copy = name;
		return fd;
	}
	fd = last_errno();
	free(name);
	return fd;
}

/* It goes beside the snapshot, whose blocks it may then share, or else into the working directory.
 */
static int extract(struct restored_disk *disk, const struct vmm *vm, size_t index,
		   struct error *err)
{
	const struct saved_disk *record = &vm->restore->saved.disks[index];
	const struct file_part from =
		snapshot_kept(&vm->restore->file, record->kept_at, record->size);
	const char *snapshot = vm->config.restore;
	auto_close int fd = create_copy(disk, snapshot, index);
	struct file_part to;
	uint64_t digest = 0;
	int ret;

	if (fd < 0)
		fd = create_copy(disk, basename(snapshot), index);
	to = (struct file_part){ fd, 0, record->size };
	ret = fd < 0 ? fd : sparse_set_size(fd, record->size);
	if (ret == 0)
		ret = sparse_copy(&to, &from);
	if (ret == 0)
		ret = sparse_digest(&to, &digest);
	if (ret < 0) {
		error_format_code(err, ret, "cannot make a file of the disk%zu that it has kept",
				  index);
		return error_hint(
			err, ret,
			"make room beside it, or run vmm in a directory that you can write to");
	}
	if (digest != record->digest)
		return error_set(err, -EBADMSG,
				 "it is damaged: its disk%zu has the wrong checksum\n"
				 "copy it again, or take the snapshot again",
				 index);
	return 0;
}

/* The user's own file may have newer data, and is never put back to what it was. */
static int open_kept(struct restored_disk *disk, const struct vmm *vm, size_t index,
		     struct disk_config config, struct error *err)
{
	const char *original = config.path;
	int ret = extract(disk, vm, index, err);

	if (ret < 0)
		return ret;
	config.path = disk->copy;
	config.raw = true;
	ret = disk_image_open(&disk->image, &config, &vm->log, err);
	if (ret == 0)
		log_warning(
			&vm->log,
			"%s is in use, or is not as it was, so the guest goes on with the copy in the snapshot\n"
			"that is now %s, which stays when the guest has ended",
			original, disk->copy);
	return ret;
}

/* To go on with the kept contents would hide the clash, and the output would empty the original. */
static bool is_an_output(const struct vmm *vm, const char *path)
{
	return claim_covers(vm->outputs.stats.claim, path) ||
	       claim_covers(vm->outputs.console.claim, path);
}

int restored_disk_open(struct restored_disk *disk, struct vmm *vm, size_t index,
		       struct disk_config config, struct error *err)
{
	const struct saved_disk *record = &vm->restore->saved.disks[index];
	const struct disk_stamp now = disk_stamp_of_path(config.path);
	bool has_fallback =
		record->kept_at && !vm->restore->has_new_disks && !is_an_output(vm, config.path);
	int ret;

	/* A VM that has written to the disk since is not worth waiting for. */
	config.at_once = has_fallback && now.modified_ns != record->stamp.modified_ns;
	ret = open_named(disk, vm, index, &config, err);
	if (ret < 0 && has_fallback)
		ret = open_kept(disk, vm, index, config, err);
	disk->is_open = ret == 0;
	return ret;
}

void restored_disk_close(struct restored_disk *disk, bool has_run)
{
	if (disk->is_open)
		disk_image_close(&disk->image);
	if (disk->copy && !has_run)
		unlink(disk->copy);
	free(disk->copy);
}
