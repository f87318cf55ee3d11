// SPDX-License-Identifier: Apache-2.0
#include "base/listener.h"

#include <sys/socket.h>

#include "base/patience.h"

static bool set_address(struct sockaddr_un *address, const char *path)
{
	*address = (struct sockaddr_un){ AF_UNIX };
	if (strlen(path) >= sizeof(address->sun_path))
		return false;
	memcpy(address->sun_path, path, strlen(path) + 1);
	return true;
}

int listener_connect_with(const char *path, int flags)
{
	auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
	struct sockaddr_un address;

	if (!set_address(&address, path))
		return -ENAMETOOLONG;
	/* To the kernel an empty path is an abstract address. */
	if (!*path)
		return -ENOENT;
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return last_errno();
	return take_fd(&fd);
}

int listener_connect(const char *path)
{
	return listener_connect_with(path, SOCK_NONBLOCK);
}

/* Returns -EADDRINUSE if a process listens there, or else why nobody answers. */
static int knock(const char *path)
{
	auto_close int fd = listener_connect(path);

	return fd >= 0 || fd == -EAGAIN || fd == -EPROTOTYPE ? -EADDRINUSE : fd;
}

static int remove_stale(const char *path, struct error *err)
{
	int ret, tries = PATIENCE_TRIES;
	struct stat file;

	if (lstat(path, &file) < 0)
		return 0;
	if (!S_ISSOCK(file.st_mode))
		return error_set(
			err, -EEXIST,
			"%s exists, and is not a socket\nremove it, or choose another name", path);
	do
		ret = knock(path);
	while (try_again(ret == -EADDRINUSE, &tries));
	if (ret == -EADDRINUSE)
		return error_set(err, -EADDRINUSE,
				 "a process is listening on %s\nstop it, or choose another name",
				 path);
	/* A VM that was ending has removed its socket itself. */
	if (ret == -ENOENT || (ret == -ECONNREFUSED && unlink(path) == 0))
		return 0;
	error_format_code(err, ret == -ECONNREFUSED ? last_errno() : ret,
			  "cannot replace the socket %s", path);
	return error_hint(err, -EEXIST, "choose another name");
}

int listener_open(struct listener *listener, const char *path, struct error *err)
{
	auto_close int fd = -1;
	int ret;

	listener->fd = -1;
	if (!set_address(&listener->address, path))
		return error_set(err, -ENAMETOOLONG,
				 "a socket's path can have at most %zu bytes\n"
				 "use a shorter one, which may be relative",
				 sizeof(listener->address.sun_path) - 1);
	ret = remove_stale(path, err);
	if (ret < 0)
		return ret;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	/* Linux gives the file the socket's mode, so it is never open to others. */
	if (fd < 0 || fchmod(fd, S_IRUSR | S_IWUSR) < 0 ||
	    bind(fd, (struct sockaddr *)&listener->address, sizeof(listener->address)) < 0) {
		ret = error_errno(err, "cannot create the socket %s", path);
		return error_hint(err, ret, "put it in a directory that you can write to");
	}
	if (lstat(path, &listener->file) < 0 || listen(fd, SOMAXCONN) < 0) {
		ret = error_errno(err, "cannot listen on %s", path);
		unlink(path);
		return ret;
	}
	listener->fd = take_fd(&fd);
	return 0;
}

void listener_close(struct listener *listener)
{
	const char *path = listener->address.sun_path;
	struct stat file;

	if (listener->fd >= 0 && lstat(path, &file) == 0 && file.st_dev == listener->file.st_dev &&
	    file.st_ino == listener->file.st_ino)
		unlink(path);
	close_fd(&listener->fd);
}
