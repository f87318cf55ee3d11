// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/stream_copy.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <time.h>

#include "base/loop.h"
#include "base/thread.h"
#include "vmm/command/init/protocol.h"
#include "vmm/output.h"

#define BACKGROUND_MS 200
#define STOP_SECONDS  1

struct stream_copy {
	pthread_t thread;
	atomic_int owners; /* the thread and its starter */
	atomic_int result;
	enum copy_direction direction;
	int fd, socket, ended, stop;

	/* For COPY_WRITES */
	struct file_write write; /* what is left of it */
	size_t header_size;	 /* how much of that struct has come */
	uint64_t position, end;

	uint8_t buffer[64 * KiB];
};

static void free_copy(struct stream_copy *copy)
{
	close_fd(&copy->fd);
	close_fd(&copy->socket);
	close_fd(&copy->ended);
	close_fd(&copy->stop);
	free(copy);
}

static void let_go(struct stream_copy *copy)
{
	if (atomic_fetch_sub(&copy->owners, 1) == 1)
		free_copy(copy);
}

/* What is typed while our job is in the background is for another. */
static bool is_in_background(int fd)
{
	pid_t foreground = tcgetpgrp(fd);

	return foreground > 0 && foreground != getpgrp();
}

/* Returns how much it read, 0 at the end or when told to stop, or -errno. */
static ssize_t fill(struct stream_copy *copy, int from)
{
	struct pollfd fds[] = { { from, POLLIN, 0 }, { copy->stop, POLLIN, 0 } };

	for (;;) {
		ssize_t got;

		if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) < 0)
			return last_errno();
		if (!fds[0].revents)
			return 0;
		got = read(from, copy->buffer, sizeof(copy->buffer));
		if (got >= 0)
			return got;
		if (errno != EAGAIN && errno != EINTR && errno != EIO)
			return last_errno();
		if (errno == EIO && !is_in_background(from))
			return -EIO;
		if (poll(&fds[1], 1, errno == EIO ? BACKGROUND_MS : 0) > 0)
			return 0;
	}
}

/* Others write through the same descriptor, so it moves only if the command has asked for that. */
static int seek(struct stream_copy *copy, uint64_t offset)
{
	if (offset > INT64_MAX / 2)
		return -EFBIG;
	if (offset != copy->position &&
	    lseek(copy->fd, (off_t)offset - (off_t)copy->position, SEEK_CUR) < 0)
		return last_errno();
	copy->position = offset;
	return 0;
}

static int apply_writes(struct stream_copy *copy, const uint8_t *bytes, size_t size)
{
	struct file_write *write = &copy->write;

	for (size_t part; size; bytes += part, size -= part) {
		int ret;

		if (copy->header_size < sizeof(*write)) {
			part = min_u64(size, sizeof(*write) - copy->header_size);
			memcpy((uint8_t *)write + copy->header_size, bytes, part);
			copy->header_size += part;
			continue;
		}
		part = min_u64(size, write->size);
		ret = seek(copy, write->offset);
		if (ret == 0)
			ret = output_write(copy->fd, bytes, part, copy->stop);
		if (ret < 0)
			return ret;
		copy->position = write->offset += part;
		copy->end = max_u64(copy->end, copy->position);
		write->size -= part;
		if (!write->size)
			copy->header_size = 0;
	}
	return 0;
}

static void *stream_copy_main(void *opaque)
{
	struct stream_copy *copy = opaque;
	bool inward = copy->direction == COPY_TO_SOCKET;
	int from = inward ? copy->fd : copy->socket, to = inward ? copy->socket : copy->fd;
	ssize_t ret;

	while ((ret = fill(copy, from)) > 0) {
		if (copy->direction == COPY_WRITES)
			ret = apply_writes(copy, copy->buffer, (size_t)ret);
		else
			ret = output_write(to, copy->buffer, (size_t)ret, copy->stop);
		if (ret < 0)
			break;
	}
	/* Our own last words must not overwrite the command's. */
	seek(copy, copy->end);
	shutdown(copy->socket, SHUT_RDWR);
	close_fd(&copy->fd);
	copy->result = ret == -EPIPE || ret == -ECONNRESET ? 0 : (int)ret;
	event_signal(copy->ended);
	let_go(copy);
	return NULL;
}

static int copy_fd(int fd)
{
	return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int stream_copy_start(struct stream_copy **result, int fd, int socket,
		      enum copy_direction direction, int ended, struct error *err)
{
	struct stream_copy *copy = calloc(1, sizeof(*copy));
	int ret;

	if (!copy)
		return error_no_memory(err);
	copy->owners = 2;
	copy->result = -EINPROGRESS;
	copy->direction = direction;
	copy->fd = copy_fd(fd);
	copy->socket = copy_fd(socket);
	copy->ended = copy_fd(ended);
	copy->stop = event_create(err);
	if (copy->fd < 0 || copy->socket < 0 || copy->ended < 0 || copy->stop < 0)
		ret = error_errno(err, "cannot copy a file descriptor");
	else
		ret = thread_start(&copy->thread, "vmm-stream", NULL, stream_copy_main, copy, err);
	if (ret < 0)
		free_copy(copy);
	else
		*result = copy;
	return ret;
}

int stream_copy_result(const struct stream_copy *copy)
{
	return copy->result;
}

void stream_copy_stop(struct stream_copy *copy)
{
	struct timespec deadline;

	if (!copy)
		return;
	event_signal(copy->stop);
	/* ThreadSanitizer does not know pthread_clockjoin_np(), which could take another clock. */
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += STOP_SECONDS;
	/* It blocks if another process took what poll() had promised. Then it frees itself later.
	 */
	if (pthread_timedjoin_np(copy->thread, NULL, &deadline) != 0)
		pthread_detach(copy->thread);
	let_go(copy);
}
