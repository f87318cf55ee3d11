// SPDX-License-Identifier: Apache-2.0
#include "devices/virtio/fs.h"

#include <linux/virtio_fs.h>
#include <stdio.h>

#include "devices/virtio/vhost_user.h"
#include "devices/virtio/virtiofsd.h"

/* One of high priority, and one for requests, which is all that the daemons serve. */
#define NR_QUEUES 2
/* A daemon closes its socket a moment before it has an exit status. */
#define EXIT_GRACE_MS 2000

struct fs_call {
	struct loop_source source;
	struct virtio_device *device;
	uint16_t queue;
};

struct fs {
	struct virtio_device device;
	struct virtio_fs_config config;
	char *directory;
	void (*lost)(void *opaque, const struct error *why);
	void *opaque;

	struct helper daemon;
	struct vhost_user peer;
	struct fs_call calls[NR_QUEUES];
	struct loop_source ended;
	_Atomic int failure; /* why we have given the daemon up */
};

static struct fs *to_fs(struct virtio_device *device)
{
	return container_of(device, struct fs, device);
}

static bool has_hung_up(int failure)
{
	return !failure || failure == -ECONNRESET || failure == -EPIPE;
}

static int explain(struct fs *fs, int failure, struct error *err)
{
	if (has_hung_up(failure))
		helper_explain(&fs->daemon, err);
	else if (failure == -ETIMEDOUT)
		error_format(err, "virtiofsd did not answer within %d ms", fs->peer.timeout_ms);
	else
		error_format_code(err, failure, "cannot talk to virtiofsd");
	return failure;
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

/* A daemon that is out of step must not touch guest RAM again. on_ended() follows. */
static void give_up(struct fs *fs, int failure)
{
	fs->failure = failure;
	helper_kill(&fs->daemon);
}

/* A vCPU holds the lock while it waits for the daemon, and the loop must not wait with it. */
static void on_call(void *opaque)
{
	struct fs_call *call = opaque;

	if (pthread_mutex_trylock(&call->device->lock) != 0)
		return;
	event_clear(call->source.fd);
	virtio_interrupt(call->device, call->queue);
	pthread_mutex_unlock(&call->device->lock);
}

static int watch_calls(struct fs *fs, uint32_t events)
{
	int ret = 0;

	for (int i = 0; ret == 0 && i < NR_QUEUES; i++)
		ret = loop_watch(fs->device.host->loop, &fs->calls[i].source, events);
	return ret;
}

static int fs_start(struct virtio_device *device, struct error *err)
{
	struct fs *fs = to_fs(device);
	const int calls[NR_QUEUES] = { fs->calls[0].source.fd, fs->calls[1].source.fd };
	int ret = fs->failure;

	ret = ret ?: vhost_user_start(&fs->peer, device, calls);
	ret = ret ?: watch_calls(fs, EPOLLIN);
	if (ret == 0)
		return 0;
	give_up(fs, ret);
	return explain(fs, ret, err);
}

static void fs_stop(struct virtio_device *device)
{
	struct fs *fs = to_fs(device);
	int ret;

	watch_calls(fs, 0);
	ret = device->ending ? 0 : vhost_user_stop(&fs->peer, device);
	if (ret < 0)
		give_up(fs, ret);
}

static void fs_destroy(struct virtio_device *device)
{
	struct fs *fs = to_fs(device);

	helper_stop(&fs->daemon);
	close_fd(&fs->peer.socket);
	for (int i = 0; i < NR_QUEUES; i++)
		close_fd(&fs->calls[i].source.fd);
	free(fs->directory);
	free(fs);
}

static int start_daemon(struct fs *fs, bool writable, struct error *err)
{
	struct loop *loop = fs->device.host->loop;
	uint64_t features = 0;
	int ret;

	fs->peer.socket = virtiofsd_start(&fs->daemon, fs->directory, writable, loop, err);
	if (fs->peer.socket < 0)
		return fs->peer.socket;
	ret = vhost_user_greet(&fs->peer, &features);
	if (ret < 0) {
		if (has_hung_up(ret))
			helper_wait(&fs->daemon, EXIT_GRACE_MS);
		explain(fs, ret, err);
		return error_hint(err, ret, "put a working virtiofsd first on PATH");
	}
	fs->device.features &= features;
	fs->ended = (struct loop_source){ fs->daemon.pidfd, on_ended, fs };
	return loop_add(loop, &fs->ended, err);
}

int virtio_fs_create(struct virtio_device **device, const struct device_host *host,
		     const struct virtio_fs_options *options, struct error *err)
{
	static const struct virtio_ops ops = {
		.start = fs_start,
		.stop = fs_stop,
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
		.queue_size = 1024,
		.config = &fs->config,
		.config_size = sizeof(fs->config),
	};
	snprintf((char *)fs->config.tag, sizeof(fs->config.tag), "%s", options->tag);
	fs->config.num_request_queues = NR_QUEUES - 1;
	fs->directory = strdup(options->directory);
	fs->lost = options->lost;
	fs->opaque = options->opaque;
	fs->peer = (struct vhost_user){ -1, options->timeout_ms };
	*device = &fs->device;

	ret = fs->directory ? virtio_init(*device, host, err) : error_no_memory(err);
	for (uint16_t i = 0; i < NR_QUEUES; i++) {
		struct fs_call *call = &fs->calls[i];

		*call = (struct fs_call){ { -1, on_call, call }, *device, i };
		if (ret == 0 && (call->source.fd = event_create(err)) < 0)
			ret = call->source.fd;
	}
	return ret ?: start_daemon(fs, options->writable, err);
}
