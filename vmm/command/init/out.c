// SPDX-License-Identifier: Apache-2.0
/* Gives the host the command's files, and what perf needs there to name the guest's symbols. */
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "vmm/command/init/files.h"

/* perf keeps a copy of each binary that it has profiled here, under $HOME. */
#define BUILD_ID_CACHE ".debug"
/* A JIT lists its functions for perf in such a file, which is in /tmp whatever $TMPDIR says. */
#define JIT_MAPS      "perf-*.map"
#define PROFILE_MAGIC "PERFILE2"

static struct save_target out = { .top = -1 };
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

static const char *find_old_name(void)
{
	for (struct record record = { 0 }; job_next(&record);) {
		if (record.type == JOB_OUT)
			return record.second;
	}
	return NULL;
}

void out_prepare(const struct job_header *job)
{
	const char *path = job_find(JOB_OUT);
	auto_close int cache = -1;

	out.since = job->out_since;
	out.old_name = find_old_name();
	if (!path) {
		if (job->work == WORK_KEPT && home_is_in_layer()) {
			waiting_cache = scratch_directory(BUILD_ID_CACHE);
			mount_cache(waiting_cache);
		}
		return;
	}
	out.top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (out.top < 0 || (mkdirat(out.top, BUILD_ID_CACHE, 0755) < 0 && errno != EEXIST))
		fail("--out: the guest cannot write to %s: %m\nchoose a directory of your own",
		     path);
	cache = openat(out.top, BUILD_ID_CACHE, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (!mount_cache(cache))
		warning("--out will lack perf's build-id cache: the guest cannot use "
			"$HOME/" BUILD_ID_CACHE ": %m");
}

void out_begin(void)
{
	auto_close int work = layers_open_changes(job_find(JOB_DIRECTORY));

	if (!work_begin(work))
		fail("the guest has no memory for a list of files\nraise --memory");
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
	save_remove_symbols(&out, KERNEL_SYMBOLS);
	to = fdopen(openat(out.top, KERNEL_SYMBOLS, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
		    "w");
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

		if (*child == '.' || strncmp(child, OLD_PREFIX, strlen(OLD_PREFIX)) == 0 ||
		    length + strlen(child) + 2 > sizeof(search->path) ||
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

/*
 * Mounting it makes the host's new directory. That is usually in the working directory, where the
 * command must not find copies of its own files. So the layer first gets a whiteout for its name.
 */
static bool mount_new_directory(int work)
{
	struct stat status;

	if (fstat(work, &status) == 0 && mknodat(work, job_find(JOB_NEW_OUT), S_IFCHR, 0) == 0)
		futimens(work, (struct timespec[]){ status.st_atim, status.st_mtim });
	out.top = mount_detached("virtiofs", (const char *[]){ "source=" OUT_TAG, NULL });
	return out.top >= 0;
}

static bool save_waiting_cache(enum save_effort effort)
{
	static struct ledger ledger;
	auto_close int to = -1;

	if (waiting_cache < 0 || !holds_work(waiting_cache, -1))
		return true;
	mkdirat(out.top, BUILD_ID_CACHE, 0777);
	to = open_directory(out.top, BUILD_ID_CACHE);
	return save_tree(&ledger, (struct save_request){ &out, effort, waiting_cache, -1, to });
}

static bool save_jit_maps(const struct job_header *job, enum save_effort effort)
{
	auto_close int from = layers_open_changes("/tmp");
	static struct ledger ledger;

	/* They are then among the command's own files. */
	if (job->work == WORK_KEPT && strcmp(job_find(JOB_DIRECTORY), "/tmp") == 0)
		return true;
	return save_tree(&ledger,
			 (struct save_request){ &out, effort, from, -1, out.top, JIT_MAPS });
}

/* Each sync would take long if it read the kernel's symbols, so only the first does. */
static bool save_symbols(const struct job_header *job, enum save_effort effort)
{
	static bool has_kernel_symbols;
	bool saved = save_waiting_cache(effort);

	saved &= save_jit_maps(job, effort);
	if (effort == SAVE_LAST || !has_kernel_symbols)
		has_kernel_symbols = save_kernel_symbols();
	return saved && has_kernel_symbols;
}

static void report_profile(void)
{
	struct profile_search search = { out.since };

	find_profile(&search, out.top, ".");
	if (*search.found)
		host_send_text(MESSAGE_PROFILE, search.found);
}

bool out_save(const struct job_header *job, enum save_effort effort)
{
	const char *directory = job_find(JOB_DIRECTORY);
	auto_close int work = job->work == WORK_KEPT ? layers_open_changes(directory) : -1;
	auto_close int original = work < 0 ? -1 : open_on_host(directory, O_PATH | O_DIRECTORY);
	static struct ledger ledger;
	static bool has_work;
	bool saved;

	if (!has_work && work >= 0 && holds_work(work, original)) {
		if (out.top < 0 && !mount_new_directory(work)) {
			if (effort != SAVE_QUIET)
				warning("the guest cannot mount the directory for its files: %m");
			return false;
		}
		has_work = true;
		host_send(MESSAGE_KEPT, 0);
	}
	if (out.top < 0)
		return true;
	saved = save_tree(&ledger, (struct save_request){ &out, effort, work, original, out.top });
	if (effort != SAVE_QUIET)
		saved &= save_symbols(job, effort);
	if (effort == SAVE_LAST)
		report_profile();
	return saved;
}
