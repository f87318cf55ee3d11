// SPDX-License-Identifier: Apache-2.0
#include "base/loop.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#define MAX_EVENTS 16

int loop_create(struct loop *loop, struct error *err)
{
	loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (loop->epoll_fd < 0)
		return error_errno(err, "cannot create an event loop");
	return 0;
}

void loop_destroy(struct loop *loop)
{
	close_fd(&loop->epoll_fd);
}

int loop_watch(struct loop *loop, struct loop_source *source, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = source };
	int ret = epoll_ctl(loop->epoll_fd, events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL, source->fd,
			    &event);

	if (ret < 0 && errno == ENOENT)
		ret = events ? epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, source->fd, &event) : 0;
	return ret < 0 ? last_errno() : 0;
}

int loop_add(struct loop *loop, struct loop_source *source, struct error *err)
{
	int ret = loop_watch(loop, source, EPOLLIN);

	return ret < 0 ? error_code(err, ret, "cannot watch a file descriptor") : 0;
}

int loop_add_timer(struct loop *loop, struct loop_source *source, struct error *err)
{
	source->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (source->fd < 0)
		return error_errno(err, "cannot create a timer");
	return loop_add(loop, source, err);
}

void loop_close(struct loop *loop, struct loop_source *source)
{
	/* Closing is not enough: a helper program that is being started may still hold a copy. */
	if (source->fd >= 0)
		loop_watch(loop, source, 0);
	close_fd(&source->fd);
}

static int dispatch(struct loop *loop, int most, int timeout_ms, struct error *err)
{
	struct epoll_event events[MAX_EVENTS];
	int count = epoll_wait(loop->epoll_fd, events, most, timeout_ms);

	if (count < 0 && errno != EINTR)
		return error_errno(err, "cannot wait for events");
	for (int i = 0; i < count; i++) {
		const struct loop_source *source = events[i].data.ptr;

		if (source->ready)
			source->ready(source->opaque);
	}
	return 0;
}

int loop_dispatch(struct loop *loop, int timeout_ms, struct error *err)
{
	return dispatch(loop, MAX_EVENTS, timeout_ms, err);
}

int loop_dispatch_one(struct loop *loop, int timeout_ms, struct error *err)
{
	return dispatch(loop, 1, timeout_ms, err);
}

void timer_set(const struct loop_source *timer, uint64_t ns)
{
	struct itimerspec when = {
		.it_value = { (time_t)(ns / NS_PER_SEC), (long)(ns % NS_PER_SEC) },
	};

	timerfd_settime(timer->fd, 0, &when, NULL);
}

int event_create(struct error *err)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	return fd < 0 ? error_errno(err, "cannot create an eventfd") : fd;
}

void event_signal(int event)
{
	eventfd_write(event, 1);
}

void event_clear(int event)
{
	eventfd_t count;

	eventfd_read(event, &count);
}

int events_wait(struct pollfd *events, size_t count, int timeout_ms)
{
	uint64_t deadline = clock_now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
	int ret;

	while ((ret = poll(events, count, timeout_ms)) < 0) {
		if (errno != EINTR)
			return last_errno();
		if (timeout_ms > 0)
			timeout_ms =
				(int)((deadline - min_u64(deadline, clock_now_ns())) / NS_PER_MS);
	}
	return ret;
}

uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SEC + (uint64_t)now.tv_nsec;
}

uint64_t clock_now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}
