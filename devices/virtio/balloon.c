// SPDX-License-Identifier: Apache-2.0
#include "devices/virtio/balloon.h"

#include <linux/virtio_balloon.h>

#include "devices/virtio/balloon_frames.h"

/* Linux sends this many at a time. The rest of a longer list is merely not discarded. */
#define MAX_FRAMES 256
/* Likewise for the ranges of a report. */
#define MAX_RANGES 32
/* Likewise for statistics. */
#define MAX_STATS 64

#define LEAST_PERIOD_NS (10 * NS_PER_MS)

/* In the order of the queues. Those of a feature that the driver has declined are left out. */
enum role {
	INFLATE,
	DEFLATE,
	STATS,
	HINT,
	REPORT,
	NR_ROLES
};

#define FIRST_HINT_COMMAND (VIRTIO_BALLOON_CMD_ID_DONE + 1)

struct hinting {
	uint32_t last_command; /* that began a run */
	uint32_t answer;
	bool has_answer;
	bool ends_itself;
};

struct balloon {
	struct virtio_device device;
	struct virtio_balloon_config config;

	uint64_t period_ns;
	uint64_t heard_ns; /* when the statistics that wait in their queue were read, or 0 */
	uint32_t known;	   /* a bit for each of @stats */
	uint64_t stats[BALLOON_NR_STATS];

	struct hinting hinting;
	struct balloon_frames frames;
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

static enum role role_of(const struct virtio_device *device, uint16_t queue)
{
	enum role role = queue;

	if (role >= STATS && !virtio_has_feature(device, VIRTIO_BALLOON_F_STATS_VQ))
		role++;
	if (role >= HINT && !virtio_has_feature(device, VIRTIO_BALLOON_F_FREE_PAGE_HINT))
		role++;
	return role;
}

/* A driver that may use a frame before it has said so cannot have its frames remembered. */
static bool gathers_frames(const struct virtio_device *device)
{
	return BIT(guest_memory_page_shift(device->host->memory)) > BALLOON_FRAME_SIZE &&
	       virtio_has_feature(device, VIRTIO_BALLOON_F_MUST_TELL_HOST);
}

/* Frames come in runs, upward or downward. */
static void inflate(struct balloon *balloon, struct iov *frames)
{
	const struct device_host *host = balloon->device.host;
	const bool gathers = gathers_frames(&balloon->device);
	struct guest_range run = { 0 };
	uint32_t frame;

	for (int i = 0; i < MAX_FRAMES && iov_take(frames, &frame, sizeof(frame)); i++) {
		uint64_t gpa = frame * BALLOON_FRAME_SIZE;

		if (gathers) {
			discard(host, balloon_frames_add(&balloon->frames, host->memory, gpa));
			continue;
		}
		if (gpa != run.start + run.size && gpa + BALLOON_FRAME_SIZE != run.start) {
			discard(host, run);
			run = (struct guest_range){ gpa, 0 };
		}
		run = (struct guest_range){ min_u64(run.start, gpa),
					    run.size + BALLOON_FRAME_SIZE };
	}
	discard(host, run);
	traffic_note(&balloon->device.traffic, EVENT_INFLATES, 1);
}

static void deflate(struct balloon *balloon, struct iov *frames)
{
	uint32_t frame;

	for (int i = 0; i < MAX_FRAMES && iov_take(frames, &frame, sizeof(frame)); i++)
		balloon_frames_remove(&balloon->frames, balloon->device.host->memory,
				      frame * BALLOON_FRAME_SIZE);
	/* None of those in the rest of the list may count as free any more. */
	if (frames->size)
		balloon_frames_clear(&balloon->frames);
	traffic_note(&balloon->device.traffic, EVENT_DEFLATES, 1);
}

/* The buffers of a report or a hint are the free pages themselves. Returns their size. */
static uint64_t discard_buffers(const struct device_host *host, const struct iov *ranges)
{
	uint64_t size = 0;

	for (size_t i = 0; i < min_u64(ranges->count, MAX_RANGES); i++) {
		const struct iovec *piece = &ranges->pieces[i];

		discard(host, (struct guest_range){ guest_memory_gpa(host->memory, piece->iov_base),
						    piece->iov_len });
		size += piece->iov_len;
	}
	return size;
}

static void report(struct virtio_device *device, const struct iov *ranges)
{
	traffic_note(&device->traffic, EVENT_REPORTS, 1);
	traffic_note(&device->traffic, EVENT_REPORTED_BYTES, discard_buffers(device->host, ranges));
}

static void give_command(struct balloon *balloon, uint32_t id)
{
	balloon->config.free_page_hint_cmd_id = id;
	virtio_config_changed(&balloon->device);
}

/* The guest names the command that its next hints are for, or says that it has no more. */
static void take_answer(struct balloon *balloon, uint32_t id)
{
	struct hinting *hinting = &balloon->hinting;
	const uint32_t command = balloon->config.free_page_hint_cmd_id;

	if (id == VIRTIO_BALLOON_CMD_ID_STOP && hinting->ends_itself &&
	    command >= FIRST_HINT_COMMAND && hinting->answer == command)
		give_command(balloon, VIRTIO_BALLOON_CMD_ID_DONE);
	hinting->answer = id;
	hinting->has_answer = true;
}

/*
 * Unlike a report, a hint is not waited for: under pressure Linux uses the pages again, and a late
 * discard would destroy what it has put there. But it lets go of them only after it has kicked. So
 * this queue is served by the vCPU that kicks it, and to its end, so that the next hint kicks too.
 */
static void serve_hints(struct balloon *balloon, struct virtq *queue)
{
	struct virtio_device *device = &balloon->device;
	struct virtq_chain chain;
	uint32_t id;

	while (virtq_pop(queue, &chain)) {
		if (iov_take(&chain.out, &id, sizeof(id)))
			take_answer(balloon, id);
		if (chain.in.size && balloon->hinting.answer >= FIRST_HINT_COMMAND &&
		    balloon->hinting.answer == balloon->config.free_page_hint_cmd_id) {
			traffic_note(&device->traffic, EVENT_HINTS, 1);
			traffic_note(&device->traffic, EVENT_HINTED_BYTES,
				     discard_buffers(device->host, &chain.in));
		}
		virtq_push(queue, chain.head, 0);
	}
	virtq_notify(queue);
}

static void read_stats(struct balloon *balloon, struct iov *list)
{
	struct virtio_balloon_stat stat;

	for (int i = 0; i < MAX_STATS && iov_take(list, &stat, sizeof(stat)); i++) {
		if (stat.tag < BALLOON_NR_STATS) {
			balloon->stats[stat.tag] = stat.val;
			balloon->known |= 1U << stat.tag;
		}
	}
}

/* The answer to one buffer asks for the next, so it stays in its queue until that is wanted. */
static void serve_stats(struct balloon *balloon, struct virtq *queue, struct virtq_chain *chain)
{
	uint64_t now = clock_now_ns();

	if (!balloon->heard_ns) {
		read_stats(balloon, &chain->out);
		traffic_note(&balloon->device.traffic, EVENT_STATISTICS, 1);
		balloon->heard_ns = now;
	}
	if (now - balloon->heard_ns < balloon->period_ns) {
		virtq_unpop(queue, 1);
		virtio_set_alarm(&balloon->device, balloon->period_ns - (now - balloon->heard_ns));
		return;
	}
	balloon->heard_ns = 0;
	virtq_push(queue, chain->head, 0);
	virtq_notify(queue);
	virtio_kick(&balloon->device, queue->index);
}

/* Discarding can be slow, so other devices get a turn after each request. */
static void balloon_kick(struct virtio_device *device, struct virtq *queue)
{
	const enum role role = role_of(device, queue->index);
	struct balloon *balloon = to_balloon(device);
	struct virtq_chain chain;

	if (role == HINT) {
		serve_hints(balloon, queue);
		return;
	}
	if (!virtq_pop(queue, &chain))
		return;
	if (role == STATS) {
		serve_stats(balloon, queue, &chain);
		return;
	}
	if (role == INFLATE)
		inflate(balloon, &chain.out);
	else if (role == DEFLATE)
		deflate(balloon, &chain.out);
	else
		report(device, &chain.in);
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
	struct balloon *balloon = to_balloon(device);

	balloon->config.actual = 0;
	balloon->heard_ns = 0;
	balloon->hinting.answer = VIRTIO_BALLOON_CMD_ID_STOP;
	balloon_frames_clear(&balloon->frames);
}

static void snapshot_hinting(struct balloon *balloon, struct state_io *io)
{
	state_u32(io, &balloon->config.free_page_hint_cmd_id);
	state_u32(io, &balloon->hinting.last_command);
	state_u32(io, &balloon->hinting.answer);
	state_bool(io, &balloon->hinting.has_answer);
	state_bool(io, &balloon->hinting.ends_itself);
}

static void balloon_snapshot(struct virtio_device *device, struct state_io *io)
{
	struct balloon *balloon = to_balloon(device);

	state_begin(io, "BALN");
	state_u32(io, &balloon->config.num_pages);
	state_u32(io, &balloon->config.actual);
	if (device->features & BIT(VIRTIO_BALLOON_F_FREE_PAGE_HINT))
		snapshot_hinting(balloon, io);
	if (state_is_loaded(io)) {
		/* The statistics are in their queue still, and are read again. */
		balloon->heard_ns = 0;
		balloon_frames_clear(&balloon->frames);
	}
	state_end(io);
}

static void balloon_destroy(struct virtio_device *device)
{
	balloon_frames_clear(&to_balloon(device)->frames);
	free(to_balloon(device));
}

static uint64_t features_for(struct balloon_options options)
{
	return BIT(VIRTIO_BALLOON_F_MUST_TELL_HOST) |
	       (options.stats_period_ns ? BIT(VIRTIO_BALLOON_F_STATS_VQ) : 0) |
	       (options.deflate_on_oom ? BIT(VIRTIO_BALLOON_F_DEFLATE_ON_OOM) : 0) |
	       (options.hinting ? BIT(VIRTIO_BALLOON_F_FREE_PAGE_HINT) : 0) |
	       (options.reporting ? BIT(VIRTIO_BALLOON_F_REPORTING) : 0);
}

int virtio_balloon_create(struct virtio_device **device, const struct device_host *host,
			  struct balloon_options options, struct error *err)
{
	static const struct virtio_ops ops = {
		.stop = balloon_stop,
		.kick = balloon_kick,
		.write_config = balloon_write_config,
		.snapshot = balloon_snapshot,
		.destroy = balloon_destroy,
	};
	struct balloon *balloon = calloc(1, sizeof(*balloon));
	int ret;

	if (!balloon)
		return error_no_memory(err);
	balloon->device = (struct virtio_device){
		.ops = &ops,
		.name = "balloon",
		.id = VIRTIO_ID_BALLOON,
		.features = features_for(options),
		.nr_queues = options.hinting ? NR_ROLES : NR_ROLES - 1,
		.queue_size = 128,
		.config = &balloon->config,
		.config_size = sizeof(balloon->config),
	};
	*device = &balloon->device;
	ret = virtio_init(*device, host, err);
	if (ret < 0)
		return ret;
	/* Which of the two has the hints depends on the features that the driver takes. */
	(*device)->queues[STATS].is_synchronous = options.hinting;
	(*device)->queues[HINT].is_synchronous = options.hinting;
	if (!options.stats_period_ns)
		return 0;
	virtio_balloon_set_period(*device, options.stats_period_ns);
	return virtio_need_alarm(*device, err);
}

void virtio_balloon_set_target(struct virtio_device *device, uint64_t bytes)
{
	pthread_mutex_lock(&device->lock);
	to_balloon(device)->config.num_pages =
		(uint32_t)min_u64(bytes / BALLOON_FRAME_SIZE, UINT32_MAX);
	virtio_config_changed(device);
	pthread_mutex_unlock(&device->lock);
}

uint64_t virtio_balloon_size(struct virtio_device *device)
{
	uint32_t pages;

	pthread_mutex_lock(&device->lock);
	pages = to_balloon(device)->config.actual;
	pthread_mutex_unlock(&device->lock);
	return pages * BALLOON_FRAME_SIZE;
}

uint64_t virtio_balloon_target(struct virtio_device *device)
{
	uint32_t pages;

	pthread_mutex_lock(&device->lock);
	pages = to_balloon(device)->config.num_pages;
	pthread_mutex_unlock(&device->lock);
	return pages * BALLOON_FRAME_SIZE;
}

void virtio_balloon_set_period(struct virtio_device *device, uint64_t ns)
{
	pthread_mutex_lock(&device->lock);
	to_balloon(device)->period_ns = max_u64(ns, LEAST_PERIOD_NS);
	virtio_kick(device, STATS);
	pthread_mutex_unlock(&device->lock);
}

bool virtio_balloon_stat(struct virtio_device *device, unsigned int tag, uint64_t *value)
{
	const struct balloon *balloon = to_balloon(device);
	bool known;

	pthread_mutex_lock(&device->lock);
	known = balloon->known & BIT(tag);
	if (known)
		*value = balloon->stats[tag];
	pthread_mutex_unlock(&device->lock);
	return known;
}

int virtio_balloon_hint(struct virtio_device *device, enum balloon_hint hint, struct error *err)
{
	struct balloon *balloon = to_balloon(device);
	struct hinting *hinting = &balloon->hinting;

	if (!(device->features & BIT(VIRTIO_BALLOON_F_FREE_PAGE_HINT)))
		return error_set(err, -EINVAL,
				 "the balloon has no free page hinting\n"
				 "start the guest with --balloon-hinting");
	pthread_mutex_lock(&device->lock);
	if (hint == BALLOON_HINT_STOP) {
		give_command(balloon, VIRTIO_BALLOON_CMD_ID_DONE);
	} else {
		hinting->last_command =
			(uint32_t)max_u64(hinting->last_command + 1U, FIRST_HINT_COMMAND);
		hinting->ends_itself = hint == BALLOON_HINT_RUN;
		give_command(balloon, hinting->last_command);
	}
	pthread_mutex_unlock(&device->lock);
	return 0;
}

bool virtio_balloon_hint_state(struct virtio_device *device, bool of_host, uint64_t *id)
{
	const struct balloon *balloon = to_balloon(device);
	bool known;

	pthread_mutex_lock(&device->lock);
	known = of_host || balloon->hinting.has_answer;
	if (known)
		*id = of_host ? balloon->config.free_page_hint_cmd_id : balloon->hinting.answer;
	pthread_mutex_unlock(&device->lock);
	return known;
}
