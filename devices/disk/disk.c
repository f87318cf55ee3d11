// SPDX-License-Identifier: Apache-2.0
#include "devices/disk/disk.h"

#include "base/loop.h"
#include "devices/disk/ring.h"
#include "devices/disk/workers.h"

/* The most that one call transfers, which bounds the wait for disk_abandon(). */
#define MAX_TRANSFER (2 * MiB)

/* A host that is short of memory refuses calls for a while. They are made again at this pace. */
#define RETRY_PAUSE_NS (2 * NS_PER_MS)
#define MAX_REFUSALS   15000

struct disk {
	struct disk_image image;
	char *path;
	bool raw;
	const struct logger *log;
	struct log_limit failure_log;
	int event;
	bool has_ring;
	struct io_uring ring;
	struct disk_workers *workers;

	struct disk_calls ready; /* for disk_submit() */
	struct disk_calls ended; /* for disk_collect() */
	unsigned int nr_submitted;
	uint64_t retry_ns; /* unless it is 0, nothing is submitted before this time */

	/*
	 * Linux drops the data that it could not write back, and tells only one caller of
	 * fdatasync(). So syncs take turns, and once one has failed none can vouch for the disk.
	 */
	struct disk_calls syncs;
	bool syncing;
	int sync_error;
};

static void aim_at_part(struct disk_request *request, void *base)
{
	request->part = (struct iovec){ base, min_u64(request->size, MAX_TRANSFER) };
	request->call.pieces = &request->part;
	request->call.nr_pieces = 1;
	request->call.size = request->part.iov_len;
}

static void aim_at_data(struct disk_request *request)
{
	const struct iov *data = request->data;
	struct disk_call *call = &request->call;

	call->pieces = data->pieces;
	call->size = 0;
	while (call->nr_pieces < data->count &&
	       call->size + data->pieces[call->nr_pieces].iov_len <= MAX_TRANSFER)
		call->size += data->pieces[call->nr_pieces++].iov_len;
	if (!call->nr_pieces)
		aim_at_part(request, data->pieces->iov_base);
}

/* Prepare a call for as much as it can do of the rest of @request. */
static void add_call(struct disk *disk, struct disk_request *request, enum disk_call_kind kind)
{
	static uint8_t zeroes[MAX_TRANSFER]; /* not const, which would put it in the binary */
	struct disk_call *call = &request->call;
	struct disk_calls *list = kind == CALL_SYNC ? &disk->syncs : &disk->ready;

	*call = (struct disk_call){ kind, request->offset, request->size };
	if (request->data && kind != CALL_SYNC)
		aim_at_data(request);
	else if (kind == CALL_WRITE)
		aim_at_part(request, zeroes);
	STAILQ_INSERT_TAIL(list, call, link);
}

void disk_add(struct disk *disk, struct disk_request *request)
{
	/* A device that has replaced a file may find no worker, and none can start now. */
	bool can_discard = disk->image.is_device && disk->workers;
	const enum disk_call_kind first_calls[] = {
		[DISK_READ] = CALL_READ,
		[DISK_WRITE] = CALL_WRITE,
		[DISK_FLUSH] = CALL_SYNC,
		[DISK_DISCARD] = can_discard ? CALL_DISCARD : CALL_PUNCH_HOLE,
		[DISK_ZERO] = CALL_ZERO_RANGE,
		[DISK_ZERO_OR_UNMAP] = CALL_PUNCH_HOLE,
	};

	if (request->action != DISK_READ && request->action != DISK_FLUSH)
		digest_cache_forget(&disk->image.digests, request->offset, request->size);
	request->nr_refusals = 0;
	add_call(disk, request, first_calls[request->action]);
}

/* What these return if they have added another call. Otherwise it is the request's result. */
#define GOES_ON 1

static int after_transfer(struct disk *disk, struct disk_request *request)
{
	static const uint8_t padding[DISK_SECTOR_SIZE];
	int result = request->call.result;

	if (result < 0)
		return result;
	/* The file may end inside its last sector. If it ends earlier, it has been cut since. */
	if (result == 0 && request->action == DISK_READ && request->offset >= disk->image.size) {
		iov_put(request->data, padding, min_u64(request->size, sizeof(padding)));
		return 0;
	}
	if (result == 0)
		return -ENODATA;

	if (request->data)
		iov_skip(request->data, (size_t)result);
	request->offset += (uint64_t)result;
	request->size -= (uint64_t)result;
	if (!request->size)
		return 0;
	add_call(disk, request, request->call.kind);
	return GOES_ON;
}

/* A file system may lack either kind of fallocate(), and a device takes only whole blocks. */
static int after_clearing(struct disk *disk, struct disk_request *request)
{
	const struct disk_call *call = &request->call;

	if (call->result != -EOPNOTSUPP && call->result != -EINVAL)
		return call->result;
	if (request->action == DISK_DISCARD)
		return 0;
	add_call(disk, request, call->kind == CALL_PUNCH_HOLE ? CALL_ZERO_RANGE : CALL_WRITE);
	return GOES_ON;
}

static bool is_refusal(int result)
{
	return result == -EAGAIN || result == -EBUSY;
}

static int after_sync(struct disk *disk, int result)
{
	disk->syncing = false;
	if (result != -EINTR && !is_refusal(result))
		disk->sync_error = disk->sync_error ?: result;
	return disk->sync_error ?: result;
}

static bool should_repeat(struct disk *disk, struct disk_request *request)
{
	if (!is_refusal(request->call.result))
		return request->call.result == -EINTR;
	disk->retry_ns = clock_now_ns() + RETRY_PAUSE_NS;
	return ++request->nr_refusals < MAX_REFUSALS;
}

static int after_call(struct disk *disk, struct disk_request *request)
{
	enum disk_call_kind kind = request->call.kind;
	int ret = kind == CALL_SYNC ? after_sync(disk, request->call.result) : 0;

	if (should_repeat(disk, request)) {
		add_call(disk, request, kind);
		return GOES_ON;
	}
	if (kind == CALL_SYNC)
		return ret;
	ret = request->call.nr_pieces ? after_transfer(disk, request) :
					after_clearing(disk, request);
	if (ret != 0 || !request->then_flush)
		return ret;
	add_call(disk, request, CALL_SYNC);
	return GOES_ON;
}

static void report(struct disk *disk, const struct disk_request *request)
{
	const char *verb = request->action == DISK_READ ? "read" : "write";
	const char *cure = "check the file, and the host's kernel log";
	struct error err;

	if (!log_limit_allows(&disk->failure_log, clock_now_ns()))
		return;
	if (request->call.kind == CALL_SYNC)
		verb = "flush";
	if (is_refusal(request->result)) {
		cure = "the host has refused for half a minute: see whether it is short of memory";
	} else if (request->call.kind == CALL_SYNC) {
		cure = "data may be lost, so every later flush fails too: restart the guest";
	} else if (request->result == -ENOSPC || request->result == -EDQUOT) {
		cure = "free some space on the host";
	} else if (request->result == -EFBIG) {
		cure = "raise the limit on file sizes (ulimit -f)";
	} else if (request->result == -ENODATA) {
		cure = "it has shrunk since the guest started: restart the guest";
	}
	error_format_code(&err, request->result, "cannot %s %s", verb, disk->path);
	log_warning(disk->log, "%s; the guest gets an I/O error\n%s", err.text, cure);
}

static void gather(struct disk *disk)
{
	event_clear(disk->event);
	if (disk->has_ring)
		disk_ring_collect(&disk->ring, &disk->ended);
	if (disk->workers)
		disk_workers_collect(disk->workers, &disk->ended);
}

void disk_collect(struct disk *disk, void (*done)(void *opaque, struct disk_request *request),
		  void *opaque)
{
	struct disk_call *call;

	gather(disk);
	while ((call = disk_calls_take(&disk->ended))) {
		struct disk_request *request = container_of(call, struct disk_request, call);

		disk->nr_submitted--;
		request->result = after_call(disk, request);
		if (request->result < 0)
			report(disk, request);
		if (request->result != GOES_ON)
			done(opaque, request);
	}
}

uint64_t disk_submit(struct disk *disk)
{
	struct disk_calls for_ring = STAILQ_HEAD_INITIALIZER(for_ring);
	uint64_t now = disk->retry_ns ? clock_now_ns() : 0;
	struct disk_call *call;

	if (now < disk->retry_ns)
		return disk->retry_ns - now;
	disk->retry_ns = 0;
	if (!disk->syncing && (call = disk_calls_take(&disk->syncs))) {
		STAILQ_INSERT_TAIL(&disk->ready, call, link);
		disk->syncing = true;
	}
	while ((call = disk_calls_take(&disk->ready))) {
		disk->nr_submitted++;
		if (disk->has_ring && call->kind != CALL_DISCARD)
			STAILQ_INSERT_TAIL(&for_ring, call, link);
		else
			disk_workers_submit(disk->workers, call);
	}
	if (disk->has_ring)
		disk_ring_submit(&disk->ring, &for_ring, &disk->ended);
	if (!STAILQ_EMPTY(&disk->ended))
		event_signal(disk->event);
	return 0;
}

bool disk_abandon(struct disk *disk)
{
	const struct disk_call *call;

	STAILQ_INIT(&disk->ready);
	STAILQ_INIT(&disk->syncs);
	gather(disk);
	while ((call = disk_calls_take(&disk->ended))) {
		disk->nr_submitted--;
		if (call->kind == CALL_SYNC)
			after_sync(disk, call->result);
	}
	return !disk->nr_submitted;
}

static int create_ring(struct disk *disk, enum disk_engine engine, struct error *err)
{
	int ret = disk_ring_create(&disk->ring, &disk->image, DISK_DEPTH, disk->event);

	disk->has_ring = ret == 0;
	if (disk->has_ring)
		return 0;
	error_format_code(err, ret, "cannot use io_uring");
	if (engine == DISK_ENGINE_URING)
		return error_hint(err, ret, "allow it in kernel.io_uring_disabled, or use threads");
	log_info(disk->log, "%s; threads serve %s instead", err->text, disk->path);
	return 0;
}

int disk_start_threads(struct disk *disk, struct error *err)
{
	const struct disk_image *image = &disk->image;

	if (disk->has_ring && (!image->is_device || image->read_only))
		return 0;
	return disk_workers_create(&disk->workers, image->fd, disk->has_ring ? 1 : DISK_MAX_WORKERS,
				   disk->event, err);
}

int disk_open(struct disk **result, const struct disk_config *config, const struct logger *log,
	      struct error *err)
{
	struct disk *disk = malloc(sizeof(*disk));
	int ret;

	if (!disk)
		return error_no_memory(err);
	*disk = (struct disk){
		.image.fd = -1,
		.path = strdup(config->path),
		.raw = config->raw,
		.log = log,
		.event = event_create(err),
		.ready = STAILQ_HEAD_INITIALIZER(disk->ready),
		.ended = STAILQ_HEAD_INITIALIZER(disk->ended),
		.syncs = STAILQ_HEAD_INITIALIZER(disk->syncs),
	};
	ret = disk->event < 0 ? disk->event : 0;
	if (!disk->path)
		ret = error_no_memory(err);
	ret = ret ?: disk_image_open(&disk->image, config, log, err);
	if (ret == 0 && config->engine != DISK_ENGINE_THREADS)
		ret = create_ring(disk, config->engine, err);
	if (ret < 0) {
		disk_close(disk);
		return ret;
	}
	*result = disk;
	return 0;
}

void disk_close(struct disk *disk)
{
	if (!disk)
		return;
	disk_workers_destroy(disk->workers);
	if (disk->has_ring)
		disk_ring_destroy(&disk->ring);
	disk_image_close(&disk->image);
	close_fd(&disk->event);
	free(disk->path);
	free(disk);
}

int disk_medium_open(const struct disk *disk, struct disk_medium *medium, const char *path,
		     struct error *err)
{
	const struct disk_config config = { path, disk->image.read_only, disk->raw };

	*medium = (struct disk_medium){ .image.fd = -1, .path = strdup(path) };
	if (!medium->path)
		return error_no_memory(err);
	return disk_image_open_next(&medium->image, &disk->image, &config, disk->log, err);
}

int disk_exchange(struct disk *disk, struct disk_medium *medium, struct error *err)
{
	const struct disk_medium old = { disk->image, disk->path };

	if (medium->image.fd != old.image.fd) {
		int ret = disk->has_ring ? disk_ring_set_file(&disk->ring, medium->image.fd) : 0;

		if (ret < 0)
			return error_code(err, ret, "cannot give %s to io_uring", medium->path);
		if (disk->workers)
			disk_workers_set_file(disk->workers, medium->image.fd);
		disk->sync_error = 0;
	}
	disk->image = medium->image;
	disk->path = medium->path;
	*medium = old;
	return 0;
}

void disk_medium_close(const struct disk *disk, struct disk_medium *medium)
{
	if (medium->image.fd != disk->image.fd)
		disk_image_close(&medium->image);
	free(medium->path);
}

const struct disk_image *disk_image(const struct disk *disk)
{
	return &disk->image;
}

int disk_begin_sync(const struct disk *disk)
{
	const struct disk_image *image = &disk->image;

	return image->read_only || !image->size || fdatasync(image->fd) == 0 ? 0 : last_errno();
}

int disk_end_sync(struct disk *disk, int result, struct error *err)
{
	int ret = after_sync(disk, result);

	return ret < 0 ? error_code(err, ret, "cannot flush %s", disk->path) : 0;
}

int disk_sync(struct disk *disk, struct error *err)
{
	return disk_end_sync(disk, disk_begin_sync(disk), err);
}

struct digest_cache *disk_digests(struct disk *disk)
{
	return &disk->image.digests;
}

bool disk_has_lost_data(const struct disk *disk)
{
	return disk->sync_error;
}

const char *disk_path(const struct disk *disk)
{
	return disk->path;
}

int disk_event(const struct disk *disk)
{
	return disk->event;
}
