// SPDX-License-Identifier: Apache-2.0
#include "devices/disk/workers.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "base/loop.h"
#include "base/thread.h"

struct disk_workers {
	int fd, event;
	pthread_t threads[DISK_MAX_WORKERS];
	unsigned int nr_threads;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct disk_calls waiting, done;
	bool ending;
};

static ssize_t make_call(int fd, const struct disk_call *call)
{
	off_t offset = (off_t)call->offset, size = (off_t)call->size;
	const uint64_t range[] = { call->offset, call->size };

	switch (call->kind) {
	case CALL_READ:
		return preadv(fd, call->pieces, (int)call->nr_pieces, offset);
	case CALL_WRITE:
		return pwritev(fd, call->pieces, (int)call->nr_pieces, offset);
	case CALL_SYNC:
		return fdatasync(fd);
	case CALL_PUNCH_HOLE:
		return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size);
	case CALL_ZERO_RANGE:
		return fallocate(fd, FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE, offset, size);
	default:
		return ioctl(fd, BLKDISCARD, range);
	}
}

static void *work(void *opaque)
{
	struct disk_workers *workers = opaque;

	pthread_mutex_lock(&workers->lock);
	while (!workers->ending) {
		struct disk_call *call = disk_calls_take(&workers->waiting);
		ssize_t ret;

		if (!call) {
			pthread_cond_wait(&workers->changed, &workers->lock);
			continue;
		}
		pthread_mutex_unlock(&workers->lock);
		ret = make_call(workers->fd, call);
		call->result = ret < 0 ? last_errno() : (int)ret;
		pthread_mutex_lock(&workers->lock);
		STAILQ_INSERT_TAIL(&workers->done, call, link);
		event_signal(workers->event);
	}
	pthread_mutex_unlock(&workers->lock);
	return NULL;
}

int disk_workers_create(struct disk_workers **result, int fd, unsigned int count, int event,
			struct error *err)
{
	struct disk_workers *workers = malloc(sizeof(*workers));

	if (!workers)
		return error_no_memory(err);
	*workers = (struct disk_workers){
		.fd = fd,
		.event = event,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.waiting = STAILQ_HEAD_INITIALIZER(workers->waiting),
		.done = STAILQ_HEAD_INITIALIZER(workers->done),
	};
	*result = workers;
	for (; workers->nr_threads < count; workers->nr_threads++) {
		int ret = thread_start(&workers->threads[workers->nr_threads], "vmm-disk", NULL,
				       work, workers, err);

		if (ret < 0)
			return ret;
	}
	return 0;
}

void disk_workers_destroy(struct disk_workers *workers)
{
	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->ending = true;
	pthread_cond_broadcast(&workers->changed);
	pthread_mutex_unlock(&workers->lock);
	while (workers->nr_threads)
		pthread_join(workers->threads[--workers->nr_threads], NULL);
	free(workers);
}

void disk_workers_set_file(struct disk_workers *workers, int fd)
{
	workers->fd = fd;
}

void disk_workers_submit(struct disk_workers *workers, struct disk_call *call)
{
	pthread_mutex_lock(&workers->lock);
	STAILQ_INSERT_TAIL(&workers->waiting, call, link);
	pthread_cond_signal(&workers->changed);
	pthread_mutex_unlock(&workers->lock);
}

void disk_workers_collect(struct disk_workers *workers, struct disk_calls *done)
{
	pthread_mutex_lock(&workers->lock);
	STAILQ_CONCAT(done, &workers->done);
	pthread_mutex_unlock(&workers->lock);
}
