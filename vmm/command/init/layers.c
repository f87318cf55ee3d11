// SPDX-License-Identifier: Apache-2.0
/* Overlays that let the command write to directories of the host without changing them. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "vmm/command/init/init.h"

/*
 * Whatever the kernel's defaults are, the host's directories can be renamed, a changed file is
 * whole in the layer, and no bits are taken from the inode numbers, all of which are in use.
 */
#define LAYER_OPTIONS "redirect_dir=on,metacopy=off,xino=off"

/* A tmpfs, out of the command's sight, for what is written to the layers */
static int scratch = -1;
/* The place in it that stands for the working directory. It exists once something is written. */
static char work_path[PATH_MAX + 32];

void layers_create(const char *mount_point)
{
	mkdir(mount_point, 0755);
	must_mount("tmpfs", mount_point, "tmpfs", 0, NULL);
	scratch = open(mount_point, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int scratch_directory(const char *name)
{
	if (mkdirat(scratch, name, 0755) < 0)
		fail("the guest cannot make a directory in RAM: %m\nraise --memory");
	return openat(scratch, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* The top of a layer shows the attributes of its upper directory. */
static bool imitate(int upper, int lower)
{
	struct stat status;

	return fstat(lower, &status) == 0 && fchown(upper, status.st_uid, status.st_gid) == 0 &&
	       fchmod(upper, status.st_mode & ALLPERMS) == 0 &&
	       futimens(upper, (struct timespec[]){ status.st_atim, status.st_mtim }) == 0;
}

void layer_add(int lower, const char *mount_point, const char *path)
{
	const char *directory = job_find(JOB_DIRECTORY);
	auto_close int upper = -1, work = -1;
	static unsigned int count;
	char name[32], options[256];

	snprintf(name, sizeof(name), "work%u", count);
	work = scratch_directory(name);
	snprintf(name, sizeof(name), "upper%u", count++);
	upper = scratch_directory(name);
	if (!imitate(upper, lower))
		fail("the guest cannot make a writable layer for %s: %m", path);
	/* Descriptors need no quoting. */
	snprintf(options, sizeof(options),
		 "lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d,%s",
		 lower, upper, work, LAYER_OPTIONS);
	must_mount("overlay", mount_point, "overlay", 0, options);
	if (path_is_within(directory, path))
		snprintf(work_path, sizeof(work_path), "%s%s", name, directory + strlen(path));
}

/* A directory inside another shares its layer, so that files can be renamed between the two. */
static bool is_covered(char (*paths)[PATH_MAX], size_t count, size_t index)
{
	for (size_t i = 0; i < count; i++) {
		bool is_earlier = i < index;

		if (path_is_within(paths[index], paths[i]) &&
		    (is_earlier || strcmp(paths[index], paths[i]) != 0))
			return true;
	}
	return false;
}

void layers_add_usual(const struct job_header *job)
{
	bool needs_layer = job->work != WORK_NO_LAYER && !*work_path;
	const char *wanted[] = { "/tmp", "/var/tmp", "/run", getenv("HOME"),
				 needs_layer ? job_find(JOB_DIRECTORY) : NULL };
	char paths[ARRAY_SIZE(wanted)][PATH_MAX];
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		if (wanted[i] && realpath(wanted[i], paths[count]) &&
		    strcmp(paths[count], "/") != 0)
			count++;
	}
	for (size_t i = 0; i < count; i++) {
		auto_close int lower = open(paths[i], O_PATH | O_DIRECTORY | O_CLOEXEC);

		if (lower >= 0 && !is_covered(paths, count, i))
			layer_add(lower, paths[i], paths[i]);
	}
}

int layers_open_work(void)
{
	return openat(scratch, work_path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool mount_text(const char *path, const char *text)
{
	char source[PATH_MAX];

	snprintf(source, sizeof(source), "/proc/self/fd/%d/%s", scratch, basename(path));
	if (!write_text(source, text))
		return false;
	if (mount(source, path, NULL, MS_BIND, NULL) == 0)
		return true;
	/* It is missing, or a link to nothing. */
	unlink(path);
	return write_text(path, text);
}
