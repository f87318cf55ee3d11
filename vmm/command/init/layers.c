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

/* The root, /dev/shm, the four usual ones and the working directory */
#define MAX_LAYERS 7

static struct layer {
	char *path;
	unsigned int number;
} layers[MAX_LAYERS];
static size_t nr_layers;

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

/* The process that runs depmod makes a layer too, so only the directories can tell what is free. */
static unsigned int free_number(void)
{
	unsigned int number = 0;
	char name[32];

	do
		snprintf(name, sizeof(name), "work%u", ++number);
	while (faccessat(scratch, name, F_OK, 0) == 0);
	return number;
}

unsigned int layer_mount(int lower, const char *mount_point)
{
	unsigned int number = free_number();
	auto_close int upper = -1, work = -1;
	char name[32], options[256];

	snprintf(name, sizeof(name), "work%u", number);
	work = scratch_directory(name);
	snprintf(name, sizeof(name), "upper%u", number);
	upper = scratch_directory(name);
	if (!imitate(upper, lower))
		fail("the guest cannot make a writable layer for %s: %m", mount_point);
	/* Descriptors need no quoting. */
	snprintf(options, sizeof(options),
		 "lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d,%s",
		 lower, upper, work, LAYER_OPTIONS);
	must_mount("overlay", mount_point, "overlay", 0, options);
	return number;
}

void layer_add(int lower, const char *mount_point, const char *path)
{
	layers[nr_layers] = (struct layer){ strdup(path), layer_mount(lower, mount_point) };
	if (!layers[nr_layers++].path)
		fail("the guest has no memory for its layers\nraise --memory");
}

/* The one on top, or NULL. */
static const struct layer *find_layer(const char *path)
{
	for (size_t i = nr_layers; i-- > 0;) {
		if (path_is_within(path, layers[i].path))
			return &layers[i];
	}
	return NULL;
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
	bool needs_layer = job->work != WORK_NO_LAYER && !find_layer(job_find(JOB_DIRECTORY));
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

int layers_open_changes(const char *path)
{
	const struct layer *layer = find_layer(path);
	char upper[PATH_MAX + 32];

	if (!layer)
		return -1;
	snprintf(upper, sizeof(upper), "upper%u%s", layer->number, path + strlen(layer->path));
	return openat(scratch, upper, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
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
