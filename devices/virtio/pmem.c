// SPDX-License-Identifier: Apache-2.0
/*
 * Section 5.19 of the virtio 1.2 specification.
 *
 * The guest reads and writes the file's pages by itself, and asks only for flushes. Those go
 * through a struct disk, which makes them in the background and remembers one that has failed. All
 * requests that wait when a flush begins share it.
 */
#include "devices/virtio/pmem.h"

#include <linux/virtio_pmem.h>
#include <poll.h>
#include <sys/mman.h>

#include "base/units.h"
#include "devices/disk/disk.h"
#include "devices/disk/identity.h"

#define QUEUE_SIZE 256
/* Linux takes nothing finer. */
#define ALIGNMENT (2 * MiB)
#define POLL_MS	  10

enum answer {
	ANSWER_DONE,
	ANSWER_FAILED,
};

struct waiter {
	uint16_t head;
	struct iovec pieces[sizeof(struct virtio_pmem_resp)]; /* for its answer */
	size_t nr_pieces;
};

struct pmem {
	struct virtio_device device;
	struct virtio_pmem_config config;
	struct disk *disk;
	struct loop_source progress;
	void *mapping;
	struct device_window window;
	bool is_shown, allows_changes;

	bool is_flushing;
	struct disk_request flush;
	struct waiter waiters[QUEUE_SIZE];
	size_t nr_waiters;

	/* What the file held at the last snapshot, and when that was */
	struct disk_stamp stamp;
	uint64_t digest;
};

static struct pmem *to_pmem(struct virtio_device *device)
{
	return container_of(device, struct pmem, device);
}

static void answer(struct pmem *pmem, struct waiter *waiter, enum answer result)
{
	const struct virtio_pmem_resp response = { result };
	struct iov room = { waiter->pieces, waiter->nr_pieces, sizeof(response) };

	iov_put(&room, &response, sizeof(response));
	traffic_add(&pmem->device.traffic.errors, result != ANSWER_DONE);
	virtq_push(pmem->device.queues, waiter->head, sizeof(response));
}

static void take_request(struct pmem *pmem, struct virtq_chain *chain)
{
	struct waiter *waiter = &pmem->waiters[pmem->nr_waiters];
	struct virtio_pmem_req request;

	iov_truncate(&chain->in, sizeof(struct virtio_pmem_resp));
	if (chain->in.size < sizeof(struct virtio_pmem_resp)) {
		virtio_fail(&pmem->device, "a request has no room for its answer");
		return;
	}
	*waiter = (struct waiter){ chain->head, .nr_pieces = chain->in.count };
	memcpy(waiter->pieces, chain->in.pieces, chain->in.count * sizeof(*waiter->pieces));
	if (!iov_take(&chain->out, &request, sizeof(request)) ||
	    request.type != VIRTIO_PMEM_REQ_TYPE_FLUSH)
		answer(pmem, waiter, ANSWER_FAILED);
	else if (pmem->window.read_only)
		answer(pmem, waiter, ANSWER_DONE);
	else
		pmem->nr_waiters++;
}

static void submit(struct pmem *pmem)
{
	uint64_t pause = disk_submit(pmem->disk);

	if (pause)
		virtio_set_alarm(&pmem->device, pause);
}

static void begin_flush(struct pmem *pmem, struct virtq *queue)
{
	struct virtq_chain chain;

	if (!virtq_pop(queue, &chain))
		return;
	if (!virtq_admit(queue, &pmem->device.traffic.rx, disk_image(pmem->disk)->size)) {
		virtq_unpop(queue, 1);
		return;
	}
	do
		take_request(pmem, &chain);
	while (pmem->nr_waiters < QUEUE_SIZE && virtq_pop(queue, &chain));
	virtq_notify(queue);
	if (!pmem->nr_waiters)
		return;
	pmem->is_flushing = true;
	pmem->flush = (struct disk_request){ DISK_FLUSH };
	traffic_add(&pmem->device.traffic.flushes, 1);
	disk_add(pmem->disk, &pmem->flush);
}

static void pmem_kick(struct virtio_device *device, struct virtq *queue)
{
	struct pmem *pmem = to_pmem(device);

	if (!pmem->is_flushing)
		begin_flush(pmem, queue);
	submit(pmem);
}

static void on_flushed(void *opaque, struct disk_request *flush)
{
	struct pmem *pmem = opaque;

	for (size_t i = 0; i < pmem->nr_waiters; i++)
		answer(pmem, &pmem->waiters[i], flush->result < 0 ? ANSWER_FAILED : ANSWER_DONE);
	pmem->nr_waiters = 0;
	pmem->is_flushing = false;
	virtq_notify(pmem->device.queues);
	virtio_kick_all(&pmem->device);
}

static void on_progress(void *opaque)
{
	struct pmem *pmem = opaque;

	pthread_mutex_lock(&pmem->device.lock);
	disk_collect(pmem->disk, on_flushed, pmem);
	submit(pmem);
	pthread_mutex_unlock(&pmem->device.lock);
}

/* A flush touches no guest memory, so a reset need not wait for it. */
static void pmem_stop(struct virtio_device *device)
{
	to_pmem(device)->nr_waiters = 0;
}

static void pmem_drain(struct virtio_device *device)
{
	struct pmem *pmem = to_pmem(device);
	struct pollfd progress = { pmem->progress.fd, POLLIN };

	while (pmem->is_flushing) {
		poll(&progress, 1, disk_submit(pmem->disk) ? POLL_MS : -1);
		disk_collect(pmem->disk, on_flushed, pmem);
	}
}

/* The guest has gone, or this device has. */
static void pmem_stop_threads(struct virtio_device *device)
{
	pthread_mutex_lock(&device->lock);
	pmem_drain(device);
	pthread_mutex_unlock(&device->lock);
}

static int pmem_start_threads(struct virtio_device *device, struct error *err)
{
	return disk_start_threads(to_pmem(device)->disk, err);
}

static int show(struct pmem *pmem, uint64_t address, struct error *err)
{
	const struct device_host *host = pmem->device.host;
	int ret;

	pmem->window.range.start = address;
	ret = host->add_window(host->opaque, &pmem->window, err);
	if (ret < 0)
		return error_wrap(err, ret, "cannot map %s", disk_path(pmem->disk));
	pmem->is_shown = true;
	pmem->config =
		(struct virtio_pmem_config){ pmem->window.range.start, pmem->window.range.size };
	return 0;
}

static int pmem_connect(struct virtio_device *device, struct error *err)
{
	return device->host->is_restored ? 0 : show(to_pmem(device), 0, err);
}

/* A write through a mapping may leave the file's times alone, so they vouch only for a reader's. */
static int measure(struct pmem *pmem, struct error *err)
{
	const struct disk_image *image = disk_image(pmem->disk);
	const struct file_part contents = disk_image_contents(image);
	const struct disk_stamp now = disk_stamp_of_fd(image->fd);
	int ret;

	if (image->read_only && disk_stamp_proves_unchanged(&pmem->stamp, &now))
		return 0;
	pmem->stamp = disk_stamp_to_keep(image->fd);
	ret = sparse_digest(&contents, &pmem->digest);
	if (ret == 0)
		return 0;
	pmem->stamp = (struct disk_stamp){ 0 };
	return error_code(err, ret, "cannot read %s", disk_path(pmem->disk));
}

/* The guest remembers what the file held. pmem->digest and pmem->stamp are the snapshot's. */
static int check_contents(struct pmem *pmem, uint64_t size, struct error *err)
{
	const char *path = disk_path(pmem->disk);
	const uint64_t digest = pmem->digest;
	int ret;

	if (size != pmem->window.range.size)
		return error_set(err, -EINVAL,
				 "%s has %s now, and the guest's persistent memory had %s\n"
				 "give --pmem a copy of the file that it had",
				 path, size_text(pmem->window.range.size).text,
				 size_text(size).text);
	ret = measure(pmem, err);
	if (ret < 0 || pmem->digest == digest)
		return ret;
	if (!pmem->allows_changes)
		return error_set(
			err, -ESTALE,
			"its persistent memory %s has changed, which can ruin the guest's file system\n"
			"give --pmem a copy from that time, or insist with --allow-changed-disks",
			path);
	log_warning(pmem->device.host->log,
		    "%s has changed since the snapshot, and the guest does not know", path);
	return 0;
}

static void pmem_snapshot(struct virtio_device *device, struct state_io *io)
{
	struct pmem *pmem = to_pmem(device);
	uint64_t address = pmem->config.start, size = pmem->config.size;

	if (state_is_saving(io))
		state_keep(io, disk_sync(pmem->disk, io->err) ?: measure(pmem, io->err));
	state_begin(io, "PMEM");
	state_u64(io, &address);
	state_u64(io, &size);
	state_u64(io, &pmem->digest);
	state_u64(io, &pmem->stamp.device);
	state_u64(io, &pmem->stamp.inode);
	state_u64(io, &pmem->stamp.modified_ns);
	state_u64(io, &pmem->stamp.status_changed_ns);
	if (state_check(io, address) && state_is_loaded(io) && !pmem->is_shown)
		state_keep(io, check_contents(pmem, size, io->err) ?: show(pmem, address, io->err));
	state_end(io);
}

static void pmem_destroy(struct virtio_device *device)
{
	const struct device_host *host = device->host;
	struct pmem *pmem = to_pmem(device);

	loop_watch(host->loop, &pmem->progress, 0);
	if (pmem->is_shown)
		host->remove_window(host->opaque, &pmem->window);
	if (pmem->mapping)
		munmap(pmem->mapping, pmem->window.range.size + ALIGNMENT);
	disk_close(pmem->disk);
	free(pmem);
}

/* The guest sees whole blocks, and what it wrote beyond the end of the file would be lost. */
static int round_file_up(struct disk *disk, struct error *err)
{
	const struct disk_image *image = disk_image(disk);
	struct disk_medium grown;
	int ret;

	if (image->read_only || image->size % ALIGNMENT == 0)
		return 0;
	ret = image->is_device ? -EINVAL :
				 sparse_set_size(image->fd, align_up(image->size, ALIGNMENT));
	if (ret < 0) {
		error_format_code(err, ret, "cannot lengthen %s to a multiple of 2M",
				  disk_path(disk));
		return error_hint(err, ret, "give it such a size, or add ,ro");
	}
	ret = disk_medium_open(disk, &grown, disk_path(disk), err) ?:
								     disk_exchange(disk, &grown, err);
	disk_medium_close(disk, &grown);
	return ret;
}

/* Zeros follow the end of a read-only file. Addresses that agree with the guest's allow huge pages.
 */
static int map_file(struct pmem *pmem, struct error *err)
{
	const struct disk_image *image = disk_image(pmem->disk);
	const uint64_t size = align_up(image->size, ALIGNMENT);
	uint8_t *mapping = mmap(NULL, size + ALIGNMENT, PROT_READ,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	uint8_t *host;

	if (mapping == MAP_FAILED)
		return error_errno(err, "cannot map %s", disk_path(pmem->disk));
	host = mapping + (-(uintptr_t)mapping & (ALIGNMENT - 1));
	pmem->mapping = mapping;
	pmem->window = (struct device_window){ { 0, size }, host, image->read_only };
	if (mmap(host, image->size, PROT_READ | (image->read_only ? 0 : PROT_WRITE),
		 MAP_SHARED | MAP_FIXED, image->fd, 0) == MAP_FAILED)
		return error_errno(err, "cannot map %s", disk_path(pmem->disk));
	madvise(host, size, MADV_DONTFORK);
	madvise(host, size, MADV_DONTDUMP);
	return 0;
}

static int set_up(struct pmem *pmem, const struct pmem_spec *spec, struct error *err)
{
	struct virtio_device *device = &pmem->device;
	int ret;

	if (!disk_image(pmem->disk)->size)
		return error_set(err, -EINVAL,
				 "%s is empty\ngive it a size, as with truncate -s 1G", spec->path);
	ret = round_file_up(pmem->disk, err);
	ret = ret ?: map_file(pmem, err);
	ret = ret ?: virtio_need_alarm(device, err);
	ret = ret ?: loop_add(device->host->loop, &pmem->progress, err);
	return ret ?: virtio_set_limits(device, &device->traffic.rx, &spec->limits, err);
}

int virtio_pmem_create(struct virtio_device **device, const struct pmem_spec *spec,
		       const struct device_setup *setup, struct error *err)
{
	static const struct virtio_ops ops = {
		.connect = pmem_connect,
		.start_threads = pmem_start_threads,
		.stop_threads = pmem_stop_threads,
		.stop = pmem_stop,
		.kick = pmem_kick,
		.drain = pmem_drain,
		.snapshot = pmem_snapshot,
		.destroy = pmem_destroy,
	};
	const struct disk_config file = {
		.path = spec->path,
		.read_only = spec->read_only,
		.raw = true,
		.engine = setup->late_slot ? DISK_ENGINE_THREADS : DISK_ENGINE_ANY,
		.role = "--pmem",
	};
	struct pmem *pmem = calloc(1, sizeof(*pmem));
	int ret =
		pmem ? disk_open(&pmem->disk, &file, setup->host->log, err) : error_no_memory(err);

	if (ret < 0) {
		free(pmem);
		return ret;
	}
	pmem->allows_changes = setup->allows_changed_disks;
	pmem->progress = (struct loop_source){ disk_event(pmem->disk), on_progress, pmem };
	pmem->device = (struct virtio_device){
		.ops = &ops,
		.name = "persistent memory",
		.id = VIRTIO_ID_PMEM,
		.nr_queues = 1,
		.queue_size = QUEUE_SIZE,
		.config = &pmem->config,
		.config_size = sizeof(pmem->config),
	};
	*device = &pmem->device;
	return virtio_init(*device, setup->host, err) ?: set_up(pmem, spec, err);
}
