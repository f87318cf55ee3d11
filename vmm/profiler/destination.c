// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static bool ends_with(const char *path, const char *extension)
{
	return strlen(path) >= strlen(extension) &&
	       strcasecmp(path + strlen(path) - strlen(extension), extension) == 0;
}

static profile_writer *writer_for(const char *path)
{
	if (ends_with(path, ".html"))
		return profile_write_html;
	if (ends_with(path, ".pb.gz"))
		return profile_write_pprof;
	return ends_with(path, ".folded") ? profile_write_folded : NULL;
}

const char *destination_open(struct destination *destination, const char *path)
{
	const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
	profile_writer *writer = writer_for(path);
	bool is_new;
	int fd;

	if (!writer)
		return "its name does not say which format\n"
		       "end it with .html for a flame graph, .pb.gz for pprof, or .folded";
	fd = open(path, flags | O_EXCL, 0666);
	is_new = fd >= 0;
	if (fd < 0 && errno == EEXIST)
		fd = open(path, flags, 0666);
	if (fd < 0)
		return strerror(errno);
	*destination = (struct destination){ path, writer, fd, is_new };
	return NULL;
}

static bool write_all(int fd, const char *bytes, size_t size)
{
	while (size) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes, size));

		if (written < 0)
			return false;
		bytes += written;
		size -= (size_t)written;
	}
	return true;
}

/* The part that needs new space goes first: if the disk is full, the old content is still whole. */
static bool overwrite(int fd, off_t old_size, const char *bytes, size_t size)
{
	size_t overlap = MIN((size_t)old_size, size);

	if (lseek(fd, (off_t)overlap, SEEK_SET) < 0 ||
	    !write_all(fd, bytes + overlap, size - overlap)) {
		int cause = errno;

		if (ftruncate(fd, old_size) == 0)
			errno = cause;
		return false;
	}
	return lseek(fd, 0, SEEK_SET) == 0 && write_all(fd, bytes, overlap) &&
	       ftruncate(fd, (off_t)size) == 0;
}

/* A signal would leave a file half old and half new, so it waits. A pipe could take for ever. */
static bool replace_content(int fd, const char *bytes, size_t size)
{
	sigset_t all, old_mask;
	struct stat old;
	bool written;

	if (fstat(fd, &old) < 0)
		return false;
	if (!S_ISREG(old.st_mode))
		return write_all(fd, bytes, size);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &old_mask);
	written = overwrite(fd, old.st_size, bytes, size);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	return written;
}

const char *destination_write(struct destination *destination, const struct profile *profile)
{
	char *bytes = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&bytes, &size);
	bool complete = out && destination->write(profile, out) && !ferror(out);
	const char *problem = NULL;

	signal(SIGXFSZ, SIG_IGN);
	if (!out || fclose(out) != 0 || !complete)
		problem = strerror(ENOMEM);
	else if (!replace_content(destination->fd, bytes, size))
		problem = strerror(errno);
	else
		destination->is_placeholder = false;
	free(bytes);
	return problem;
}

void destination_close(struct destination *destination, bool may_remove)
{
	if (!destination->path)
		return;
	if (destination->is_placeholder && may_remove)
		unlink(destination->path);
	close(destination->fd);
	destination->path = NULL;
}
