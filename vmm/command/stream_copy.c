// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/stream_copy.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <time.h>

#include "base/loop.h"
#include "base/thread.h"
#include "vmm/output.h"

#define BACKGROUND_MS 200
#define STOP_SECONDS  1

struct pump {
	pthread_t thread;
	atomic_int owners; /* the thread and its starter */
	atomic_int result;
	enum pump_direction direction;
	int fd, socket, ended, stop;
	uint8_t buffer[64 * KiB];
};

static void free_pump(struct pump *pump)
{
	close_fd(&pump->fd);
	close_fd(&pump->socket);
	close_fd(&pump->ended);
	close_fd(&pump->stop);
	free(pump);
}

static void let_go(struct pump *pump)
{
	if (atomic_fetch_sub(&pump->owners, 1) == 1)
		free_pump(pump);
}

/* What is typed while our job is in the background is for another. */
static bool is_in_background(int fd)
{
	pid_t foreground = tcgetpgrp(fd);

	return foreground > 0 && foreground != getpgrp();
}

/* Returns how much it read, 0 at the end or when told to stop, or -errno. */
static ssize_t fill(struct pump *pump, int from)
{
	struct pollfd fds[] = { { from, POLLIN, 0 }, { pump->stop, POLLIN, 0 } };

	for (;;) {
		ssize_t got;

		if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) < 0)
			return last_errno();
		if (!fds[0].revents)
			return 0;
		got = read(from, pump->buffer, sizeof(pump->buffer));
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

static void *pump_main(void *opaque)
{
	struct pump *pump = opaque;
	bool inward = pump->direction == PUMP_TO_SOCKET;
	int from = inward ? pump->fd : pump->socket, to = inward ? pump->socket : pump->fd;
	ssize_t ret;

	while ((ret = fill(pump, from)) > 0) {
		ret = output_write(to, pump->buffer, (size_t)ret, pump->stop);
		if (ret < 0)
			break;
	}
	shutdown(pump->socket, SHUT_RDWR);
	close_fd(&pump->fd);
	pump->result = ret == -EPIPE || ret == -ECONNRESET ? 0 : (int)ret;
	event_signal(pump->ended);
	let_go(pump);
	return NULL;
}

static int copy_fd(int fd)
{
	return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int pump_start(struct pump **result, int fd, int socket, enum pump_direction direction, int ended,
	       struct error *err)
{
	struct pump *pump = malloc(sizeof(*pump));
	int ret;

	if (!pump)
		return error_no_memory(err);
	pump->owners = 2;
	pump->result = -EINPROGRESS;
	pump->direction = direction;
	pump->fd = copy_fd(fd);
	pump->socket = copy_fd(socket);
	pump->ended = copy_fd(ended);
	pump->stop = event_create(err);
	if (pump->fd < 0 || pump->socket < 0 || pump->ended < 0 || pump->stop < 0)
		ret = error_errno(err, "cannot copy a file descriptor");
	else
		ret = thread_start(&pump->thread, "vmm-stream", NULL, pump_main, pump, err);
	if (ret < 0)
		free_pump(pump);
	else
		*result = pump;
	return ret;
}

int pump_result(const struct pump *pump)
{
	return pump->result;
}

void pump_stop(struct pump *pump)
{
	struct timespec deadline;

	if (!pump)
		return;
	event_signal(pump->stop);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += STOP_SECONDS;
	/* It blocks if another process took what poll() had promised. Then it frees itself later.
	 */
	if (pthread_timedjoin_np(pump->thread, NULL, &deadline) != 0)
		pthread_detach(pump->thread);
	let_go(pump);
}
