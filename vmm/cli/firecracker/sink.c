// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/firecracker/sink.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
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

/* Returns whether no line is left half written. */
static bool finish_line(struct sink *sink)
{
	size_t size = sink->rest ? strlen(sink->rest) : 0;
	ssize_t written = size ? write(sink->fd, sink->rest, size) : 0;

	if (written <= 0)
		return !size;
	memmove(sink->rest, sink->rest + written, size - (size_t)written + 1);
	return !*sink->rest;
}

void sink_close(struct sink *sink)
{
	finish_line(sink);
	claim_release(sink->claim);
	sink->claim = NULL;
	close_fd(&sink->fd);
	sink->is_used = false;
	free(sink->rest);
	sink->rest = NULL;
	sink->missed = 0;
}

/* A pipe that is nearly full takes part of a long line. Its reader gets the rest later. */
static bool begin_line(struct sink *sink, const char *line)
{
	struct iovec parts[] = { { (char *)line, strlen(line) }, { (char *)"\n", 1 } };
	ssize_t written = writev(sink->fd, parts, 2);

	if (written <= 0 || (size_t)written > parts[0].iov_len)
		return written > 0;
	free(sink->rest);
	if (asprintf(&sink->rest, "%s\n", line + written) < 0)
		sink->rest = NULL;
	return sink->rest;
}

bool sink_write(struct sink *sink, const char *line)
{
	bool is_taken;

	pthread_mutex_lock(&sink->lock);
	/* Not even the news that the file is also an input may go into it. */
	sink->is_used |= !claim_is_contested(sink->claim);
	is_taken = sink->is_used && finish_line(sink) && begin_line(sink, line);
	sink->missed += !is_taken;
	pthread_mutex_unlock(&sink->lock);
	return is_taken;
}
