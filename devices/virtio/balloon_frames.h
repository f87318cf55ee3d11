/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A balloon counts in frames of 4 KiB. Where the host's pages are larger, as huge pages are, this
 * remembers the frames until all those of one page are in the balloon.
 */
#ifndef DEVICES_VIRTIO_BALLOON_FRAMES_H
#define DEVICES_VIRTIO_BALLOON_FRAMES_H

#include "base/memory.h"

#define BALLOON_FRAME_SIZE (4 * KiB)

/* Starts zeroed, and takes memory only once it is used. */
struct balloon_frames {
	uint16_t *counts; /* for each of the host's pages: how many of its frames are held */
	uint8_t *held;	  /* a bit for each frame */
};

/* The guest has given up the frame at @gpa. Returns the page that is now all free, if one is. */
struct guest_range balloon_frames_add(struct balloon_frames *frames,
				      const struct guest_memory *memory, uint64_t gpa);
/* The guest is about to use the frame at @gpa again. */
void balloon_frames_remove(struct balloon_frames *frames, const struct guest_memory *memory,
			   uint64_t gpa);
/* Forget them all, and free the memory. */
void balloon_frames_clear(struct balloon_frames *frames);

#endif
