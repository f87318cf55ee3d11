// SPDX-License-Identifier: Apache-2.0
#include "vmm/output.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>

static bool is_stdout(const char *path)
{
	return strcmp(path, "-") == 0;
}

int output_open(const char *path, struct error *err)
{
	int fd = is_stdout(path) ?
			 fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) :
			 open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);

	return fd < 0 ? error_errno(err, "cannot write to %s", path) : fd;
}

int output_empty(int fd, const char *path, struct error *err)
{
	/* Names for descriptors that were inherited: whoever opened them chose already. */
	bool inherited = is_stdout(path) || strncmp(path, "/dev/std", strlen("/dev/std")) == 0 ||
			 strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0;

	/* EINVAL is for what is not a regular file. */
	if (!inherited && ftruncate(fd, 0) < 0 && errno != EINVAL)
		return error_errno(err, "cannot write to %s", path);
	return 0;
}

int output_write(int fd, const void *data, size_t size, int give_up)
{
	struct pollfd fds[] = { { .fd = fd, .events = POLLOUT },
				{ .fd = give_up, .events = POLLIN } };
	const uint8_t *next = data;

	while (size) {
		ssize_t written;

		if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) < 0)
			return last_errno();
		if (!fds[0].revents)
			return -EAGAIN;
		/* A pipe that polls as writable takes this much without blocking. */
		written = write(fd, next, min_u64(size, PIPE_BUF));
		if (written < 0 && errno != EINTR && errno != EAGAIN)
			return last_errno();
		if (written > 0) {
			next += written;
			size -= (size_t)written;
		}
	}
	return 0;
}
