// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vmm/profiler/stream.h"

#define MAX_SIZE (4 * GiB)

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

/* From @from, or zeros if that is -1. */
static bool copy(int from, int to, uint64_t size)
{
	char chunk[64 * KiB] = { 0 };

	for (size_t step; size; size -= step) {
		step = min_u64(size, sizeof(chunk));
		if (from >= 0 && !stream_receive(from, chunk, step)) {
			errno = EPIPE;
			return false;
		}
		if (!write_all(to, chunk, step))
			return false;
	}
	return true;
}

/* The new space is taken first: if the disk is full, the old content is still whole. */
static bool overwrite(int from, int to, uint64_t old_size, uint64_t size)
{
	if (size > old_size && (lseek(to, 0, SEEK_END) < 0 || !copy(-1, to, size - old_size))) {
		int cause = errno;

		if (ftruncate(to, (off_t)old_size) == 0)
			errno = cause;
		return false;
	}
	return lseek(to, 0, SEEK_SET) == 0 && copy(from, to, size) &&
	       ftruncate(to, (off_t)size) == 0;
}

/* A signal would leave a file half old and half new, so it waits. A pipe could take for ever. */
static bool replace_content(int from, int to, uint64_t size)
{
	sigset_t all, old_mask;
	struct stat old;
	bool written;

	if (fstat(to, &old) < 0)
		return false;
	if (!S_ISREG(old.st_mode))
		return copy(from, to, size);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &old_mask);
	written = overwrite(from, to, (uint64_t)old.st_size, size);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	return written;
}

int destination_store(struct destination *destination, int from, uint64_t size, struct error *err)
{
	int ret = 0;

	signal(SIGXFSZ, SIG_IGN);
	if (size > MAX_SIZE)
		ret = -EFBIG;
	else if (!replace_content(from, destination->fd, size))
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
