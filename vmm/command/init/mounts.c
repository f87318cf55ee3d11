// SPDX-License-Identifier: Apache-2.0
/*
 * The guest's tree: the host's root or that of --root, read-only; layers in guest RAM over the
 * directories that programs expect to write to; the guest's own /proc, /sys and /dev; and the
 * shares.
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

#define SHM	 "/dev/shm"
#define CONFIGFS "/sys/kernel/config"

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
}

/* A kernel may well do without these. */
static void mount_kernel_file_systems(void)
{
	static const struct {
		const char *type, *path, *options;
	} mounts[] = {
		{ "devpts", "/dev/pts", "ptmxmode=666" },
		{ "mqueue", "/dev/mqueue" },
		{ "hugetlbfs", "/dev/hugepages" },
		{ "debugfs", "/sys/kernel/debug" },
		{ "tracefs", "/sys/kernel/tracing" },
		{ "securityfs", "/sys/kernel/security" },
		{ "configfs", CONFIGFS },
		{ "cgroup2", "/sys/fs/cgroup" },
		{ "bpf", "/sys/fs/bpf" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(mounts); i++) {
		bool made = mkdir(mounts[i].path, 0755) == 0;

		if (mount(mounts[i].type, mounts[i].path, mounts[i].type, 0, mounts[i].options) <
			    0 &&
		    made)
			rmdir(mounts[i].path);
	}
}

/* Debian has it as a module, which would slow every start. So modprobe mounts it on loading that.
 */
static void mount_configfs_later(void)
{
	if (access(CONFIGFS, F_OK) == 0)
		return;
	mkdir("/run/modprobe.d", 0755);
	write_text("/run/modprobe.d/vmm.conf",
		   "install configfs modprobe --ignore-install configfs && "
		   "{ mount -t configfs configfs " CONFIGFS " || true; }\n");
}

/* The image of a container may have nothing but its program. */
static void furnish_own_root(void)
{
	mkdir("/tmp", 01777);
	mkdir("/run", 0755);
	mkdir("/etc", 0755);
	mkdir(getenv("HOME") ?: "", 0700);
}

static void mount_share(const char *path, const char *tag, bool writable)
{
	make_parents(AT_FDCWD, path, 0755);
	mkdir(path, 0755);
	if (mount(tag, path, "virtiofs", writable ? 0 : MS_RDONLY, NULL) < 0)
		fail("the guest cannot mount a share on %s: %m\n"
		     "choose a path that is not a file, and that exists if it is in a read-only share",
		     path);
}

static bool root_is_writable(const struct job_header *job)
{
	return job->own_root ||
	       (job->work != WORK_NO_LAYER && strcmp(job_find(JOB_DIRECTORY), "/") == 0);
}

/* Linux tells the host of a sync(2) only for a file system that it takes to be writable. */
static void mount_shared_root(const struct job_header *job)
{
	make_and_mount(ROOT_TAG, NEW_ROOT, "virtiofs", job->work == WORK_KEPT ? 0 : MS_RDONLY);
	must_mount("the root", NEW_ROOT, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL);
}

void mount_root(const struct job_header *job)
{
	auto_close int host_shm = -1, modules = -1;

	layers_create(SCRATCH);
	mount_shared_root(job);
	modules = modules_open(NEW_ROOT);
	host_root = open_tree(AT_FDCWD, NEW_ROOT, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (path_is_within(job_find(JOB_DIRECTORY), SHM))
		host_shm = open(NEW_ROOT SHM, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (job->new_mount_points || root_is_writable(job)) {
		auto_close int lower = open(NEW_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);

		layer_add(lower, NEW_ROOT, "/");
	}

	make_and_mount("/dev", NEW_ROOT "/dev", NULL, MS_MOVE);
	make_and_mount("/proc", NEW_ROOT "/proc", NULL, MS_MOVE);
	make_and_mount("/sys", NEW_ROOT "/sys", NULL, MS_MOVE);
	if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
		fail("the guest cannot change to its root: %m");
	furnish_dev(host_shm);
	mount_kernel_file_systems();
	if (job->own_root)
		furnish_own_root();
	if (modules >= 0)
		modules_mount(modules);
	layers_add_usual(job);
	mount_configfs_later();

	for (struct record record = { 0 }; job_next(&record);) {
		if (record.type == JOB_SHARE || record.type == JOB_WRITABLE_SHARE)
			mount_share(record.first, record.second, record.type == JOB_WRITABLE_SHARE);
	}
}

void mount_seal(const struct job_header *job)
{
	if (!root_is_writable(job))
		must_mount("the root", "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL);
}
