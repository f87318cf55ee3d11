// SPDX-License-Identifier: Apache-2.0
/*
 * The command's work is the upper directory of a layer, less what is only there for the layer's
 * sake: the directories on the way to a change, the marks for deleted files, and init's own mount
 * points. Pipes, sockets and devices hold nothing, and are left out too.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "vmm/command/init/init.h"

#define MAX_NAMES 100

/* The inodes that were in the layer before the command started */
static ino_t *furniture;
static size_t nr_furniture;

/* A directory that is being copied */
struct tree {
	int from;
	int original; /* the host's, or -1 */
	int to;
	struct timespec since; /* what has changed in @to since then is not to be replaced */
	const char *path;      /* for messages; empty, or it ends with a slash */
};

static int open_directory(int parent, const char *name)
{
	return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static void close_listing(DIR **listing)
{
	if (*listing)
		closedir(*listing);
}

#define auto_closedir __attribute__((cleanup(close_listing)))

/* Returns NULL at the end. */
static const char *next_entry(DIR *listing, struct stat *status)
{
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    fstatat(dirfd(listing), entry->d_name, status, AT_SYMLINK_NOFOLLOW) == 0)
			return entry->d_name;
	}
	return NULL;
}

/* NOLINTBEGIN(misc-no-recursion): each level takes a descriptor, and those run out first. */
static void note_furniture(int parent, const char *name)
{
	auto_closedir DIR *listing = fdopendir(open_directory(parent, name));
	struct stat status;

	while ((name = next_entry(listing, &status))) {
		furniture = reallocarray(furniture, nr_furniture + 1, sizeof(*furniture));
		if (!furniture)
			fail("the guest has no memory for a list of files\nraise --memory");
		furniture[nr_furniture++] = status.st_ino;
		if (S_ISDIR(status.st_mode))
			note_furniture(dirfd(listing), name);
	}
}

static bool is_furniture(const struct stat *status)
{
	for (size_t i = 0; i < nr_furniture; i++) {
		if (furniture[i] == status->st_ino)
			return true;
	}
	return false;
}

static bool holds_work(int directory, int original);

static bool is_work(int parent, int original_parent, const char *name, const struct stat *status)
{
	auto_close int directory = -1, original = -1;

	if (!S_ISDIR(status->st_mode))
		return (S_ISREG(status->st_mode) || S_ISLNK(status->st_mode)) &&
		       !is_furniture(status);
	original = open_directory(original_parent, name);
	if (original < 0 && !is_furniture(status))
		return true;
	directory = open_directory(parent, name);
	return holds_work(directory, original);
}

/* One that cannot be listed counts, so that saving it fails aloud. */
static bool holds_work(int directory, int original)
{
	auto_closedir DIR *listing = fdopendir(open_directory(directory, "."));
	struct stat status;

	for (const char *name; (name = next_entry(listing, &status));) {
		if (is_work(directory, original, name, &status))
			return true;
	}
	return !listing;
}

/* Holes stay holes. */
static bool copy_contents(int from, int to, off_t size)
{
	static char buffer[MiB];
	off_t at = 0, copied = 0;

	while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
		uint64_t run = (uint64_t)(lseek(from, at, SEEK_HOLE) - at);
		ssize_t count = pread(from, buffer, min_u64(run, sizeof(buffer)), at);

		if (count > 0)
			count = pwrite(to, buffer, (size_t)count, at);
		if (count <= 0)
			return false;
		at += count;
		copied = at;
	}
	return errno == ENXIO && (copied == size || ftruncate(to, size) == 0);
}

/* Not every file system of the host has modes and times, and the contents matter more. */
static void copy_attributes(int to, const struct stat *status)
{
	fchmod(to, status->st_mode & ACCESSPERMS);
	futimens(to, (struct timespec[]){ status->st_atim, status->st_mtim });
}

static bool save_file(const struct tree *tree, const char *name, const char *new_name,
		      const struct stat *status)
{
	auto_close int from = openat(tree->from, name, O_RDONLY | O_CLOEXEC);
	auto_close int to =
		openat(tree->to, new_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (from < 0 || to < 0 || !copy_contents(from, to, status->st_size))
		return false;
	copy_attributes(to, status);
	return close(take_fd(&to)) == 0;
}

static bool save_link(const struct tree *tree, const char *name, const char *new_name)
{
	char target[PATH_MAX] = "";

	return readlinkat(tree->from, name, target, sizeof(target) - 1) > 0 &&
	       symlinkat(target, tree->to, new_name) == 0;
}

/* Directories merge, and a file replaces one from an earlier run. */
static bool make_way(const struct tree *tree, const char *name, const struct stat *status)
{
	struct stat there;

	if (fstatat(tree->to, name, &there, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT;
	if (S_ISDIR(there.st_mode) || S_ISDIR(status->st_mode))
		return S_ISDIR(there.st_mode) && S_ISDIR(status->st_mode);
	return time_is_before(there.st_ctim, tree->since) && unlinkat(tree->to, name, 0) == 0;
}

static bool choose_name(const struct tree *tree, const char *name, const struct stat *status,
			char chosen[PATH_MAX])
{
	snprintf(chosen, PATH_MAX, "%s", name);
	for (int number = 1; !make_way(tree, chosen, status); number++) {
		if (number == MAX_NAMES)
			return false;
		snprintf(chosen, PATH_MAX, "%s.%d", name, number);
	}
	if (strcmp(chosen, name) != 0)
		warning("%s%s is kept as %s, since its name is taken", tree->path, name, chosen);
	return true;
}

static bool complain(const struct tree *tree, const char *name)
{
	warning("the guest cannot save %s%s: %m", tree->path, name);
	return false;
}

static bool save_entries(const struct tree *tree);

static bool save_directory(const struct tree *parent, const char *name, const char *new_name,
			   const struct stat *status)
{
	bool is_new = mkdirat(parent->to, new_name, 0700) == 0, saved;
	auto_close int from = -1, original = -1, to = -1;
	auto_free char *path = NULL;

	if (!is_new && errno != EEXIST)
		return complain(parent, name);
	original = open_directory(parent->original, name);
	from = open_directory(parent->from, name);
	to = open_directory(parent->to, new_name);
	if (from < 0 || to < 0 || asprintf(&path, "%s%s/", parent->path, name) < 0)
		return complain(parent, name);
	saved = save_entries(&(struct tree){ from, original, to, parent->since, path });
	if (is_new)
		copy_attributes(to, status);
	return saved;
}

static bool save_entry(const struct tree *tree, const char *name, const struct stat *status)
{
	char chosen[PATH_MAX];
	bool saved;

	if (!choose_name(tree, name, status, chosen))
		return complain(tree, name);
	if (S_ISDIR(status->st_mode))
		return save_directory(tree, name, chosen, status);
	saved = S_ISLNK(status->st_mode) ? save_link(tree, name, chosen) :
					   save_file(tree, name, chosen, status);
	return saved || complain(tree, name);
}

/* One file that fails does not cost the others. */
static bool save_entries(const struct tree *tree)
{
	auto_closedir DIR *listing = fdopendir(open_directory(tree->from, "."));
	struct stat status;
	bool saved = listing || complain(tree, ".");

	for (const char *name; (name = next_entry(listing, &status));) {
		if (is_work(tree->from, tree->original, name, &status))
			saved &= save_entry(tree, name, &status);
	}
	return saved;
}
/* NOLINTEND(misc-no-recursion) */

void work_begin(void)
{
	auto_close int work = layers_open_work();

	note_furniture(work, ".");
}

static int open_original(void)
{
	return open_on_host(job_find(JOB_DIRECTORY), O_PATH | O_DIRECTORY);
}

bool work_exists(void)
{
	auto_close int work = layers_open_work();
	auto_close int original = work < 0 ? -1 : open_original();

	return work >= 0 && holds_work(work, original);
}

bool work_save(int out, struct timespec since)
{
	auto_close int work = layers_open_work();
	auto_close int original = open_original();

	return save_entries(&(struct tree){ work, original, out, since, "" });
}

bool tree_save(int from, int out, const char *name)
{
	const struct tree top = { from, -1, out, .path = "" };
	struct stat status;

	if (fstat(from, &status) < 0)
		return complain(&top, name);
	return !holds_work(from, -1) || save_directory(&top, ".", name, &status);
}
