// SPDX-License-Identifier: Apache-2.0
#include "vmm/snapshot/target.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "vmm/snapshot/file.h"

static bool has_writable_directory(const char *path)
{
	char real[PATH_MAX];

	return realpath(path, real) && access(dirname(real), W_OK) == 0;
}

struct target_status target_examine(const char *path)
{
	struct statx status;

	if (statx(AT_FDCWD, path, 0, STATX_BASIC_STATS, &status) < 0 || !S_ISREG(status.stx_mode))
		return (struct target_status){ 0 };
	return (struct target_status){
		.device = makedev(status.stx_dev_major, status.stx_dev_minor),
		.inode = status.stx_ino,
		.size = status.stx_size,
		.is_linked = status.stx_nlink > 1,
		.is_fixed = (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) ||
			    !has_writable_directory(path),
	};
}

int target_replace(struct target *target, const char *path, struct error *err)
{
	int ret = atomic_file_open(&target->replacement, path, err);

	target->path = path;
	target->fd = target->replacement.fd;
	return ret;
}

/*
 * A page-fault handler has no claim on the file that it serves, but it has the file open to read.
 * Linux grants a read lease if nobody writes, and a write lease if nobody has the file open at all.
 * A file that is open for writing is rather the launcher's own, which expects the snapshot in it.
 */
static bool has_only_readers(const char *path)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	/* The signal for a broken lease would otherwise be one that kills. */
	return fd >= 0 && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0 &&
	       fcntl(fd, F_SETLEASE, F_WRLCK) < 0 && errno == EAGAIN;
}

int target_overwrite(struct target *target, const char *path, struct error *err)
{
	const struct claim_request request = { path, "a snapshot", CLAIM_WRITE, .at_once = true };
	const uint64_t size = target_examine(path).size;
	int ret = claim_check_replace(path, err);

	if (ret < 0)
		return ret;
	/* Only a clone's claim is left. It holds one on a state file too, but has read that whole.
	 */
	if (size >= SNAPSHOT_ALIGNMENT)
		ret = has_only_readers(path) ? -EBUSY :
					       claim_output(&target->claim, request, O_RDWR, err);
	else if ((ret = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY)) < 0)
		ret = error_errno(err, "cannot write %s", path);
	if (ret == -EBUSY)
		return error_set(err, -ETXTBSY,
				 "%s holds the memory of a running clone, or is being read, and "
				 "cannot be replaced\n"
				 "choose another file",
				 path);
	if (ret < 0)
		return ret;
	target->path = path;
	target->fd = ret;
	target->in_place = true;
	target->old_size = size;
	return 0;
}

int target_copy_old(const struct target *target, uint64_t size)
{
	auto_close int old = open(target->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int ret = old < 0 ? last_errno() : sparse_set_size(target->fd, size);

	return ret < 0 ? ret :
			 sparse_copy(&(struct file_part){ target->fd, 0, size },
				     &(struct file_part){ old, 0, size });
}

int target_reserve(const struct target *target, struct extent extent)
{
	if (fallocate(target->fd, FALLOC_FL_KEEP_SIZE, (off_t)extent.start, (off_t)extent.size) ==
	    0)
		return 0;
	return errno == EOPNOTSUPP ? 0 : last_errno();
}

int target_prepare(struct target *target, bool sync, struct error *err)
{
	target->replacement.skips_sync = !sync;
	if (!target->in_place)
		return atomic_file_prepare(&target->replacement, err);
	return sync && fsync(target->fd) < 0 ? error_errno(err, "cannot write %s", target->path) :
					       0;
}

int target_commit(struct target *target, struct error *err)
{
	target->is_committed = true;
	return target->in_place ? 0 : atomic_file_commit(&target->replacement, err);
}

void target_close(struct target *target)
{
	/* This gives back the space that was reserved past its end, or empties it again. */
	if (target->in_place && !target->is_committed &&
	    (!target->is_overwritten || !target->old_size))
		(void)!ftruncate(target->fd, (off_t)target->old_size);
	if (target->in_place)
		close_fd(&target->fd);
	claim_release(target->claim);
	atomic_file_close(&target->replacement);
	*target = TARGET_INIT;
}
