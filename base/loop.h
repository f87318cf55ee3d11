/* SPDX-License-Identifier: Apache-2.0 */
/* The event loop, one for each VM, and the timers and events that feed it. */
#ifndef BASE_LOOP_H
#define BASE_LOOP_H

#include <poll.h>
#include <sys/epoll.h>
#include <time.h>

#include "base/error.h"

struct loop {
	int epoll_fd;
};

/* Owned by the caller, and in place for as long as the loop runs. */
struct loop_source {
	int fd;
	void (*ready)(void *opaque);
	void *opaque;
};

int loop_create(struct loop *loop, struct error *err);
void loop_destroy(struct loop *loop);

/* Call @source->ready whenever its fd is readable. */
int loop_add(struct loop *loop, struct loop_source *source, struct error *err);
/*
 * Call it for these EPOLL* @events instead, or not at all for 0. Any thread may call this, so the
 * handler must bear a call that was on its way. Sources that come and go belong in an epoll
 * descriptor of their owner's, which is itself one source.
 */
int loop_watch(struct loop *loop, struct loop_source *source, uint32_t events);
/* Create a disarmed timer as the fd of @source, which the caller closes, and add it. */
int loop_add_timer(struct loop *loop, struct loop_source *source, struct error *err);
/* Stop watching @source, and close its fd. Harmless if that is -1. */
void loop_close(struct loop *loop, struct loop_source *source);
/* Serve the sources that are ready. If none is, wait for @timeout_ms, or with -1 for ever. */
int loop_dispatch(struct loop *loop, int timeout_ms, struct error *err);
/* The same, but serve only one, so that a handler may free any source. They take turns. */
int loop_dispatch_one(struct loop *loop, int timeout_ms, struct error *err);

/* Expire once, in @ns, or never if that is 0. Any thread may call it; it ends an earlier expiry. */
void timer_set(const struct loop_source *timer, uint64_t ns);

/* An eventfd: readable from when it is signalled until it is cleared. */
int event_create(struct error *err);
void event_signal(int event);
void event_clear(int event);
/* poll() that a signal does not cut short. Returns how many are ready, or a negative errno. */
int events_wait(struct pollfd *events, size_t count, int timeout_ms);

/* CLOCK_MONOTONIC */
uint64_t clock_now_ns(void);
/* Another clock, such as CLOCK_REALTIME */
uint64_t clock_read_ns(clockid_t clock);

#endif
