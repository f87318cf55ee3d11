// SPDX-License-Identifier: Apache-2.0
/*
 * The old daemon has no read-only mode, and does not start without root. So we make the namespaces
 * ourselves: one for users, in which the caller is root, and one for mounts, in which all but a
 * writable share is read-only. The host's kernel enforces that, whatever the daemon is asked to
 * do. The daemon then adds its chroot and its seccomp filter, and drops the right to mount.
 */
#include "devices/virtio/virtiofsd.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

/* Where the daemon finds the share: a directory that every host has, and that it has no use for. */
#define MOUNT_POINT "/proc/fs"

/*
 * Both daemons take this form. Without CAP_FSETID, a file that is set-user-ID already stops being
 * so when the guest writes to it.
 */
#define OPTIONS "sandbox=chroot,cache=auto,announce_submounts,modcaps=-mknod:-fsetid"

/*
 * The sandbox will let us neither make a directory nor start a program. So a shell waits in the
 * jail for a line on its second descriptor, makes the directory $0, and becomes the daemon.
 */
static const char when_needed[] =
	"read -r line <&4 && exec 4<&- && command -p mkdir \"$0\" && exec \"$@\"";

static const char no_user_namespace[] = "cannot create a user namespace";

struct jail {
	const char *directory;
	bool writable, is_tree;
	char uid_map[32], gid_map[32];
};

int virtiofsd_find(char path[PATH_MAX], struct error *err)
{
	static const char *const places[] = { "/usr/local/libexec", "/usr/libexec", "/usr/lib",
					      "/usr/lib/qemu", NULL };

	if (helper_find(path, "virtiofsd", places))
		return 0;
	return error_set(err, -ENOENT,
			 "virtiofsd is not on PATH, nor in /usr/libexec or /usr/lib/qemu\n"
			 "install the package virtiofsd, or on Debian 12 qemu-system-common");
}

static bool write_text(const char *path, const char *text)
{
	auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd >= 0 && write(fd, text, strlen(text)) >= 0;
}

/*
 * The old daemon exits unless it can drop its groups, lest it lend them to other users, and Linux
 * does not let it in our namespace. But that has no other users, and the guest should have what the
 * caller's groups give. So the call succeeds and does nothing; the new daemon skips it by itself.
 */
static bool keep_groups(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setgroups, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { ARRAY_SIZE(code), code };

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/* A process that has changed its user owns its files in /proc only once it is dumpable again. */
static bool become_root(const struct jail *jail)
{
	return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0 &&
	       write_text("/proc/self/setgroups", "deny") &&
	       write_text("/proc/self/uid_map", jail->uid_map) &&
	       write_text("/proc/self/gid_map", jail->gid_map) && keep_groups();
}

/* Private, or else what the host mounts later would arrive writable. */
static bool restrict_tree(int at, const char *path, bool writable)
{
	struct mount_attr attributes = { .attr_set = writable ? 0 : MOUNT_ATTR_RDONLY,
					 .propagation = MS_PRIVATE };

	return mount_setattr(at, path, AT_EMPTY_PATH | AT_RECURSIVE, &attributes,
			     sizeof(attributes)) == 0;
}

/* In a tree from elsewhere, @path could be a link to any of the host's directories. */
static bool cover(const char *path)
{
	struct stat status;

	if (lstat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return true;
	return mount("none", path, "tmpfs", MS_RDONLY, "mode=555") == 0;
}

static const char *enter_jail(const void *opaque)
{
	const struct jail *jail = opaque;
	struct rlimit files;
	int tree;

	/* The daemon holds a descriptor for each file that it is asked to remember. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });

	if ((geteuid() != 0 || unshare(CLONE_NEWNS) < 0) && !become_root(jail))
		return no_user_namespace;
	tree = open_tree(AT_FDCWD, jail->directory,
			 OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
	if (tree < 0)
		return "cannot bind the directory";
	if (!restrict_tree(AT_FDCWD, "/", false) || !restrict_tree(tree, "", jail->writable))
		return "cannot make its mounts read-only";
	if (move_mount(tree, "", AT_FDCWD, MOUNT_POINT, MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
	    fchdir(tree) < 0)
		return "cannot enter the directory";
	/* These hold the memory and the settings of the host's processes and kernel, not files. */
	if (jail->is_tree && !(cover("proc") && cover("sys")))
		return "cannot hide /proc and /sys";
	return NULL;
}

/*
 * The daemon wants a socket to listen on, and accepts once. Any process can reach the abstract name
 * that the kernel picks, but a backlog of 0 holds one connection: ours, or else we fail.
 */
static int connect_first(int listener, struct error *err)
{
	auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = { AF_UNIX };
	struct sockaddr *name = (struct sockaddr *)&address;
	socklen_t size = sizeof(address);

	if (listener < 0 || fd < 0 || bind(listener, name, sizeof(sa_family_t)) < 0 ||
	    getsockname(listener, name, &size) < 0 || listen(listener, 0) < 0 ||
	    connect(fd, name, size) < 0)
		return error_errno(err, "cannot create a socket for virtiofsd");
	return take_fd(&fd);
}

static int add_cure(int code, struct error *err)
{
	if (strstr(err->text, no_user_namespace))
		return error_hint(
			err, code,
			"allow them (sysctl user.max_user_namespaces, "
			"kernel.unprivileged_userns_clone=1 or "
			"kernel.apparmor_restrict_unprivileged_userns=0; in a container, its "
			"seccomp profile), or run as root");
	if (code == -ENOSYS)
		return error_hint(err, code, "use a host with Linux 5.12 or later");
	return code;
}

uint64_t virtiofsd_descriptor_limit(void)
{
	struct rlimit files = { 0 };

	getrlimit(RLIMIT_NOFILE, &files);
	return files.rlim_max;
}

int virtiofsd_start(struct helper *daemon, const struct virtiofsd_share *share, struct loop *loop,
		    struct error *err)
{
	char path[PATH_MAX], source[PATH_MAX], options[PATH_MAX + sizeof("source=," OPTIONS)];
	const char *now[] = { "virtiofsd", "--fd=3", "--rlimit-nofile=0", "-o", options, NULL };
	const char *later[] = { "sh",	"-c",	when_needed, source, path,
				now[1], now[2], now[3],	     now[4], NULL };
	auto_close int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	auto_close int fd = connect_first(listener, err);
	struct jail jail = { share->directory, share->writable, share->is_tree };
	struct helper_command command = { path, now, { listener }, 1, enter_jail, &jail, loop };
	int ret = fd < 0 ? fd : virtiofsd_find(path, err);

	if (ret < 0)
		return ret;
	if (share->new_directory) {
		command.path = "/bin/sh";
		command.argv = later;
		command.fds[command.nr_fds++] = share->needed;
	}
	snprintf(source, sizeof(source), MOUNT_POINT "/%s", share->new_directory ?: "");
	snprintf(options, sizeof(options), "source=%s," OPTIONS, source);
	snprintf(jail.uid_map, sizeof(jail.uid_map), "0 %u 1", geteuid());
	snprintf(jail.gid_map, sizeof(jail.gid_map), "0 %u 1", getegid());
	ret = helper_start(daemon, &command, err);
	return ret < 0 ? add_cure(ret, err) : take_fd(&fd);
}
