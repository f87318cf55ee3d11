// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/firecracker/sink.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

int sink_open(struct sink *sink, const char *path, struct error *err)
{
	struct stat file;
	/* As a reader too, we need no other to open a pipe, and outlast those that come and go. */
	int mode = stat(path, &file) == 0 && S_ISFIFO(file.st_mode) ? O_RDWR : O_WRONLY;
	int fd = open(path, mode | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);

	if (fd < 0)
		return error_errno(err, "cannot write to %s", path);
	sink_close(sink);
	sink->fd = fd;
	return 0;
}

void sink_close(struct sink *sink)
{
	if (sink->fd >= 0)
		close(sink->fd);
	sink->fd = -1;
	sink->torn = false;
	sink->missed = 0;
}

bool sink_write(struct sink *sink, const char *line)
{
	char newline[] = "\n";
	struct iovec parts[] = { { newline, 0 }, { (char *)line, strlen(line) }, { newline, 1 } };
	ssize_t written;
	bool whole;

	pthread_mutex_lock(&sink->lock);
	/* A line that was cut short must not spoil this one. */
	parts[0].iov_len = sink->torn;
	written = writev(sink->fd, parts, 3);
	whole = written == (ssize_t)(parts[0].iov_len + parts[1].iov_len + parts[2].iov_len);
	if (written > 0)
		sink->torn = !whole;
	sink->missed += !whole;
	pthread_mutex_unlock(&sink->lock);
	return whole;
}
