// SPDX-License-Identifier: Apache-2.0
/*
 * The guest's tree: the host's root, read-only; layers in guest RAM over the directories that
 * programs expect to write to; the guest's own /proc, /sys and /dev; and the shares.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "vmm/command/init/init.h"

/* In the initramfs */
#define NEW_ROOT "/host"
#define SCRATCH	 "/scratch"

#define SHM "/dev/shm"

/* A second mount of it, which nothing covers */
static int host_root = -1;

void must_mount(const char *source, const char *path, const char *type, unsigned long flags,
		const char *options)
{
	if (mount(source, path, type, flags, options) == 0)
		return;
	if (type && errno == ENODEV)
		fail("the guest's kernel has no %s file system\nbuild it with one, or use --initrd",
		     type);
	fail("the guest cannot mount %s on %s: %m", source, path);
}

static void make_and_mount(const char *source, const char *path, const char *type,
			   unsigned long flags)
{
	mkdir(path, 0755);
	must_mount(source, path, type, flags, NULL);
}

void mount_early(void)
{
	make_and_mount("devtmpfs", "/dev", "devtmpfs", 0);
	make_and_mount("proc", "/proc", "proc", 0);
	make_and_mount("sysfs", "/sys", "sysfs", 0);
}

bool write_text(const char *path, const char *text)
{
	auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	return fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text);
}

int open_on_host(const char *path, int flags)
{
	return openat(host_root, path[1] ? path + 1 : ".", flags | O_CLOEXEC);
}

static int set_option(int context, const char *option)
{
	const char *equals = strchr(option, '=');
	char name[32];

	if (!equals)
		return fsconfig(context, FSCONFIG_SET_FLAG, option, NULL, 0);
	snprintf(name, sizeof(name), "%.*s", (int)(equals - option), option);
	return fsconfig(context, FSCONFIG_SET_STRING, name, equals + 1, 0);
}

int mount_detached(const char *type, const char *const *options)
{
	auto_close int context = fsopen(type, FSOPEN_CLOEXEC);

	if (context < 0)
		return -1;
	for (; *options; options++) {
		if (set_option(context, *options) < 0)
			return -1;
	}
	if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

static void furnish_dev(int host_shm)
{
	static const char *const links[][2] = {
		{ "/proc/self/fd", "/dev/fd" },
		{ "fd/0", "/dev/stdin" },
		{ "fd/1", "/dev/stdout" },
		{ "fd/2", "/dev/stderr" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		if (symlink(links[i][0], links[i][1]) < 0)
			fail("the guest cannot make %s: %m", links[i][1]);
	}
	mkdir(SHM, 0755);
	if (host_shm >= 0)
		layer_add(host_shm, SHM, SHM);
	else
		must_mount("tmpfs", SHM, "tmpfs", 0, NULL);
	/* A kernel may well do without these. */
	mkdir("/dev/pts", 0755);
	mount("devpts", "/dev/pts", "devpts", 0, "ptmxmode=666");
	mount("debugfs", "/sys/kernel/debug", "debugfs", 0, NULL);
	mount("tracefs", "/sys/kernel/tracing", "tracefs", 0, NULL);
	mount("cgroup2", "/sys/fs/cgroup", "cgroup2", 0, NULL);
}

static void mount_share(const char *path, const char *tag, bool writable)
{
	char parent[PATH_MAX];

	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
		mkdir(parent, 0755);
	}
	mkdir(path, 0755);
	if (mount(tag, path, "virtiofs", writable ? 0 : MS_RDONLY, NULL) < 0)
		fail("the guest cannot mount a share on %s: %m\n"
		     "choose a path that is not a file, and that exists if it is in a read-only share",
		     path);
}

static bool works_in_root(const struct job_header *job)
{
	return job->work != WORK_NO_LAYER && strcmp(job_find(JOB_DIRECTORY), "/") == 0;
}

void mount_root(const struct job_header *job)
{
	auto_close int host_shm = -1;

	layers_create(SCRATCH);
	make_and_mount(ROOT_TAG, NEW_ROOT, "virtiofs", MS_RDONLY);
	host_root = open_tree(AT_FDCWD, NEW_ROOT, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (path_is_within(job_find(JOB_DIRECTORY), SHM))
		host_shm = open(NEW_ROOT SHM, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (job->new_mount_points || works_in_root(job)) {
		auto_close int lower = open(NEW_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);

		layer_add(lower, NEW_ROOT, "/");
	}

	make_and_mount("/dev", NEW_ROOT "/dev", NULL, MS_MOVE);
	make_and_mount("/proc", NEW_ROOT "/proc", NULL, MS_MOVE);
	make_and_mount("/sys", NEW_ROOT "/sys", NULL, MS_MOVE);
	if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
		fail("the guest cannot change to the host's root: %m");
	furnish_dev(host_shm);
	layers_add_usual(job);

	for (struct record record = { 0 }; job_next(&record);) {
		if (record.type == JOB_SHARE || record.type == JOB_WRITABLE_SHARE)
			mount_share(record.first, record.second, record.type == JOB_WRITABLE_SHARE);
	}
}

void mount_seal(const struct job_header *job)
{
	if (!works_in_root(job))
		must_mount("the root", "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL);
}
