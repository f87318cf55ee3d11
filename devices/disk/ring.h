/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An io_uring that can reach one image and nothing else. What a ring does is not seen by seccomp,
 * so an unrestricted one would be a way out of any sandbox.
 */
#ifndef DEVICES_DISK_RING_H
#define DEVICES_DISK_RING_H

#include <liburing.h>

#include "devices/disk/call.h"
#include "devices/disk/image.h"

/* Make room for @depth calls at a time, whose ends signal @event. Returns 0 or -errno. */
int disk_ring_create(struct io_uring *ring, const struct disk_image *image, unsigned int depth,
		     int event);
/* For these two, no call may be in flight. */
int disk_ring_set_file(struct io_uring *ring, int fd);
void disk_ring_destroy(struct io_uring *ring);

/* Start all of @calls. Those that the kernel does not take fail, and move to @done. */
void disk_ring_submit(struct io_uring *ring, struct disk_calls *calls, struct disk_calls *done);
/* Add the calls that have ended to @done. */
void disk_ring_collect(struct io_uring *ring, struct disk_calls *done);

#endif
