// SPDX-License-Identifier: Apache-2.0
/* Gives the host the command's files, and what perf needs there to name the guest's symbols. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "vmm/command/init/init.h"

/* perf keeps a copy of each binary that it has profiled here, under $HOME. */
#define BUILD_ID_CACHE ".debug"
#define PROFILE_MAGIC  "PERFILE2"

static int out = -1;
/* Without --out, the build-id cache waits in RAM until there proves to be work to keep. */
static int waiting_cache = -1;

static bool mount_cache(int cache)
{
	char source[32], path[PATH_MAX];

	snprintf(source, sizeof(source), "/proc/self/fd/%d", cache);
	snprintf(path, sizeof(path), "%s/" BUILD_ID_CACHE, getenv("HOME") ?: "");
	mkdir(path, 0755);
	return mount(source, path, NULL, MS_BIND, NULL) == 0;
}

static bool home_is_in_layer(void)
{
	struct statfs status;

	return statfs(getenv("HOME") ?: "", &status) == 0 && status.f_type == OVERLAYFS_SUPER_MAGIC;
}

void out_prepare(const struct job_header *job)
{
	const char *path = job_find(JOB_OUT);
	auto_close int cache = -1;

	if (!path) {
		if (job->work == WORK_KEPT && home_is_in_layer()) {
			waiting_cache = scratch_directory(BUILD_ID_CACHE);
			mount_cache(waiting_cache);
		}
		return;
	}
	out = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (out < 0 || (mkdirat(out, BUILD_ID_CACHE, 0755) < 0 && errno != EEXIST))
		fail("--out: the guest cannot write to %s: %m\nchoose a directory of your own",
		     path);
	cache = openat(out, BUILD_ID_CACHE, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (!mount_cache(cache))
		warning("--out will lack perf's build-id cache: the guest cannot use "
			"$HOME/" BUILD_ID_CACHE ": %m");
}

/* The kernel gives a page at a time, and each write is a trip to the host. */
static bool copy(FILE *from, FILE *to)
{
	static char buffer[256 * KiB];
	size_t size;

	while ((size = fread(buffer, 1, sizeof(buffer), from))) {
		if (fwrite(buffer, 1, size, to) != size)
			return false;
	}
	return !ferror(from);
}

/* After the command, so that it has the modules and BPF programs that the command loaded. */
static bool save_kernel_symbols(void)
{
	FILE *from = fopen("/proc/kallsyms", "re"), *to;
	bool saved;

	if (!from) {
		warning("the kernel's symbols cannot be kept: build it with CONFIG_KALLSYMS");
		return true;
	}
	/* An earlier run may have left a link or a pipe under this name. */
	unlinkat(out, "kallsyms", 0);
	to = fdopen(openat(out, "kallsyms", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), "w");
	saved = to && copy(from, to);
	if (to && fclose(to) != 0)
		saved = false;
	if (!saved)
		warning("the guest cannot save kallsyms: %m");
	fclose(from);
	return saved;
}

struct profile_search {
	struct timespec since;
	char path[PATH_MAX]; /* of what is being looked at */
	char found[PATH_MAX];
	struct timespec found_time;
};

/* perf gives the previous run's profile this ending before it records. */
static bool is_profile(int directory, const char *name)
{
	const char *ending = strrchr(name, '.') ?: "";
	auto_close int fd = -1;
	char magic[sizeof(PROFILE_MAGIC)] = "";

	if (strcmp(ending, ".old") == 0)
		return false;
	fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
	return read(fd, magic, strlen(PROFILE_MAGIC)) > 0 && strcmp(magic, PROFILE_MAGIC) == 0;
}

/*
 * Find the newest profile among what has changed in this run. Each file is a trip to the host, so
 * below the top only those with "perf" or "data" in their names are looked at.
 */
/* NOLINTNEXTLINE(misc-no-recursion): the length of the path bounds it. */
static void find_profile(struct profile_search *search, int parent, const char *name)
{
	DIR *listing = fdopendir(openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	size_t length = strlen(search->path);

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		const char *child = entry->d_name;
		struct stat status;

		if (*child == '.' || length + strlen(child) + 2 > sizeof(search->path) ||
		    (length && entry->d_type == DT_REG && !strstr(child, "perf") &&
		     !strstr(child, "data")) ||
		    fstatat(dirfd(listing), child, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    time_is_before(status.st_ctim, search->since))
			continue;
		sprintf(search->path + length, "%s%s", length ? "/" : "", child);
		if (S_ISDIR(status.st_mode)) {
			find_profile(search, dirfd(listing), child);
		} else if (S_ISREG(status.st_mode) &&
			   !time_is_before(status.st_mtim, search->found_time) &&
			   is_profile(dirfd(listing), child)) {
			memcpy(search->found, search->path, sizeof(search->found));
			search->found_time = status.st_mtim;
		}
	}
	if (listing)
		closedir(listing);
}

bool out_save(const struct job_header *job)
{
	struct profile_search search = { job->out_since };
	bool has_work = job->work == WORK_KEPT && work_exists(), saved;

	if (out < 0 && !has_work)
		return true;
	if (out < 0)
		out = mount_detached("virtiofs", (const char *[]){ "source=" OUT_TAG, NULL });
	if (out < 0) {
		warning("the guest cannot mount the directory for its files: %m");
		return false;
	}
	if (has_work)
		host_send(MESSAGE_KEPT, 0);
	/* These come first, so that a file of the command's with one of their names gets another.
	 */
	saved = save_kernel_symbols();
	if (waiting_cache >= 0)
		saved &= tree_save(waiting_cache, out, BUILD_ID_CACHE);
	if (has_work)
		saved &= work_save(out, job->out_since);
	find_profile(&search, out, ".");
	if (*search.found)
		host_send_text(MESSAGE_PROFILE, search.found);
	return saved;
}
