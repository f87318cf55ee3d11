// SPDX-License-Identifier: Apache-2.0
/*
 * A thread of the device copies each request out of guest RAM, has the filter serve it with the
 * daemon's help, and copies the answer back. So the daemon sees neither guest RAM nor a request
 * that has not been checked, and no vCPU ever waits for it.
 */
#include "devices/virtio/fs.h"

#include <linux/virtio_fs.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/thread.h"
#include "devices/fs/filter.h"
#include "devices/virtio/vhost_user.h"
#include "devices/virtio/virtiofsd.h"

enum {
	PRIORITY_QUEUE,
	REQUEST_QUEUE,
	NR_QUEUES
};

#define QUEUE_SIZE 1024

/* A daemon closes its socket a moment before it has an exit status. */
#define EXIT_GRACE_MS 2000
/* Linux needs twice this to remember a file, so only a hostile guest runs out of nodes. */
#define RAM_PER_NODE 512

/* Each is a request in the queue, which has no more. */
#define MAX_HELD_SYNCS QUEUE_SIZE

struct fs {
	struct virtio_device device;
	struct virtio_fs_config config;
	char *directory;
	void (*lost)(void *opaque, const struct error *why);
	bool (*syncing)(void *opaque, uint64_t number);
	void *opaque;

	/* Under the device's lock */
	uint64_t nr_stops;
	uint64_t nr_syncs, nr_finished_syncs;
	uint16_t sync_heads[MAX_HELD_SYNCS]; /* of those that are not finished, by their numbers */

	struct helper daemon;
	struct loop_source ended;
	atomic_int failure; /* why we have given the daemon up */

	/* The thread's own */
	pthread_t thread;
	bool has_thread, has_ring;
	int needed; /* wakes a daemon that has yet to start, or -1 */
	struct vhost_user peer;
	struct fs_server server;
	struct fs_filter_options filter_options;
	struct fs_filter filter;
	struct virtq_chain chain;
};

static struct fs *to_fs(struct virtio_device *device)
{
	return container_of(device, struct fs, device);
}

static bool has_hung_up(int failure)
{
	return !failure || failure == -ECONNRESET || failure == -EPIPE;
}

static void explain(struct fs *fs, int failure, struct error *err)
{
	if (has_hung_up(failure))
		helper_explain(&fs->daemon, err);
	else if (failure == -ETIMEDOUT)
		error_format(err, "virtiofsd did not answer within %d ms", fs->peer.timeout_ms);
	else
		error_format_code(err, failure, "cannot talk to virtiofsd");
}

static void on_ended(void *opaque)
{
	struct fs *fs = opaque;
	struct error why;

	loop_watch(fs->device.host->loop, &fs->ended, 0);
	explain(fs, fs->failure, &why);
	error_prefix(&why, "the guest has lost the shared directory %s", fs->directory);
	error_append(&why, "\nstart it again; if this recurs, check that the host has memory to "
			   "spare and that the directory's file system answers");
	fs->lost(fs->opaque, &why);
}

/* on_ended() follows. */
static void give_up(struct fs *fs, int failure)
{
	fs->failure = failure;
	if (has_hung_up(failure))
		helper_wait(&fs->daemon, EXIT_GRACE_MS);
	helper_kill(&fs->daemon);
}

static int wake_daemon(struct fs *fs)
{
	if (send(fs->needed, "\n", 1, MSG_NOSIGNAL) < 0)
		return last_errno();
	return vhost_user_greet(&fs->peer);
}

static int exchange(struct fs_server *server, struct iovec request, struct iovec reply)
{
	struct fs *fs = container_of(server, struct fs, server);

	if (!fs->has_ring) {
		int ret = fs->needed >= 0 ? wake_daemon(fs) : 0;

		if (ret == 0)
			ret = vhost_user_start(&fs->peer, REQUEST_QUEUE);
		if (ret < 0)
			return ret;
		fs->has_ring = true;
	}
	return vhost_user_exchange(&fs->peer, request, reply);
}

void virtio_fs_finish_syncs(struct virtio_device *device, uint64_t number)
{
	struct virtq *queue = &device->queues[REQUEST_QUEUE];
	struct fs *fs = to_fs(device);

	pthread_mutex_lock(&device->lock);
	while (fs->nr_finished_syncs < min_u64(number, fs->nr_syncs)) {
		virtq_push(queue, fs->sync_heads[fs->nr_finished_syncs++ % MAX_HELD_SYNCS],
			   sizeof(struct fuse_out_header));
		virtq_notify(queue);
	}
	pthread_mutex_unlock(&device->lock);
}

/*
 * If the request of @size bytes is a sync that has to wait, write its answer but do not hand that
 * over, so that others can be served meanwhile. Returns its number, or 0.
 */
static uint64_t hold_sync(struct fs *fs, const struct virtq *queue, size_t size)
{
	const struct fuse_in_header *request = (const void *)fs->server.buffers->request;
	const struct fuse_out_header reply = { sizeof(reply), 0, request->unique };

	if (!fs->syncing || queue->index != REQUEST_QUEUE || size < sizeof(*request) ||
	    request->opcode != FUSE_SYNCFS ||
	    fs->nr_syncs - fs->nr_finished_syncs == MAX_HELD_SYNCS ||
	    !iov_put(&fs->chain.in, &reply, sizeof(reply)))
		return 0;
	fs->sync_heads[fs->nr_syncs++ % MAX_HELD_SYNCS] = fs->chain.head;
	return fs->nr_syncs;
}

/* Returns whether @queue had a request. */
static bool serve_request(struct fs *fs, struct virtq *queue)
{
	struct fs_buffers *buffers = fs->server.buffers;
	struct virtq_chain *chain = &fs->chain;
	uint64_t nr_stops, sync;
	size_t size;

	pthread_mutex_lock(&fs->device.lock);
	if (!fs->device.started || !virtq_pop(queue, chain)) {
		pthread_mutex_unlock(&fs->device.lock);
		return false;
	}
	nr_stops = fs->nr_stops;
	size = chain->out.size;
	iov_take(&chain->out, buffers->request, min_u64(size, FS_MAX_REQUEST));
	sync = hold_sync(fs, queue, size);
	pthread_mutex_unlock(&fs->device.lock);

	if (sync) {
		if (!fs->syncing(fs->opaque, sync))
			virtio_fs_finish_syncs(&fs->device, sync);
		return true;
	}
	size = fs_filter_serve(&fs->filter, size, chain->in.size);

	/* After a reset, the request's memory is no longer ours. */
	pthread_mutex_lock(&fs->device.lock);
	if (fs->nr_stops == nr_stops && !fs->server.failure) {
		iov_put(&chain->in, buffers->reply, size);
		virtq_push(queue, chain->head, (uint32_t)size);
		virtq_notify(queue);
	}
	pthread_mutex_unlock(&fs->device.lock);
	return true;
}

static void *fs_main(void *opaque)
{
	struct fs *fs = opaque;
	struct virtq *queues = fs->device.queues;
	struct pollfd fds[] = { { queues[PRIORITY_QUEUE].kick.fd, POLLIN },
				{ queues[REQUEST_QUEUE].kick.fd, POLLIN },
				{ fs->peer.cancel, POLLIN } };

	while (!fs->server.failure) {
		poll(fds, ARRAY_SIZE(fds), -1);
		if (fds[NR_QUEUES].revents)
			return NULL;
		for (int i = 0; i < NR_QUEUES; i++) {
			if (!fds[i].revents)
				continue;
			event_clear(fds[i].fd);
			while (!fs->server.failure && serve_request(fs, &queues[i]))
				;
		}
	}
	if (fs->server.failure != -ECANCELED)
		give_up(fs, fs->server.failure);
	return NULL;
}

static int fs_start_threads(struct virtio_device *device, struct error *err)
{
	struct fs *fs = to_fs(device);
	int ret;

	fs->filter_options.max_nodes = device->host->memory->size / RAM_PER_NODE;
	fs_filter_init(&fs->filter, &fs->server, &fs->filter_options);
	ret = thread_start(&fs->thread, "vmm-share", NULL, fs_main, fs, err);
	fs->has_thread = ret == 0;
	return ret;
}

static void fs_stop(struct virtio_device *device)
{
	struct fs *fs = to_fs(device);

	fs->nr_stops++;
	fs->nr_finished_syncs = fs->nr_syncs;
}

static void fs_stop_threads(struct virtio_device *device)
{
	struct fs *fs = to_fs(device);

	if (!fs->has_thread)
		return;
	event_signal(fs->peer.cancel);
	pthread_join(fs->thread, NULL);
	fs->has_thread = false;
}

static void fs_destroy(struct virtio_device *device)
{
	struct fs *fs = to_fs(device);

	helper_stop(&fs->daemon);
	fs_filter_destroy(&fs->filter);
	vhost_user_destroy(&fs->peer);
	close_fd(&fs->needed);
	free(fs->directory);
	free(fs);
}

static int greet_daemon(struct fs *fs, struct error *err)
{
	int ret = vhost_user_greet(&fs->peer);

	if (ret == 0)
		return 0;
	if (has_hung_up(ret))
		helper_wait(&fs->daemon, EXIT_GRACE_MS);
	explain(fs, ret, err);
	return error_hint(err, ret, "put a working virtiofsd first on PATH");
}

static int start_daemon(struct fs *fs, const struct virtio_fs_options *options, struct error *err)
{
	struct virtiofsd_share share = { options->directory, options->writable,
					 options->new_directory, .is_tree = options->is_tree };
	struct loop *loop = fs->device.host->loop;
	int ends[2] = { -1, -1 }, ret;

	if (share.new_directory && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(err, "cannot create a socket pair");
	fs->needed = ends[0];
	share.needed = ends[1];
	ret = virtiofsd_start(&fs->daemon, &share, loop, err);
	close_fd(&ends[1]);
	if (ret < 0)
		return ret;
	fs->peer.socket = ret;
	ret = share.new_directory ? 0 : greet_daemon(fs, err);
	if (ret < 0)
		return ret;
	fs->ended = (struct loop_source){ fs->daemon.pidfd, on_ended, fs };
	return loop_add(loop, &fs->ended, err);
}

int virtio_fs_create(struct virtio_device **device, const struct device_host *host,
		     const struct virtio_fs_options *options, struct error *err)
{
	static const struct virtio_ops ops = {
		.start_threads = fs_start_threads,
		.stop = fs_stop,
		.stop_threads = fs_stop_threads,
		.destroy = fs_destroy,
	};
	struct fs *fs = calloc(1, sizeof(*fs));
	int ret;

	if (!fs)
		return error_no_memory(err);
	fs->device = (struct virtio_device){
		.ops = &ops,
		.name = "shared directory",
		.id = VIRTIO_ID_FS,
		.nr_queues = NR_QUEUES,
		.queue_size = QUEUE_SIZE,
		.config = &fs->config,
		.config_size = sizeof(fs->config),
	};
	snprintf((char *)fs->config.tag, sizeof(fs->config.tag), "%s", options->tag);
	fs->config.num_request_queues = NR_QUEUES - REQUEST_QUEUE;
	fs->lost = options->lost;
	fs->syncing = options->syncing;
	fs->opaque = options->opaque;
	fs->needed = -1;
	fs->filter_options.descriptor_limit = virtiofsd_descriptor_limit();
	/* Overlayfs, which is put over parts of the root, cannot look into a submount. */
	fs->filter_options.one_device = options->is_tree;
	*device = &fs->device;

	ret = vhost_user_init(&fs->peer, sizeof(struct fs_buffers), options->timeout_ms, err);
	if (ret < 0)
		return ret;
	fs->server = (struct fs_server){ fs->peer.buffers, exchange };
	fs->directory = strdup(options->directory);
	if (!fs->directory)
		return error_no_memory(err);
	ret = virtio_init(*device, host, err);
	return ret < 0 ? ret : start_daemon(fs, options, err);
}
