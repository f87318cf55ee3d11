// SPDX-License-Identifier: Apache-2.0
/* Section 5.2 of the virtio 1.2 specification. */
#include "devices/virtio/blk.h"

#include <inttypes.h>
#include <poll.h>

#include "devices/disk/disk.h"

#define MAX_QUEUES 16
#define QUEUE_SIZE 256
/* In sectors. Zeroes may have to be written out, in a call that a reset must wait for. */
#define MAX_DISCARD (GiB / DISK_SECTOR_SIZE)
#define MAX_ZEROES  (16 * MiB / DISK_SECTOR_SIZE)

#define PATIENCE_SECONDS 10

#define STOP_POLL_MS 10

/* In the place of a status: the disk has the request. */
#define IN_FLIGHT (-1)

struct request {
	struct disk_request io;
	struct virtq *queue;
	uint8_t *status;
	size_t in_size;	   /* without the status */
	uint64_t begin_ns; /* if the host is timed */
	struct virtq_chain chain;
};

struct blk {
	struct virtio_device device;
	struct virtio_blk_config config;
	char serial[VIRTIO_BLK_ID_BYTES];
	struct disk *disk;
	struct loop_source progress;
	struct loop_source retry; /* a timer, for calls that the host has refused */

	/* A request is served by one file, so none is taken until the old file's have ended. */
	pthread_mutex_t replacing;
	bool exchanging;
	pthread_cond_t went_idle;
	unsigned int nr_stopping; /* threads that wait in blk_stop() */

	/* The queues share the requests. When those run out, the queues take turns to go first. */
	bool starved;
	bool unlimited; /* while it is drained */
	uint16_t first_queue;
	unsigned int nr_free;
	struct request *free[DISK_DEPTH];
	struct request requests[DISK_DEPTH];
};

static struct blk *to_blk(struct virtio_device *device)
{
	return container_of(device, struct blk, device);
}

static bool is_read_only(const struct blk *blk)
{
	return disk_image(blk->disk)->read_only;
}

static void count(struct virtio_traffic *traffic, const struct disk_request *io)
{
	if (io->data)
		traffic_count(io->action == DISK_READ ? &traffic->rx : &traffic->tx, io->size);
	else if (io->action == DISK_FLUSH)
		traffic_add(&traffic->flushes, 1);
}

static int begin(struct blk *blk, struct request *request, enum disk_action action, uint64_t sector,
		 uint64_t size)
{
	uint64_t capacity = blk->config.capacity;
	struct disk_request *io = &request->io;

	if (size % DISK_SECTOR_SIZE || sector > capacity ||
	    size / DISK_SECTOR_SIZE > capacity - sector ||
	    (action != DISK_READ && is_read_only(blk)))
		return VIRTIO_BLK_S_IOERR;
	if (!capacity || (!size && action != DISK_FLUSH))
		return VIRTIO_BLK_S_OK;

	*io = (struct disk_request){ action, sector * DISK_SECTOR_SIZE, size };
	if (action == DISK_READ)
		io->data = &request->chain.in;
	else if (action == DISK_WRITE)
		io->data = &request->chain.out;
	/* A driver that cannot flush counts on every write being stable (5.2.6.2). */
	io->then_flush = action != DISK_READ && (blk->device.features & BIT(VIRTIO_BLK_F_FLUSH)) &&
			 !virtio_has_feature(&blk->device, VIRTIO_BLK_F_FLUSH);
	count(&blk->device.traffic, io);
	request->begin_ns = blk->device.host->is_timed ? clock_now_ns() : 0;
	disk_add(blk->disk, io);
	return IN_FLIGHT;
}

static int begin_clearing(struct blk *blk, struct request *request, bool discard)
{
	struct virtio_blk_discard_write_zeroes range;
	struct iov *out = &request->chain.out;
	enum disk_action action = DISK_DISCARD;

	if (!iov_take(out, &range, sizeof(range)))
		return VIRTIO_BLK_S_IOERR;
	if (out->size || range.flags > (discard ? 0 : VIRTIO_BLK_WRITE_ZEROES_FLAG_UNMAP))
		return VIRTIO_BLK_S_UNSUPP;
	if (range.num_sectors > (discard ? MAX_DISCARD : MAX_ZEROES))
		return VIRTIO_BLK_S_IOERR;
	if (!discard)
		action = range.flags ? DISK_ZERO_OR_UNMAP : DISK_ZERO;
	return begin(blk, request, action, range.sector,
		     (uint64_t)range.num_sectors * DISK_SECTOR_SIZE);
}

/* Returns a status, or IN_FLIGHT. */
static int begin_request(struct blk *blk, struct request *request)
{
	struct iov *in = &request->chain.in, *out = &request->chain.out;
	struct virtio_blk_outhdr header;

	if (!iov_take(out, &header, sizeof(header)))
		return VIRTIO_BLK_S_IOERR;
	switch (header.type) {
	case VIRTIO_BLK_T_IN:
		return out->size ? VIRTIO_BLK_S_IOERR :
				   begin(blk, request, DISK_READ, header.sector, in->size);
	case VIRTIO_BLK_T_OUT:
		return in->size ? VIRTIO_BLK_S_IOERR :
				  begin(blk, request, DISK_WRITE, header.sector, out->size);
	case VIRTIO_BLK_T_FLUSH:
		return is_read_only(blk) ? VIRTIO_BLK_S_OK : begin(blk, request, DISK_FLUSH, 0, 0);
	case VIRTIO_BLK_T_GET_ID:
		iov_put(in, blk->serial, min_u64(in->size, sizeof(blk->serial)));
		return VIRTIO_BLK_S_OK;
	case VIRTIO_BLK_T_DISCARD:
	case VIRTIO_BLK_T_WRITE_ZEROES:
		return begin_clearing(blk, request, header.type == VIRTIO_BLK_T_DISCARD);
	default:
		return VIRTIO_BLK_S_UNSUPP;
	}
}

static void answer(struct blk *blk, struct request *request, int status)
{
	size_t unfilled = request->chain.in.size;

	*request->status = (uint8_t)status;
	traffic_add(&blk->device.traffic.errors, status != VIRTIO_BLK_S_OK);
	/* The length counts from the front, so it reaches the status only if there is no gap. */
	virtq_push(request->queue, request->chain.head,
		   (uint32_t)(request->in_size - unfilled + !unfilled));
	blk->free[blk->nr_free++] = request;
}

static void on_done(void *opaque, struct disk_request *io)
{
	struct request *request = container_of(io, struct request, io);
	struct blk *blk = opaque;
	struct virtio_traffic *traffic = &blk->device.traffic;

	if (request->begin_ns && io->data)
		latency_add(io->action == DISK_READ ? &traffic->rx.latency : &traffic->tx.latency,
			    clock_now_ns() - request->begin_ns);
	answer(blk, request, io->result < 0 ? VIRTIO_BLK_S_IOERR : VIRTIO_BLK_S_OK);
}

/* The status is the last writable byte, however the driver has divided its buffers. */
static bool split_status(struct request *request)
{
	struct iov *in = &request->chain.in;
	const struct iovec *last;

	if (!in->size)
		return false;
	last = &in->pieces[in->count - 1];
	request->status = (uint8_t *)last->iov_base + last->iov_len - 1;
	request->in_size = in->size - 1;
	iov_truncate(in, request->in_size);
	return true;
}

static uint64_t data_size(const struct request *request)
{
	size_t out = request->chain.out.size;

	return request->in_size + out - min_u64(out, sizeof(struct virtio_blk_outhdr));
}

static void take_requests(struct blk *blk, struct virtq *queue)
{
	while (blk->nr_free && !blk->exchanging && !blk->nr_stopping) {
		struct request *request = blk->free[blk->nr_free - 1];
		int status;

		if (!virtq_pop(queue, &request->chain))
			return;
		if (!split_status(request)) {
			virtio_fail(&blk->device, "a request has no room for its status");
			return;
		}
		if (!blk->unlimited &&
		    !virtq_admit(queue, &blk->device.traffic.rx, data_size(request))) {
			virtq_unpop(queue, 1);
			return;
		}
		blk->nr_free--;
		request->queue = queue;
		status = begin_request(blk, request);
		if (status == IN_FLIGHT)
			continue;
		traffic_note(&blk->device.traffic, EVENT_MALFORMED, status != VIRTIO_BLK_S_OK);
		answer(blk, request, status);
	}
	traffic_note(&blk->device.traffic, EVENT_STARVATIONS, !blk->nr_free && !blk->starved);
	blk->starved = true;
}

static void submit(struct blk *blk)
{
	uint64_t pause = disk_submit(blk->disk);

	if (pause)
		timer_set(&blk->retry, pause);
}

static void blk_kick(struct virtio_device *device, struct virtq *queue)
{
	struct blk *blk = to_blk(device);
	uint16_t before = queue->state.next_avail;

	take_requests(blk, queue);
	traffic_note(&device->traffic, EVENT_EMPTY_KICKS, queue->state.next_avail == before);
	submit(blk);
	virtq_notify(queue);
}

static void make_progress(struct blk *blk)
{
	struct virtio_device *device = &blk->device;

	disk_collect(blk->disk, on_done, blk);
	if (blk->starved && blk->nr_free) {
		blk->starved = false;
		blk->first_queue = (uint16_t)((blk->first_queue + 1) % device->nr_queues);
		for (int i = 0; i < device->nr_queues; i++)
			take_requests(blk,
				      &device->queues[(blk->first_queue + i) % device->nr_queues]);
	}
	for (uint16_t i = 0; i < device->nr_queues; i++)
		virtq_notify(&device->queues[i]);
	submit(blk);
	pthread_cond_signal(&blk->went_idle);
}

static void on_progress(void *opaque)
{
	struct blk *blk = opaque;

	pthread_mutex_lock(&blk->device.lock);
	if (blk->nr_stopping)
		disk_abandon(blk->disk);
	else
		make_progress(blk);
	pthread_mutex_unlock(&blk->device.lock);
}

static void on_retry(void *opaque)
{
	struct blk *blk = opaque;

	timer_set(&blk->retry, 0);
	on_progress(blk);
}

static int blk_start_threads(struct virtio_device *device, struct error *err)
{
	return disk_start_threads(container_of(device, struct blk, device)->disk, err);
}

static int blk_start(struct virtio_device *device, struct error *err)
{
	struct blk *blk = to_blk(device);

	for (blk->nr_free = 0; blk->nr_free < DISK_DEPTH; blk->nr_free++)
		blk->free[blk->nr_free] = &blk->requests[blk->nr_free];
	return 0;
}

/*
 * A guest can make this last, as by resetting during a flush. So it waits without the lock, which
 * the loop would queue for. The loop, or another vCPU that resets, may take the event first.
 */
static void blk_stop(struct virtio_device *device)
{
	struct blk *blk = to_blk(device);
	struct pollfd progress = { blk->progress.fd, POLLIN, 0 };

	blk->nr_stopping++;
	while (!disk_abandon(blk->disk)) {
		pthread_mutex_unlock(&device->lock);
		poll(&progress, 1, STOP_POLL_MS);
		pthread_mutex_lock(&device->lock);
	}
	blk->nr_stopping--;
	blk->starved = false;
	pthread_cond_signal(&blk->went_idle);
}

static void wait_for_requests(struct blk *blk)
{
	struct pollfd progress = { blk->progress.fd, POLLIN, 0 };

	while (blk->nr_free < DISK_DEPTH) {
		poll(&progress, 1, disk_submit(blk->disk) ? STOP_POLL_MS : -1);
		disk_collect(blk->disk, on_done, blk);
	}
}

/* Those in the queues too, so that the image stays as it is for as long as the guest is paused. */
static void blk_drain(struct virtio_device *device)
{
	struct blk *blk = to_blk(device);

	wait_for_requests(blk);
	blk->unlimited = true;
	for (uint16_t i = 0; i < device->nr_queues; i++) {
		take_requests(blk, &device->queues[i]);
		wait_for_requests(blk);
	}
	blk->unlimited = false;
	pthread_cond_signal(&blk->went_idle);
	for (uint16_t i = 0; i < device->nr_queues; i++)
		virtq_notify(&device->queues[i]);
	if (blk->starved)
		event_signal(blk->progress.fd);
}

static void blk_snapshot(struct virtio_device *device, struct state_io *io)
{
	struct blk *blk = to_blk(device);
	uint64_t capacity = blk->config.capacity;
	uint32_t block_size = blk->config.blk_size;

	state_begin(io, "DISK");
	state_u64(io, &capacity);
	state_u32(io, &block_size);
	state_bytes(io, blk->serial, sizeof(blk->serial));
	if (capacity != blk->config.capacity)
		state_fail(io, -EINVAL,
			   "%s has %" PRIu64 " bytes now, and the guest's disk had %" PRIu64
			   "\ngive --disk a copy of the one that it had",
			   disk_path(blk->disk), (uint64_t)blk->config.capacity * DISK_SECTOR_SIZE,
			   capacity * DISK_SECTOR_SIZE);
	/* The page cache takes any size, so a file can stand in for a device with larger blocks. */
	if (state_is_loaded(io))
		blk->config.blk_size = block_size;
	state_end(io);
}

static void blk_destroy(struct virtio_device *device)
{
	struct blk *blk = to_blk(device);

	loop_close(device->host->loop, &blk->retry);
	loop_watch(device->host->loop, &blk->progress, 0);
	disk_close(blk->disk);
	free(blk);
}

static uint64_t capacity_of(const struct disk_image *image)
{
	return align_up(image->size, DISK_SECTOR_SIZE) / DISK_SECTOR_SIZE;
}

static void describe(struct blk *blk, uint16_t nr_queues, bool unsafe)
{
	static const struct virtio_ops ops = {
		.start_threads = blk_start_threads,
		.start = blk_start,
		.stop = blk_stop,
		.kick = blk_kick,
		.drain = blk_drain,
		.snapshot = blk_snapshot,
		.destroy = blk_destroy,
	};
	const struct disk_image *image = disk_image(blk->disk);
	uint64_t writing = BIT(VIRTIO_BLK_F_DISCARD) | BIT(VIRTIO_BLK_F_WRITE_ZEROES);

	blk->config = (struct virtio_blk_config){
		.capacity = capacity_of(image),
		.seg_max = QUEUE_SIZE - 2, /* less the header and the status */
		.blk_size = image->block_size,
		.num_queues = nr_queues,
		.max_discard_sectors = MAX_DISCARD,
		.max_discard_seg = 1,
		.discard_sector_alignment = image->discard_size / DISK_SECTOR_SIZE,
		.max_write_zeroes_sectors = MAX_ZEROES,
		.max_write_zeroes_seg = 1,
		.write_zeroes_may_unmap = 1,
	};
	blk->device = (struct virtio_device){
		.ops = &ops,
		.name = "disk",
		.id = VIRTIO_ID_BLOCK,
		.features = BIT(VIRTIO_BLK_F_SEG_MAX) | BIT(VIRTIO_BLK_F_BLK_SIZE) |
			    BIT(VIRTIO_BLK_F_MQ) | (unsafe ? 0 : BIT(VIRTIO_BLK_F_FLUSH)) |
			    (image->read_only ? BIT(VIRTIO_BLK_F_RO) : writing),
		.nr_queues = nr_queues,
		.queue_size = QUEUE_SIZE,
		.config = &blk->config,
		.config_size = sizeof(blk->config),
	};
}

struct disk *virtio_blk_disk(struct virtio_device *device)
{
	return to_blk(device)->disk;
}

int virtio_blk_create(struct virtio_device **device, const struct device_host *host,
		      const struct blk_config *config, struct error *err)
{
	struct blk *blk = calloc(1, sizeof(*blk));
	int ret = blk ? disk_open(&blk->disk, &config->disk, host->log, err) : error_no_memory(err);

	if (ret < 0) {
		free(blk);
		return ret;
	}
	memcpy(blk->serial, config->serial, strnlen(config->serial, sizeof(blk->serial)));
	blk->progress = (struct loop_source){ disk_event(blk->disk), on_progress, blk };
	blk->retry = (struct loop_source){ -1, on_retry, blk };
	describe(blk, (uint16_t)min_u64(config->nr_cpus, MAX_QUEUES), config->unsafe);
	pthread_mutex_init(&blk->replacing, NULL);
	pthread_cond_init(&blk->went_idle, NULL);
	*device = &blk->device;
	ret = virtio_init(*device, host, err) ?: loop_add(host->loop, &blk->progress, err);
	if (ret == 0)
		ret = loop_add_timer(host->loop, &blk->retry, err);
	return ret ?: virtio_set_limits(*device, &blk->device.traffic.rx, &config->limits, err);
}

static int wait_until_idle(struct blk *blk, struct error *err)
{
	struct timespec deadline;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	while (blk->device.started && blk->nr_free < DISK_DEPTH) {
		if (pthread_cond_clockwait(&blk->went_idle, &blk->device.lock, CLOCK_MONOTONIC,
					   &deadline) != 0)
			return error_set(
				err, -ETIMEDOUT,
				"its present file has not finished the guest's requests in %d s\n"
				"check the storage that it is on, and try again",
				PATIENCE_SECONDS);
	}
	return 0;
}

/*
 * The guest's later flushes reach only the new file, so the old one is flushed now. That can take
 * long, and goes without the lock. A failure is reported once: a broken file must be replaceable.
 */
static int flush_old_file(struct blk *blk, const struct disk_medium *next, struct error *err)
{
	int ret;

	if (disk_image(blk->disk)->fd == next->image.fd || disk_has_lost_data(blk->disk))
		return 0;
	pthread_mutex_unlock(&blk->device.lock);
	ret = disk_begin_sync(blk->disk);
	pthread_mutex_lock(&blk->device.lock);
	ret = disk_end_sync(blk->disk, ret, err);
	if (ret < 0)
		return error_hint(err, ret,
				  "it may have lost data; ask again to replace it all the same");
	return 0;
}

static int exchange(struct blk *blk, struct disk_medium *medium, struct error *err)
{
	int ret;

	pthread_mutex_lock(&blk->device.lock);
	blk->exchanging = true;
	ret = wait_until_idle(blk, err);
	if (ret == 0)
		ret = flush_old_file(blk, medium, err);
	if (ret == 0)
		ret = disk_exchange(blk->disk, medium, err);
	if (ret == 0) {
		blk->config.capacity = capacity_of(disk_image(blk->disk));
		virtio_config_changed(&blk->device);
	}
	blk->exchanging = false;
	virtio_kick_all(&blk->device);
	pthread_mutex_unlock(&blk->device.lock);
	return ret;
}

int virtio_blk_replace(struct virtio_device *device, const char *path, struct error *err)
{
	struct blk *blk = to_blk(device);
	struct disk_medium medium;
	int ret;

	pthread_mutex_lock(&blk->replacing);
	ret = disk_medium_open(blk->disk, &medium, path, err) ?: exchange(blk, &medium, err);
	disk_medium_close(blk->disk, &medium);
	pthread_mutex_unlock(&blk->replacing);
	return ret;
}
