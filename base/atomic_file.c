// SPDX-License-Identifier: Apache-2.0
#include "base/atomic_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/claim.h"

struct fd_path {
	char text[32];
};

static struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

static int cannot_write(const struct atomic_file *file, struct error *err)
{
	return error_errno(err, "cannot write %s", file->path);
}

static int open_directory(struct atomic_file *file, struct error *err)
{
	char target[PATH_MAX];
	struct stat status;
	const char *name;
	bool is_link = lstat(file->path, &status) == 0 && S_ISLNK(status.st_mode);

	if (stat(file->path, &status) == 0 && !S_ISREG(status.st_mode))
		return error_set(err, -EINVAL, "%s is not a regular file\nname a file", file->path);
	if (snprintf(target, sizeof(target), "%s", file->path) >= PATH_MAX)
		return error_code(err, -ENAMETOOLONG, "cannot write %.200s", file->path);
	if (is_link && !realpath(file->path, target))
		return cannot_write(file, err);
	name = strrchr(target, '/') ? strrchr(target, '/') + 1 : target;
	if (!*name || snprintf(file->name, sizeof(file->name), "%s", name) > NAME_MAX)
		return error_code(err, *name ? -ENAMETOOLONG : -ENOENT, "cannot write %s",
				  file->path);
	file->directory = open(dirname(target), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return file->directory < 0 ? cannot_write(file, err) : 0;
}

int atomic_file_open(struct atomic_file *file, const char *path, struct error *err)
{
	uint64_t unique;
	int ret;

	*file = ATOMIC_FILE_INIT;
	file->path = path;
	ret = open_directory(file, err) ?: claim_check_replace(path, err);
	if (ret < 0)
		return ret;
	if (getentropy(&unique, sizeof(unique)) < 0)
		return cannot_write(file, err);
	snprintf(file->temporary, sizeof(file->temporary), ".vmm-%016" PRIx64, unique);

	/* Not every file system has files without a name, and it takes /proc to give them one. */
	file->fd = openat(file->directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (file->fd >= 0 && access(fd_path(file->fd).text, F_OK) == 0)
		return 0;
	close_fd(&file->fd);
	file->fd = openat(file->directory, file->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC,
			  0600);
	file->has_temporary = file->fd >= 0;
	return file->fd < 0 ? cannot_write(file, err) : 0;
}

bool atomic_file_is_same(const struct atomic_file *a, const struct atomic_file *b)
{
	struct stat first, second;

	return strcmp(a->name, b->name) == 0 && fstat(a->directory, &first) == 0 &&
	       fstat(b->directory, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

int atomic_file_prepare(struct atomic_file *file, struct error *err)
{
	if ((!file->skips_sync && fsync(file->fd) < 0) ||
	    (!file->has_temporary && linkat(AT_FDCWD, fd_path(file->fd).text, file->directory,
					    file->temporary, AT_SYMLINK_FOLLOW) < 0))
		return cannot_write(file, err);
	file->has_temporary = true;
	/* Writing may have taken long enough for somebody to claim the old file. */
	return claim_check_replace(file->path, err);
}

int atomic_file_commit(struct atomic_file *file, struct error *err)
{
	if (renameat(file->directory, file->temporary, file->directory, file->name) < 0)
		return cannot_write(file, err);
	file->has_temporary = false;
	return 0;
}

void atomic_file_close(struct atomic_file *file)
{
	if (file->has_temporary)
		unlinkat(file->directory, file->temporary, 0);
	else if (file->fd >= 0 && !file->skips_sync)
		fsync(file->directory);
	file->has_temporary = false;
	close_fd(&file->fd);
	close_fd(&file->directory);
}
