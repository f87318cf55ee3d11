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

#define CURE "choose a place that can be written, and has room"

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
	if (ends_with(path, ".data"))
		return profile_write_perf;
	return ends_with(path, ".folded") ? profile_write_folded : NULL;
}

int destination_open(struct destination *destination, const char *path, struct error *err)
{
	const struct claim_request request = { path, "the profile", CLAIM_WRITE };
	profile_writer *writer = writer_for(path);
	struct claim *claim;
	int fd;

	if (!writer)
		return error_set(
			err, -EINVAL,
			"cannot write the profile to %.512s: its name does not say which format\n"
			"end it with .html for a flame graph, .data for perf, .pb.gz for pprof, or .folded",
			path);
	fd = claim_output(&claim, request, O_WRONLY, err);
	if (fd < 0)
		return fd == -EBUSY ? fd : error_hint(err, fd, CURE);
	*destination = (struct destination){ path, writer, fd, claim };
	return 0;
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

int destination_write(struct destination *destination, const struct profile *profile,
		      struct error *err)
{
	auto_free char *bytes = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&bytes, &size);
	bool complete = out && destination->write(profile, out) && !ferror(out);
	int ret = 0;

	signal(SIGXFSZ, SIG_IGN);
	if (!out || fclose(out) != 0 || !complete)
		ret = -ENOMEM;
	else if (!replace_content(destination->fd, bytes, size))
		ret = last_errno();
	destination->is_written = ret == 0;
	if (ret == 0)
		return 0;
	error_format_code(err, ret, "cannot write the profile to %.512s", destination->path);
	return error_hint(err, ret, CURE);
}

void destination_close(struct destination *destination, bool may_remove)
{
	if (!destination->path)
		return;
	if (may_remove && !destination->is_written)
		claim_abandon(destination->claim);
	else
		claim_release(destination->claim);
	close(destination->fd);
	destination->path = NULL;
}
