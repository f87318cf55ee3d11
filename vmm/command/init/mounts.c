// SPDX-License-Identifier: Apache-2.0
/*
 * The guest's tree: the host's root, read-only; layers in guest RAM over the directories that
 * programs expect to write to; the guest's own /proc, /sys and /dev; and the shares.
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "vmm/command/init/init.h"

/* In the initramfs */
#define NEW_ROOT "/host"
#define SCRATCH	 "/scratch"

#define SHM "/dev/shm"

/* A tmpfs, out of the command's sight, for what is written to the layers */
static int scratch = -1;

static void must_mount(const char *source, const char *path, const char *type, unsigned long flags,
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

static void set_fowner(bool on)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, sets) < 0)
		return;
	sets[0].effective &= ~(1U << CAP_FOWNER);
	sets[0].effective |= (unsigned int)on << CAP_FOWNER;
	syscall(SYS_capset, &header, sets);
}

/*
 * Overlayfs opens files with O_NOATIME if whoever mounted it may. Some versions of virtiofsd pass
 * that on, and the host then refuses every file that is not the caller's own.
 */
static bool host_refuses_noatime(void)
{
	auto_close int fd = open(NEW_ROOT "/etc/passwd", O_RDONLY | O_NOATIME | O_CLOEXEC);

	return fd < 0 && errno == EPERM;
}

static bool avoid_noatime;

/* Show the directory @lower at @path, with writes going to RAM. Descriptors need no quoting. */
static void add_layer(int lower, const char *path)
{
	static unsigned int count;
	char upper[64], work[64], options[256];
	struct stat status;

	snprintf(upper, sizeof(upper), "/proc/self/fd/%d/upper%u", scratch, count);
	snprintf(work, sizeof(work), "/proc/self/fd/%d/work%u", scratch, count++);
	if (fstat(lower, &status) < 0 || mkdir(upper, status.st_mode & ALLPERMS) < 0 ||
	    mkdir(work, 0700) < 0)
		fail("the guest cannot make a writable layer for %s: %m", path);
	snprintf(options, sizeof(options), "lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%s",
		 lower, upper, work);
	set_fowner(!avoid_noatime);
	must_mount("overlay", path, "overlay", 0, options);
	set_fowner(true);
}

static int open_directory(const char *path)
{
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool is_within(const char *path, const char *directory)
{
	size_t length = strlen(directory);

	return strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/');
}

static void add_layers(void)
{
	const char *wanted[] = { "/tmp", "/var/tmp", "/run", getenv("HOME") };
	char paths[ARRAY_SIZE(wanted)][PATH_MAX];
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		auto_close int lower = wanted[i] ? open_directory(wanted[i]) : -1;
		char *path = paths[count];
		bool skip = lower < 0 || !realpath(wanted[i], path) || strcmp(path, "/") == 0;

		for (size_t done = 0; !skip && done < count; done++)
			skip = is_within(path, paths[done]);
		if (skip)
			continue;
		add_layer(lower, path);
		count++;
	}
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
		add_layer(host_shm, SHM);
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

void mount_root(const struct job_header *job)
{
	auto_close int host_shm = -1;

	make_and_mount("tmpfs", SCRATCH, "tmpfs", 0);
	scratch = open_directory(SCRATCH);
	make_and_mount(ROOT_TAG, NEW_ROOT, "virtiofs", MS_RDONLY);
	avoid_noatime = host_refuses_noatime();
	if (is_within(job_find(JOB_DIRECTORY), SHM))
		host_shm = open_directory(NEW_ROOT SHM);
	if (job->new_mount_points) {
		auto_close int host = open_directory(NEW_ROOT);

		add_layer(host, NEW_ROOT);
	}

	make_and_mount("/dev", NEW_ROOT "/dev", NULL, MS_MOVE);
	make_and_mount("/proc", NEW_ROOT "/proc", NULL, MS_MOVE);
	make_and_mount("/sys", NEW_ROOT "/sys", NULL, MS_MOVE);
	if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
		fail("the guest cannot change to the host's root: %m");
	furnish_dev(host_shm);
	add_layers();

	for (struct record record = { 0 }; job_next(&record);) {
		if (record.type == JOB_SHARE || record.type == JOB_WRITABLE_SHARE)
			mount_share(record.first, record.second, record.type == JOB_WRITABLE_SHARE);
	}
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

void mount_seal(void)
{
	must_mount("the root", "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL);
	close_fd(&scratch);
}
