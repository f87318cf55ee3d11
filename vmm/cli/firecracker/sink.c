// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/firecracker/sink.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/*
 * A log gets its first lines before the requests have named the guest's files, too soon for those
 * to be claimed. Unlike a log, a kernel, an initrd, a disk and a snapshot are not text.
 */
static bool holds_binary_data(const char *path)
{
	auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	char start[4096];
	ssize_t got = pread(fd, start, sizeof(start), 0);

	return got > 0 && memchr(start, '\0', (size_t)got);
}

int sink_open(struct sink *sink, const char *path, const char *role, struct error *err)
{
	struct stat file;
	mode_t type = stat(path, &file) == 0 ? file.st_mode : 0;
	struct claim *claim;
	int fd;

	if (S_ISBLK(type) || (S_ISREG(type) && holds_binary_data(path)))
		return error_set(
			err, -EEXIST,
			"%s holds data that is not text, and lines added to it could spoil it\n"
			"choose another file, or remove that one",
			path);
	/* As a reader too, we need no other to open a pipe, and outlast those that come and go. */
	fd = claim_output(&claim, (struct claim_request){ path, role, CLAIM_APPEND },
			  (S_ISFIFO(type) ? O_RDWR : O_WRONLY) | O_APPEND | O_NONBLOCK, err);
	if (fd < 0)
		return fd;
	sink_close(sink);
	sink->fd = fd;
	sink->claim = claim;
	return 0;
}

void sink_close(struct sink *sink)
{
	claim_release(sink->claim);
	sink->claim = NULL;
	close_fd(&sink->fd);
	sink->is_used = false;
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
	/* Not even the news that the file is also an input may go into it. */
	sink->is_used |= !claim_is_contested(sink->claim);
	written = sink->is_used ? writev(sink->fd, parts, 3) : 0;
	whole = written == (ssize_t)(parts[0].iov_len + parts[1].iov_len + parts[2].iov_len);
	if (written > 0)
		sink->torn = !whole;
	sink->missed += !whole;
	pthread_mutex_unlock(&sink->lock);
	return whole;
}
