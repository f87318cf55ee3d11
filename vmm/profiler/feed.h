/* SPDX-License-Identifier: Apache-2.0 */
/* The VM's end of a stream. It answers from the main thread's loop, and never waits there. */
#ifndef VMM_PROFILER_FEED_H
#define VMM_PROFILER_FEED_H

#include "base/loop.h"
#include "vmm/profiler/stream.h"
#include "vmm/vmm.h"

struct feed_handler {
	/* For all requests but READ and TRANSLATE. @answer is empty, and may be exchanged. */
	void (*answer)(void *opaque, const struct stream_request *request, struct buffer *answer);
	/* The other end has gone, and the feed is about to free itself. */
	void (*closed)(void *opaque);
	void *opaque;
};

struct feed;

/* The RAM of @vm. Any thread may use the result. */
struct guest_access feed_access(struct vmm *vm);

/* It takes @fd over, even if it returns NULL. @handler may be NULL, and is copied. */
struct feed *feed_create(struct vmm *vm, struct loop *loop, int fd,
			 const struct feed_handler *handler);
/* Answer without the loop, until the other end closes or @timeout_ms is over. Then close. */
void feed_finish(struct feed *feed, int timeout_ms);
/* Hang up, tell the handler, and free @feed. Harmless on NULL, as is the one above. */
void feed_close(struct feed *feed);

#endif
