// SPDX-License-Identifier: Apache-2.0
#include "devices/virtio/balloon_frames.h"

static bool allocate(struct balloon_frames *frames, const struct guest_memory *memory)
{
	const uint64_t end = guest_memory_end(memory);

	frames->counts = calloc(end >> guest_memory_page_shift(memory), sizeof(*frames->counts));
	frames->held = calloc(end / BALLOON_FRAME_SIZE / 8, 1);
	if (!frames->counts || !frames->held)
		balloon_frames_clear(frames);
	return frames->held;
}

/* Returns whether that has changed anything. */
static bool set_held(struct balloon_frames *frames, uint64_t gpa, bool held)
{
	const uint64_t frame = gpa / BALLOON_FRAME_SIZE;
	const uint8_t bit = (uint8_t)BIT(frame % 8);
	uint8_t *byte = &frames->held[frame / 8];

	if (!(*byte & bit) == !held)
		return false;
	*byte ^= bit;
	return true;
}

struct guest_range balloon_frames_add(struct balloon_frames *frames,
				      const struct guest_memory *memory, uint64_t gpa)
{
	const unsigned int shift = guest_memory_page_shift(memory);

	if (guest_memory_at(memory, gpa, BALLOON_FRAME_SIZE) &&
	    (frames->held || allocate(frames, memory)) && set_held(frames, gpa, true) &&
	    ++frames->counts[gpa >> shift] == BIT(shift) / BALLOON_FRAME_SIZE)
		return (struct guest_range){ align_down(gpa, BIT(shift)), BIT(shift) };
	return (struct guest_range){ 0 };
}

void balloon_frames_remove(struct balloon_frames *frames, const struct guest_memory *memory,
			   uint64_t gpa)
{
	if (frames->held && guest_memory_at(memory, gpa, BALLOON_FRAME_SIZE) &&
	    set_held(frames, gpa, false))
		frames->counts[gpa >> guest_memory_page_shift(memory)]--;
}

void balloon_frames_clear(struct balloon_frames *frames)
{
	free(frames->counts);
	free(frames->held);
	*frames = (struct balloon_frames){ 0 };
}
