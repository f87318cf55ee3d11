// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/http/socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "vmm/cli/cli.h"

static struct sockaddr_un own_address;
static struct stat own_file;

static bool set_address(struct sockaddr_un *address, const char *path)
{
	*address = (struct sockaddr_un){ AF_UNIX };
	if (strlen(path) >= sizeof(address->sun_path))
		return false;
	memcpy(address->sun_path, path, strlen(path) + 1);
	return true;
}

int socket_connect(const char *path, int flags)
{
	struct sockaddr_un address;
	int fd, ret;

	if (!set_address(&address, path))
		return -ENAMETOOLONG;
	/* To the kernel an empty path is an abstract address. */
	if (!*path)
		return -ENOENT;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
	if (fd < 0)
		return -errno;
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	ret = -errno;
	close(fd);
	return ret;
}

/* Returns 0, or reports why the name is taken. */
static int remove_stale(const char *path)
{
	struct stat file;
	int fd;

	if (lstat(path, &file) < 0)
		return 0;
	if (!S_ISSOCK(file.st_mode))
		return fail("--api-sock: %s exists, and is not a socket\n"
			    "remove it, or choose another name",
			    path);
	fd = socket_connect(path, SOCK_NONBLOCK);
	if (fd >= 0)
		close(fd);
	if (fd >= 0 || fd == -EAGAIN || fd == -EPROTOTYPE)
		return fail("--api-sock: a process is listening on %s\n"
			    "stop it, or choose another name",
			    path);
	if (fd == -ECONNREFUSED && unlink(path) == 0)
		return 0;
	return fail("--api-sock: cannot replace the socket %s: %s\nchoose another name", path,
		    strerror(fd == -ECONNREFUSED ? errno : -fd));
}

void socket_remove(void)
{
	struct stat file;

	if (own_file.st_ino && lstat(own_address.sun_path, &file) == 0 &&
	    file.st_dev == own_file.st_dev && file.st_ino == own_file.st_ino)
		unlink(own_address.sun_path);
	own_file.st_ino = 0;
}

static void remove_and_die(int signal)
{
	socket_remove();
	raise(signal);
	/* The first process of a PID namespace, as in a jail, outlives that. */
	_exit(128 + signal);
}

/* While a guest runs these are blocked, and end it in good order. */
static void remove_on_signals(void)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGTERM };
	const struct sigaction action = { .sa_handler = remove_and_die,
					  .sa_flags = (int)(SA_RESETHAND | SA_NODEFER) };

	for (size_t i = 0; i < COUNT(signals); i++) {
		struct sigaction old;

		if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(signals[i], &action, NULL);
	}
}

int socket_listen(const char *path)
{
	int fd;

	if (!set_address(&own_address, path)) {
		report("--api-sock: a socket's path can have at most %zu bytes\n"
		       "use a shorter one, which may be relative",
		       sizeof(own_address.sun_path) - 1);
		return -1;
	}
	if (remove_stale(path))
		return -1;
	remove_on_signals();
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	/* Linux gives the file the socket's mode, so it is never open to others. */
	if (fd >= 0 && fchmod(fd, S_IRUSR | S_IWUSR) == 0 &&
	    bind(fd, (struct sockaddr *)&own_address, sizeof(own_address)) == 0 &&
	    lstat(path, &own_file) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;
	report("cannot create the socket %s: %s\n"
	       "give --api-sock a path in a directory that you can write to",
	       path, strerror(errno));
	socket_remove();
	if (fd >= 0)
		close(fd);
	return -1;
}
