// SPDX-License-Identifier: Apache-2.0
/*
 * Shows the kernel's modules at /lib/modules/RELEASE, where modprobe looks for them.
 *
 * Neither an unpacked package nor a build tree has depmod's indexes, and to make them takes far
 * longer than a boot. So they start as empty files under a lease. Whoever first opens one waits for
 * the lease, while a process of ours runs depmod and fills them. That works for every modprobe, for
 * libkmod, and when the kernel asks for a module itself.
 */
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "vmm/command/init/init.h"

/* In the initramfs */
#define SHARE_PATH "/modules"
/* depmod works in a second layer below this, where it meets no lease. */
#define WORKSHOP "/dev/.depmod"
/* The kernel breaks a lease by force after this many seconds. */
#define LEASE_SECONDS "3600"

static const char *const indexes[] = {
	"modules.dep",	       "modules.dep.bin",	    "modules.alias",
	"modules.alias.bin",   "modules.symbols",	    "modules.symbols.bin",
	"modules.builtin.bin", "modules.builtin.alias.bin", "modules.softdep",
	"modules.weakdep",     "modules.devname",
};

static struct utsname system_names;
static char home[sizeof(MODULES_HOME "/") + sizeof(system_names.release)];

int modules_open(const char *root)
{
	const char *directory = job_find(JOB_MODULE_TREE);
	char path[PATH_MAX + 32] = SHARE_PATH;

	if (!directory)
		return -1;
	if (*directory) {
		snprintf(path, sizeof(path), "%s%s", root, directory);
	} else {
		mkdir(path, 0755);
		must_mount(MODULES_TAG, path, "virtiofs", MS_RDONLY, NULL);
	}
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void link_to_build(int directory, const char *name, const char *path)
{
	char target[PATH_MAX + sizeof(home) + 16];

	snprintf(target, sizeof(target), "%s/build/%s", home, path);
	if (symlinkat(target, directory, name) < 0 && errno != EEXIST)
		fail("the guest cannot list its modules: %m\nraise --memory");
}

/*
 * depmod and perf would walk all of a build tree. They skip a directory called build, so the tree
 * goes there, and beside it a link to each module that modules.order lists.
 */
static int imitate_installation(int tree)
{
	static const char *const lists[] = { "modules.builtin", "modules.builtin.modinfo" };
	FILE *order = fdopen(openat(tree, "modules.order", O_RDONLY | O_CLOEXEC), "r");
	int directory = scratch_directory("modules");
	char line[PATH_MAX], name[PATH_MAX];

	mkdirat(directory, "build", 0755);
	mkdirat(directory, "kernel", 0755);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		link_to_build(directory, lists[i], lists[i]);
	/* Its lines end in .o, or before Linux 6.2 in .ko. */
	while (order && fgets(line, sizeof(line) - strlen(".ko"), order)) {
		char *ending = strrchr(line, '.');

		if (!ending)
			continue;
		memcpy(ending, ".ko", sizeof(".ko"));
		snprintf(name, sizeof(name), "kernel/%.255s", basename(line));
		link_to_build(directory, name, line);
	}
	if (order)
		fclose(order);
	return directory;
}

/* Returns the directory with the indexes, or -1. */
static int run_depmod(int tree)
{
	char path[sizeof(WORKSHOP) + sizeof(home) + 1], name[] = "depmod", flag[] = "-b";
	char base[] = WORKSHOP, *argv[] = { name, flag, base, system_names.release, NULL };
	int status = -1;
	pid_t child;

	snprintf(path, sizeof(path), WORKSHOP "%s/", home);
	make_parents(AT_FDCWD, path, 0755);
	/* Some builds of kmod look in usr/lib/modules. */
	if (symlink(".", WORKSHOP "/usr") < 0)
		return -1;
	layer_mount(tree, path);
	if (posix_spawnp(&child, name, NULL, NULL, argv, environ) == 0)
		waitpid(child, &status, 0);
	return status == 0 ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
}

/* Its end gives the leases up. SIGTERM, which it gets when the command has ended, does that too. */
static _Noreturn void index_when_asked(int tree, const int *files, const sigset_t *lease_signal)
{
	int directory;

	prctl(PR_SET_NAME, "vmm-depmod");
	for (int port = 0; port < PORT_CONTROL; port++)
		close(ports[port]);
	while (sigwaitinfo(lease_signal, NULL) < 0)
		;
	host_send_text(MESSAGE_NOTE,
		       "the kernel's modules have no index, so the guest runs depmod");
	directory = run_depmod(tree);
	if (directory < 0)
		warning("modprobe will find no module, since depmod is missing or has failed\n"
			"install kmod where the guest can run it");
	for (size_t i = 0; directory >= 0 && i < ARRAY_SIZE(indexes); i++) {
		auto_close int made = openat(directory, indexes[i], O_RDONLY | O_CLOEXEC);

		while (sendfile(files[i], made, NULL, GiB) > 0)
			;
	}
	_exit(0);
}

static void index_on_demand(int tree)
{
	auto_close int directory = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int files[ARRAY_SIZE(indexes)];
	sigset_t lease_signal;
	pid_t child;

	write_text("/proc/sys/fs/lease-break-time", LEASE_SECONDS);
	for (size_t i = 0; i < ARRAY_SIZE(indexes); i++) {
		files[i] =
			openat(directory, indexes[i], O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
		fcntl(files[i], F_SETLEASE, F_WRLCK);
	}
	sigemptyset(&lease_signal);
	sigaddset(&lease_signal, SIGIO);
	sigprocmask(SIG_BLOCK, &lease_signal, NULL);
	child = must_fork();
	if (child == 0)
		index_when_asked(tree, files, &lease_signal);
	for (size_t i = 0; i < ARRAY_SIZE(indexes); i++) {
		fcntl(files[i], F_SETOWN, child);
		close_fd(&files[i]);
	}
}

static bool make_home(void)
{
	auto_close int lower = -1;

	make_parents(AT_FDCWD, home, 0755);
	if (mkdir(home, 0755) == 0 || errno == EEXIST)
		return true;
	lower = open(MODULES_HOME, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (lower < 0)
		return false;
	layer_mount(lower, MODULES_HOME);
	return mkdir(home, 0755) == 0;
}

static void mount_build_tree(int tree)
{
	auto_close int installation = imitate_installation(tree);
	char source[32], path[sizeof(home) + 16];

	layer_mount(installation, home);
	snprintf(source, sizeof(source), "/proc/self/fd/%d", tree);
	snprintf(path, sizeof(path), "%s/build", home);
	must_mount(source, path, NULL, MS_BIND, NULL);
	index_on_demand(installation);
}

void modules_mount(int tree)
{
	uname(&system_names);
	snprintf(home, sizeof(home), MODULES_HOME "/%s", system_names.release);
	if (!make_home()) {
		warning("modprobe will find no module, since the guest cannot make %s: %m", home);
	} else if (faccessat(tree, "include/config/kernel.release", F_OK, 0) == 0) {
		mount_build_tree(tree);
	} else {
		layer_mount(tree, home);
		if (faccessat(tree, "modules.dep", F_OK, 0) < 0)
			index_on_demand(tree);
	}
}
