// SPDX-License-Identifier: Apache-2.0
/*
 * The back end gets guest RAM, the ring and the guest's kicks. We keep the registers, and pass its
 * interrupts on.
 *
 * It is not trusted to answer well, or at all. Replies are read without waiting, under the lock, by
 * whoever comes first: the event loop, or a thread that needs one and polls without the lock. A
 * back end that breaks the protocol or is silent for too long is given up for good.
 */
#include "devices/virtio/vhost_blk.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/listener.h"
#include "devices/virtio/vhost_message.h"

#define QUEUE_SIZE  256
#define PATIENCE_NS (10 * NS_PER_SEC)
#define POLL_MS	    10

/* The back end is told that RAM lies this far above its guest's addresses, and nothing of ours. */
#define ADDRESS_BIAS TiB

/* The configuration of virtio 1.1, which every back end has */
#define CONFIG_SIZE (offsetof(struct virtio_blk_config, write_zeroes_may_unmap) + 4)

#define PASSED_FEATURES                                                                        \
	(BIT(VIRTIO_BLK_F_SIZE_MAX) | BIT(VIRTIO_BLK_F_SEG_MAX) | BIT(VIRTIO_BLK_F_GEOMETRY) | \
	 BIT(VIRTIO_BLK_F_RO) | BIT(VIRTIO_BLK_F_BLK_SIZE) | BIT(VIRTIO_BLK_F_FLUSH) |         \
	 BIT(VIRTIO_BLK_F_TOPOLOGY) | BIT(VIRTIO_BLK_F_DISCARD) | BIT(VIRTIO_BLK_F_WRITE_ZEROES))

struct config_message {
	uint32_t offset, size, flags;
	uint8_t bytes[CONFIG_SIZE];
};

struct reply {
	struct vhost_header header;
	uint8_t payload[sizeof(struct config_message)];
};

struct vhost_blk {
	struct virtio_device device;
	struct virtio_blk_config config;
	char *path;
	struct loop_source socket, call;
	bool has_ring; /* the back end has been given it */

	int failure; /* why it has been given up */
	uint64_t nr_asked, nr_answered;
	struct reply reply;
	size_t reply_size; /* so far */
	uint64_t number;   /* from the last reply that had one */
};

static struct vhost_blk *to_vhost(struct virtio_device *device)
{
	return container_of(device, struct vhost_blk, device);
}

static void note_time(struct vhost_blk *blk, enum traffic_event talk, uint64_t began_ns)
{
	blk->device.traffic.events[talk] = clock_now_ns() - began_ns;
}

static int explain(const struct vhost_blk *blk, struct error *err)
{
	if (blk->failure == -ECONNRESET || blk->failure == -EPIPE)
		error_format(err, "the back end at %s has hung up", blk->path);
	else
		error_format_code(err, blk->failure, "cannot talk to the back end at %s",
				  blk->path);
	return error_hint(err, blk->failure, "see that it runs, and serves vhost-user-blk");
}

static void give_up(struct vhost_blk *blk, int failure)
{
	struct error why;

	if (!failure || blk->failure)
		return;
	blk->failure = failure;
	loop_watch(blk->device.host->loop, &blk->socket, 0);
	shutdown(blk->socket.fd, SHUT_RDWR);
	explain(blk, &why);
	if (blk->device.started)
		virtio_fail(&blk->device, why.text);
}

static void tell(struct vhost_blk *blk, enum vhost_request request, void *payload, size_t size,
		 const int *fds, size_t nr_fds)
{
	if (!blk->failure)
		give_up(blk, vhost_send(blk->socket.fd, request, (struct iovec){ payload, size },
					fds, nr_fds));
}

static void tell_number(struct vhost_blk *blk, enum vhost_request request, uint64_t number,
			const int *fd)
{
	tell(blk, request, &number, sizeof(number), fd, fd ? 1 : 0);
}

static void ask(struct vhost_blk *blk, enum vhost_request request, void *payload, size_t size)
{
	blk->nr_asked++;
	tell(blk, request, payload, size, NULL, 0);
}

/* The size that the whole of the present reply must have, as far as that is known yet. */
static size_t expected_size(const struct vhost_blk *blk)
{
	const struct vhost_header *header = &blk->reply.header;

	if (blk->reply_size < sizeof(*header))
		return sizeof(*header);
	return sizeof(*header) + (header->request == VHOST_GET_CONFIG ?
					  sizeof(struct config_message) :
					  sizeof(blk->number));
}

static void take_reply(struct vhost_blk *blk)
{
	const uint8_t *payload = blk->reply.payload;

	if (blk->reply.header.request == VHOST_GET_CONFIG) {
		memcpy(&blk->config, payload + offsetof(struct config_message, bytes), CONFIG_SIZE);
		virtio_config_changed(&blk->device);
	} else {
		blk->number = load_le(payload, sizeof(blk->number));
	}
	blk->reply_size = 0;
	blk->nr_answered++;
	/* A back end may drop a kick that comes while it sets the ring up. */
	virtio_kick_all(&blk->device);
}

static bool has_bad_header(const struct vhost_blk *blk)
{
	const struct vhost_header *header = &blk->reply.header;

	return blk->reply_size >= sizeof(*header) &&
	       (header->flags != VHOST_REPLY_FLAGS ||
		sizeof(*header) + header->size != expected_size(blk));
}

/* Descriptors that come along are dropped by the kernel, since we give them no room. */
static void read_replies(struct vhost_blk *blk)
{
	while (!blk->failure) {
		ssize_t got = recv(blk->socket.fd, (uint8_t *)&blk->reply + blk->reply_size,
				   expected_size(blk) - blk->reply_size, MSG_DONTWAIT);

		if (got < 0 && errno == EAGAIN)
			return;
		if (got <= 0) {
			give_up(blk, got ? last_errno() : -ECONNRESET);
			return;
		}
		blk->reply_size += (size_t)got;
		if (blk->nr_answered == blk->nr_asked || has_bad_header(blk))
			give_up(blk, -EPROTO);
		else if (blk->reply_size == expected_size(blk))
			take_reply(blk);
	}
}

/* Wait until all that has been asked so far is answered. Returns whether it has been. */
static bool await_replies(struct vhost_blk *blk)
{
	const uint64_t deadline = clock_now_ns() + PATIENCE_NS, wanted = blk->nr_asked;
	struct pollfd readable = { blk->socket.fd, POLLIN };

	while (!blk->failure && blk->nr_answered < wanted) {
		pthread_mutex_unlock(&blk->device.lock);
		poll(&readable, 1, POLL_MS);
		pthread_mutex_lock(&blk->device.lock);
		read_replies(blk);
		if (blk->nr_answered < wanted && clock_now_ns() > deadline)
			give_up(blk, -ETIMEDOUT);
	}
	return !blk->failure;
}

static void on_socket(void *opaque)
{
	struct vhost_blk *blk = opaque;

	pthread_mutex_lock(&blk->device.lock);
	read_replies(blk);
	pthread_mutex_unlock(&blk->device.lock);
}

static void on_call(void *opaque)
{
	struct vhost_blk *blk = opaque;

	event_clear(blk->call.fd);
	pthread_mutex_lock(&blk->device.lock);
	virtio_interrupt(&blk->device, 0);
	pthread_mutex_unlock(&blk->device.lock);
}

static void share_memory(struct vhost_blk *blk)
{
	const struct guest_memory *memory = blk->device.host->memory;
	struct vhost_memory_table table = { (uint32_t)memory->nr_regions };
	int fds[GUEST_MEMORY_MAX_REGIONS];

	_Static_assert(GUEST_MEMORY_MAX_REGIONS <= VHOST_MAX_REGIONS, "one message holds them all");
	for (size_t i = 0; i < memory->nr_regions; i++) {
		const struct guest_region *region = &memory->regions[i];

		table.regions[i] =
			(struct vhost_region){ region->gpa, region->size,
					       region->gpa + ADDRESS_BIAS, region->offset };
		fds[i] = memory->fd;
	}
	tell(blk, VHOST_SET_MEM_TABLE, &table, vhost_table_size(&table), fds, table.count);
}

static int vhost_start(struct virtio_device *device, struct error *err)
{
	struct vhost_blk *blk = to_vhost(device);
	const struct virtq *queue = device->queues;
	struct vhost_ring_addresses rings = { 0, 0, queue->state.desc + ADDRESS_BIAS,
					      queue->state.used + ADDRESS_BIAS,
					      queue->state.avail + ADDRESS_BIAS };
	uint64_t began_ns = clock_now_ns();

	if (!virtq_is_running(queue))
		return 0;
	tell_number(blk, VHOST_SET_FEATURES,
		    device->state.driver_features | BIT(VHOST_F_PROTOCOL_FEATURES), NULL);
	share_memory(blk);
	tell_number(blk, VHOST_SET_VRING_NUM, vhost_ring_state(0, queue->state.size), NULL);
	tell_number(blk, VHOST_SET_VRING_BASE, vhost_ring_state(0, 0), NULL);
	tell(blk, VHOST_SET_VRING_ADDR, &rings, sizeof(rings), NULL, 0);
	tell_number(blk, VHOST_SET_VRING_CALL, 0, &blk->call.fd);
	tell_number(blk, VHOST_SET_VRING_KICK, 0, &queue->kick.fd);
	tell_number(blk, VHOST_SET_VRING_ENABLE, vhost_ring_state(0, true), NULL);
	/* The answer shows that it has acted on all of that. */
	ask(blk, VHOST_GET_FEATURES, NULL, 0);
	blk->has_ring = true;
	note_time(blk, EVENT_START_NS, began_ns);
	return blk->failure ? explain(blk, err) : 0;
}

/* Once it has said where the ring stands, the back end leaves guest memory alone. */
static void vhost_stop(struct virtio_device *device)
{
	struct vhost_blk *blk = to_vhost(device);
	uint64_t ring = vhost_ring_state(0, 0);

	if (blk->has_ring)
		ask(blk, VHOST_GET_VRING_BASE, &ring, sizeof(ring));
	blk->has_ring = false;
	if (!device->ending)
		await_replies(blk);
}

static int vhost_connect(struct virtio_device *device, struct error *err)
{
	if (device->host->memory->backing != MEMORY_ANONYMOUS)
		return 0;
	return error_set(err, -EINVAL,
			 "a vhost-user back end cannot reach the guest's private memory\n"
			 "start the VM with such a disk, or with --memory-backing memfd");
}

static void vhost_destroy(struct virtio_device *device)
{
	struct vhost_blk *blk = to_vhost(device);

	loop_close(device->host->loop, &blk->socket);
	loop_close(device->host->loop, &blk->call);
	free(blk->path);
	free(blk);
}

static const struct virtio_ops ops = {
	.connect = vhost_connect,
	.start = vhost_start,
	.stop = vhost_stop,
	.destroy = vhost_destroy,
};

static uint64_t get_number(struct vhost_blk *blk, enum vhost_request request)
{
	ask(blk, request, NULL, 0);
	return await_replies(blk) ? blk->number : 0;
}

static bool get_config(struct vhost_blk *blk)
{
	struct config_message message = { .size = CONFIG_SIZE };

	ask(blk, VHOST_GET_CONFIG, &message, sizeof(message));
	return await_replies(blk);
}

static int greet(struct vhost_blk *blk, struct error *err)
{
	const uint64_t needed = BIT(VIRTIO_F_VERSION_1) | BIT(VHOST_F_PROTOCOL_FEATURES);
	uint64_t features, extensions = 0;

	tell(blk, VHOST_SET_OWNER, NULL, 0, NULL, 0);
	features = get_number(blk, VHOST_GET_FEATURES);
	if ((features & needed) == needed)
		extensions = get_number(blk, VHOST_GET_PROTOCOL_FEATURES);
	if (!(extensions & BIT(VHOST_PROTOCOL_F_CONFIG)))
		give_up(blk, -EPROTONOSUPPORT);
	tell_number(blk, VHOST_SET_PROTOCOL_FEATURES, BIT(VHOST_PROTOCOL_F_CONFIG), NULL);
	blk->device.features &= features;
	return get_config(blk) ? 0 : explain(blk, err);
}

static int open_back_end(struct vhost_blk *blk, const char *path, struct error *err)
{
	struct loop *loop = blk->device.host->loop;
	uint64_t began_ns = clock_now_ns();
	int ret;

	blk->path = strdup(path);
	if (!blk->path)
		return error_no_memory(err);
	ret = blk->socket.fd = listener_connect(path);
	if (ret < 0) {
		error_format_code(err, ret, "cannot connect to %s", path);
		return error_hint(err, ret, "start the vhost-user back end first");
	}
	ret = blk->call.fd = event_create(err);
	if (ret < 0)
		return ret;
	pthread_mutex_lock(&blk->device.lock);
	ret = greet(blk, err);
	note_time(blk, EVENT_GREETING_NS, began_ns);
	pthread_mutex_unlock(&blk->device.lock);
	ret = ret ?: loop_add(loop, &blk->socket, err);
	return ret ?: loop_add(loop, &blk->call, err);
}

int vhost_blk_create(struct virtio_device **device, const struct device_host *host,
		     const struct blk_config *config, struct error *err)
{
	struct vhost_blk *blk;

	if (host->is_restored)
		return error_set(err, -EINVAL,
				 "a restored guest cannot have a vhost-user disk\ngive it a file");
	blk = calloc(1, sizeof(*blk));
	if (!blk)
		return error_no_memory(err);
	blk->socket = (struct loop_source){ -1, on_socket, blk };
	blk->call = (struct loop_source){ -1, on_call, blk };
	blk->device = (struct virtio_device){
		.ops = &ops,
		.name = "vhost-user disk",
		.id = VIRTIO_ID_BLOCK,
		.features = PASSED_FEATURES & ~(config->unsafe ? BIT(VIRTIO_BLK_F_FLUSH) : 0),
		.nr_queues = 1,
		.queue_size = QUEUE_SIZE,
		.config = &blk->config,
		.config_size = CONFIG_SIZE,
	};
	*device = &blk->device;
	return virtio_init(*device, host, err) ?: open_back_end(blk, config->disk.path, err);
}

bool vhost_blk_is(const struct virtio_device *device)
{
	return device->ops == &ops;
}

int vhost_blk_refresh(struct virtio_device *device, const char *path, struct error *err)
{
	struct vhost_blk *blk = to_vhost(device);
	uint64_t began_ns = clock_now_ns();
	int ret;

	if (strcmp(path, blk->path) != 0)
		return error_set(err, -EINVAL,
				 "a vhost-user disk cannot change its back end\n"
				 "name %s again to have its size read anew",
				 blk->path);
	pthread_mutex_lock(&device->lock);
	ret = get_config(blk) ? 0 : explain(blk, err);
	note_time(blk, EVENT_REFRESH_NS, began_ns);
	pthread_mutex_unlock(&device->lock);
	return ret;
}
