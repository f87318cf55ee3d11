// SPDX-License-Identifier: Apache-2.0
#include "devices/virtio/balloon.h"

#include <linux/virtio_balloon.h>

#define BALLOON_PAGE BIT(VIRTIO_BALLOON_PFN_SHIFT)
/* Linux sends this many at a time. The rest of a longer list is merely not discarded. */
#define MAX_FRAMES 256
/* Likewise for the ranges of a report. */
#define MAX_RANGES 32

enum {
	INFLATE,
	DEFLATE,
	REPORT,
	NR_QUEUES
};

struct balloon {
	struct virtio_device device;
	struct virtio_balloon_config config;
};

static struct balloon *to_balloon(struct virtio_device *device)
{
	return container_of(device, struct balloon, device);
}

static void discard(const struct device_host *host, struct guest_range range)
{
	if (range.size && guest_memory_at(host->memory, range.start, range.size))
		host->discard(host->opaque, range);
}

/* Frames come in runs, upward or downward. */
static void inflate(const struct device_host *host, struct iov *frames)
{
	struct guest_range run = { 0 };
	uint32_t frame;

	for (int i = 0; i < MAX_FRAMES && iov_take(frames, &frame, sizeof(frame)); i++) {
		uint64_t gpa = frame * BALLOON_PAGE;

		if (gpa != run.start + run.size && gpa + BALLOON_PAGE != run.start) {
			discard(host, run);
			run = (struct guest_range){ gpa, 0 };
		}
		run = (struct guest_range){ min_u64(run.start, gpa), run.size + BALLOON_PAGE };
	}
	discard(host, run);
}

/* The buffers of a report are the free pages themselves. */
static void report(const struct device_host *host, const struct iov *ranges)
{
	for (size_t i = 0; i < min_u64(ranges->count, MAX_RANGES); i++) {
		const struct iovec *piece = &ranges->pieces[i];

		discard(host, (struct guest_range){ guest_memory_gpa(host->memory, piece->iov_base),
						    piece->iov_len });
	}
}

/* Discarding can be slow, so other devices get a turn after each request. */
static void balloon_kick(struct virtio_device *device, struct virtq *queue)
{
	struct virtq_chain chain;

	if (!virtq_pop(queue, &chain))
		return;
	if (queue->index == INFLATE)
		inflate(device->host, &chain.out);
	else if (queue->index == REPORT)
		report(device->host, &chain.in);
	virtq_push(queue, chain.head, 0);
	virtq_notify(queue);
	virtio_kick(device, queue->index);
}

static void balloon_write_config(struct virtio_device *device, uint32_t offset, unsigned int size,
				 uint64_t value)
{
	if (offset == offsetof(struct virtio_balloon_config, actual) && size == 4)
		to_balloon(device)->config.actual = (uint32_t)value;
}

static void balloon_stop(struct virtio_device *device)
{
	to_balloon(device)->config.actual = 0;
}

static void balloon_snapshot(struct virtio_device *device, struct state_io *io)
{
	struct balloon *balloon = to_balloon(device);

	state_begin(io, "BALN");
	state_u32(io, &balloon->config.num_pages);
	state_u32(io, &balloon->config.actual);
	state_end(io);
}

static void balloon_destroy(struct virtio_device *device)
{
	free(to_balloon(device));
}

int virtio_balloon_create(struct virtio_device **device, const struct device_host *host,
			  struct error *err)
{
	static const struct virtio_ops ops = {
		.stop = balloon_stop,
		.kick = balloon_kick,
		.write_config = balloon_write_config,
		.snapshot = balloon_snapshot,
		.destroy = balloon_destroy,
	};
	struct balloon *balloon = calloc(1, sizeof(*balloon));

	if (!balloon)
		return error_no_memory(err);
	balloon->device = (struct virtio_device){
		.ops = &ops,
		.name = "balloon",
		.id = VIRTIO_ID_BALLOON,
		.features = BIT(VIRTIO_BALLOON_F_DEFLATE_ON_OOM) | BIT(VIRTIO_BALLOON_F_REPORTING),
		.nr_queues = NR_QUEUES,
		.queue_size = 128,
		.config = &balloon->config,
		.config_size = sizeof(balloon->config),
	};
	*device = &balloon->device;
	return virtio_init(*device, host, err);
}

void virtio_balloon_set_target(struct virtio_device *device, uint64_t bytes)
{
	pthread_mutex_lock(&device->lock);
	to_balloon(device)->config.num_pages = (uint32_t)min_u64(bytes / BALLOON_PAGE, UINT32_MAX);
	virtio_config_changed(device);
	pthread_mutex_unlock(&device->lock);
}

uint64_t virtio_balloon_size(struct virtio_device *device)
{
	uint32_t pages;

	pthread_mutex_lock(&device->lock);
	pages = to_balloon(device)->config.actual;
	pthread_mutex_unlock(&device->lock);
	return pages * BALLOON_PAGE;
}
