// SPDX-License-Identifier: Apache-2.0
#include "devices/virtio/balloon.h"

#include <linux/virtio_balloon.h>

#define BALLOON_PAGE BIT(VIRTIO_BALLOON_PFN_SHIFT)
/* Linux sends this many at a time. The rest of a longer list is merely not discarded. */
#define MAX_FRAMES 256
/* Likewise for the ranges of a report. */
#define MAX_RANGES 32
/* Likewise for statistics. */
#define MAX_STATS 64

#define LEAST_PERIOD_NS (10 * NS_PER_MS)

/* A driver that does without statistics has its reports on their queue. */
enum {
	INFLATE,
	DEFLATE,
	STATS,
	REPORT,
	NR_QUEUES
};

struct balloon {
	struct virtio_device device;
	struct virtio_balloon_config config;

	uint64_t period_ns;
	uint64_t heard_ns; /* when the statistics that wait in their queue were read, or 0 */
	uint32_t known;	   /* a bit for each of @stats */
	uint64_t stats[BALLOON_NR_STATS];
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
	struct virtq_chain chain;

	if (!virtq_pop(queue, &chain))
		return;
	if (queue->index == STATS && virtio_has_feature(device, VIRTIO_BALLOON_F_STATS_VQ)) {
		serve_stats(to_balloon(device), queue, &chain);
		return;
	}
	if (queue->index == INFLATE)
		inflate(device->host, &chain.out);
	else if (queue->index != DEFLATE)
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
	to_balloon(device)->heard_ns = 0;
}

static void balloon_snapshot(struct virtio_device *device, struct state_io *io)
{
	struct balloon *balloon = to_balloon(device);

	state_begin(io, "BALN");
	state_u32(io, &balloon->config.num_pages);
	state_u32(io, &balloon->config.actual);
	/* The statistics are in their queue still, and are read again. */
	if (state_is_loaded(io))
		balloon->heard_ns = 0;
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

int virtio_balloon_configure(struct virtio_device *device, struct balloon_options options,
			     struct error *err)
{
	if (!options.deflate_on_oom)
		device->features &= ~BIT(VIRTIO_BALLOON_F_DEFLATE_ON_OOM);
	if (!options.reporting)
		device->features &= ~BIT(VIRTIO_BALLOON_F_REPORTING);
	if (!options.stats_period_ns)
		return 0;
	device->features |= BIT(VIRTIO_BALLOON_F_STATS_VQ);
	virtio_balloon_set_period(device, options.stats_period_ns);
	return virtio_need_alarm(device, err);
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

uint64_t virtio_balloon_target(struct virtio_device *device)
{
	uint32_t pages;

	pthread_mutex_lock(&device->lock);
	pages = to_balloon(device)->config.num_pages;
	pthread_mutex_unlock(&device->lock);
	return pages * BALLOON_PAGE;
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

static int balloon_create(struct virtio_device **device, const void *values,
			  struct device_setup *setup, struct error *err)
{
	const struct balloon_spec *spec = values;
	int ret = virtio_balloon_create(device, setup->host, err);

	if (ret < 0)
		return ret;
	virtio_balloon_set_target(*device, spec->size);
	return virtio_balloon_configure(*device, spec->options, err);
}

#define AT(member) offsetof(struct balloon_spec, member)

static int balloon_update(struct virtio_device *device, const struct key *key, const void *values,
			  struct error *err)
{
	const struct balloon_spec *spec = values;
	uint64_t period = spec->options.stats_period_ns;

	if (key->offset == AT(size)) {
		virtio_balloon_set_target(device, spec->size);
		return 0;
	}
	if (!period != !(device->features & BIT(VIRTIO_BALLOON_F_STATS_VQ)))
		return error_set(
			err, -EINVAL,
			"the balloon's statistics cannot be turned on or off while the guest runs\n"
			"choose that with --balloon-stats at its start");
	if (period)
		virtio_balloon_set_period(device, period);
	return 0;
}

/* The guest's own figures, such as "memory.free_memory". */
static int read_guest_memory(struct virtio_device *device, const char *name, uint64_t *value)
{
	/* By VIRTIO_BALLOON_S_* */
	static const char *const names[BALLOON_NR_STATS] = {
		"swap_in",	    "swap_out",	   "major_faults",
		"minor_faults",	    "free_memory", "total_memory",
		"available_memory", "disk_caches", "hugetlb_allocations",
		"hugetlb_failures", "oom_kill",	   "alloc_stall",
		"async_scan",	    "direct_scan", "async_reclaim",
		"direct_reclaim",
	};

	if (strncmp(name, "memory.", strlen("memory.")) != 0)
		return -ENOENT;
	for (unsigned int tag = 0; tag < ARRAY_SIZE(names); tag++) {
		if (strcmp(names[tag], name + strlen("memory.")) == 0)
			return device && virtio_balloon_stat(device, tag, value) ? 0 : -ENODATA;
	}
	return -ENOENT;
}

/* clang-format off */
static const struct key keys[] = {
	/* A snapshot has the size in the device's state. */
	{ "size", "SIZE", &mebibytes_type, AT(size), KEY_LIVE | KEY_IMPLIES, .fallback = "0",
	  .max = 64 * TiB, .option = "balloon-size", .topic = "devices",
	  .help = "Ask the guest to do without this much. A bare number is MiB. Implies --balloon." },
	{ "stats", "DURATION", &duration_type, AT(options.stats_period_ns),
	  KEY_SAVED | KEY_LIVE | KEY_IMPLIES, .option = "balloon-stats", .topic = "devices",
	  .help = "Ask the guest this often how it uses its memory; 0 is never. Implies --balloon." },
	{ "deflate", "[=false]", &switch_type, AT(options.deflate_on_oom), KEY_SAVED,
	  .fallback = "true", .option = "balloon-deflate", .topic = "devices",
	  .help = "Let the guest take memory back from the balloon when it runs out." },
	{ "reporting", "[=false]", &switch_type, AT(options.reporting), KEY_SAVED,
	  .fallback = "true", .option = "balloon-reporting", .topic = "devices",
	  .help = "Let the guest report its free memory, which the host then takes back." },
	{ NULL },
};
/* clang-format on */

static const struct device_counter counters[] = {
	{ "balloon.bytes", virtio_balloon_size },
	{ "balloon.target_bytes", virtio_balloon_target },
	{ NULL },
};

static const struct syscall_rule calls[] = { SYSCALL(madvise), SYSCALLS_END };

const struct device_kind balloon_kind = {
	.name = "balloon",
	.id = VIRTIO_ID_BALLOON,
	.topic = "devices",
	.help = "Let the guest give its free memory back to the host.",
	.keys = keys,
	.size = sizeof(struct balloon_spec),
	.is_saved = true,
	.create = balloon_create,
	.update = balloon_update,
	.counters = counters,
	.read_unlisted = read_guest_memory,
	.driver = { "virtio_balloon", "VIRTIO_BALLOON", "--balloon",
		    VIRTIO_DRIVERS "virtio_balloon" },
	.calls = calls,
};
