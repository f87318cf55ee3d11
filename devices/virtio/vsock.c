// SPDX-License-Identifier: Apache-2.0
/* Section 5.10 of the virtio 1.2 specification: the queues, and which connection a packet is for.
 */
#include "devices/virtio/vsock.h"

#include <stdio.h>
#include <sys/socket.h>

#include "base/listener.h"
#include "devices/vsock/batch.h"
#include "devices/vsock/connection.h"

#define LONGEST_SUFFIX	 "_4294967295"
#define FIRST_HOST_PORT	 (1U << 30)
#define EVENTS_PER_TURN	 32
#define BATCHES_PER_TURN 64

/*
 * With this many resets undelivered, the guest's packets wait. Each connection can still add one,
 * and no new one reaches the guest until they are gone.
 */
#define RESET_LIMIT VSOCK_MAX_CONNECTIONS

enum {
	RX,
	TX,
	EVENT,
	NR_QUEUES
};

/* How far the guest has been told that a restore has cut its connections */
enum news {
	NEWS_NONE,
	NEWS_DUE,
	NEWS_SENT,
};

struct vsock {
	struct virtio_device device;
	struct virtio_vsock_config config;
	struct listener listener;
	struct loop_source sockets; /* an epoll descriptor of the listener and the connections */
	struct log_limit limit_log, loss_log, denial_log;

	struct vsock_connection *connections[VSOCK_MAX_CONNECTIONS];
	size_t nr_connections;
	size_t turn; /* the one that gets the next buffer, if it wants it */
	uint32_t next_port;

	struct virtio_vsock_hdr resets[RESET_LIMIT + VSOCK_MAX_CONNECTIONS];
	size_t first_reset, nr_resets;

	enum news news;
	uint16_t events_offered; /* when the news was sent */
};

static struct vsock *to_vsock(struct virtio_device *device)
{
	return container_of(device, struct vsock, device);
}

static void queue_reset(struct vsock *vsock, uint64_t cid, uint32_t host_port, uint32_t guest_port,
			uint16_t type)
{
	size_t index = (vsock->first_reset + vsock->nr_resets++) % ARRAY_SIZE(vsock->resets);

	vsock->resets[index] = (struct virtio_vsock_hdr){
		cid,	      vsock->config.guest_cid,	 host_port, guest_port,
		.type = type, .op = VIRTIO_VSOCK_OP_RST,
	};
}

/* An edge for each client, so that one who cannot be accepted does not make the loop spin. */
static int watch_listener(struct vsock *vsock, int operation)
{
	struct epoll_event event = { EPOLLIN | EPOLLET, { NULL } };

	return epoll_ctl(vsock->sockets.fd, operation, vsock->listener.fd, &event);
}

static bool has_room(struct vsock *vsock)
{
	if (vsock->nr_connections < VSOCK_MAX_CONNECTIONS)
		return true;
	if (log_limit_allows(&vsock->limit_log, clock_now_ns()))
		log_warning(vsock->device.host->log,
			    "vsock has %d connections, and refuses more until some are closed",
			    VSOCK_MAX_CONNECTIONS);
	return false;
}

/* Each read by the host's side makes room, which is worth waking for only with a backlog. */
static int watch(struct vsock *vsock, struct vsock_connection *connection, int operation)
{
	struct epoll_event event = { EPOLLIN | EPOLLRDHUP | EPOLLET, { connection } };

	connection->awaits_room = connection->backlog_size;
	event.events |= connection->awaits_room ? EPOLLOUT : 0;
	return epoll_ctl(vsock->sockets.fd, operation, connection->fd, &event);
}

/* It takes @fd over. */
static struct vsock_connection *add(struct vsock *vsock, int fd, enum vsock_state state,
				    uint32_t host_port, uint32_t guest_port)
{
	struct vsock_connection *connection = malloc(sizeof(*connection));

	if (connection)
		vsock_connection_init(connection, fd, state, host_port, guest_port);
	if (!connection || watch(vsock, connection, EPOLL_CTL_ADD) < 0) {
		free(connection);
		close(fd);
		return NULL;
	}
	vsock->connections[vsock->nr_connections++] = connection;
	traffic_note(&vsock->device.traffic, EVENT_CONNECTS, 1);
	return connection;
}

static void drop(struct vsock *vsock, struct vsock_connection *connection)
{
	struct virtio_traffic *traffic = &vsock->device.traffic;
	size_t index = 0, lost;

	while (vsock->connections[index] != connection)
		index++;
	vsock->connections[index] = vsock->connections[--vsock->nr_connections];
	/* Closing is not enough while a child of this process has yet to exec. */
	epoll_ctl(vsock->sockets.fd, EPOLL_CTL_DEL, connection->fd, NULL);
	lost = vsock_connection_close(connection);
	traffic_note(traffic, EVENT_CLOSES, 1);
	traffic_note(traffic, EVENT_ABORTS, connection->state == VSOCK_BROKEN);
	traffic_note(traffic, EVENT_RX_ERRORS, connection->has_failed_to_read);
	traffic_note(traffic, EVENT_TX_ERRORS, connection->has_failed_to_write);
	if (lost && log_limit_allows(&vsock->loss_log, clock_now_ns()))
		log_warning(vsock->device.host->log,
			    "a vsock connection has closed with %zu bytes that its socket had no "
			    "room for; raise net.core.wmem_max",
			    lost);
	free(connection);
	watch_listener(vsock, EPOLL_CTL_MOD);
}

/* After anything has happened to @connection, which may be gone afterwards. */
static void follow_up(struct vsock *vsock, struct vsock_connection *connection)
{
	if (connection->awaits_room != (connection->backlog_size != 0) &&
	    watch(vsock, connection, EPOLL_CTL_MOD) < 0)
		connection->state = VSOCK_BROKEN;
	if (connection->state == VSOCK_BROKEN)
		queue_reset(vsock, VSOCK_HOST_CID, connection->host_port, connection->guest_port,
			    VIRTIO_VSOCK_TYPE_STREAM);
	if (connection->state >= VSOCK_BROKEN)
		drop(vsock, connection);
}

/* Among those that the guest can know of. */
static struct vsock_connection *find(const struct vsock *vsock, uint32_t host_port,
				     uint32_t guest_port)
{
	for (size_t i = 0; i < vsock->nr_connections; i++) {
		struct vsock_connection *connection = vsock->connections[i];

		if (connection->host_port == host_port && connection->guest_port == guest_port &&
		    connection->state >= VSOCK_REQUESTED)
			return connection;
	}
	return NULL;
}

static uint32_t unused_port(struct vsock *vsock)
{
	for (;;) {
		uint32_t port = FIRST_HOST_PORT + vsock->next_port++ % FIRST_HOST_PORT;
		size_t i = 0;

		while (i < vsock->nr_connections && vsock->connections[i]->host_port != port)
			i++;
		if (i == vsock->nr_connections)
			return port;
	}
}

static void accept_client(struct vsock *vsock)
{
	auto_close int fd = accept4(vsock->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0)
		return;
	if (has_room(vsock))
		add(vsock, take_fd(&fd), VSOCK_GREETING, unused_port(vsock), 0);
	watch_listener(vsock, EPOLL_CTL_MOD);
}

static struct vsock_connection *connect_to_host(struct vsock *vsock,
						const struct virtio_vsock_hdr *header)
{
	char path[sizeof(vsock->listener.address.sun_path) + sizeof(LONGEST_SUFFIX)];
	int fd;

	snprintf(path, sizeof(path), "%s_%u", vsock->listener.address.sun_path, header->dst_port);
	fd = has_room(vsock) ? listener_connect(path) : -EMFILE;
	if (fd == -EACCES && log_limit_allows(&vsock->denial_log, clock_now_ns()))
		log_warning(vsock->device.host->log,
			    "the guest cannot connect to %s: permission denied\n"
			    "let the user that vmm runs as write to it; root has no privilege here",
			    path);
	if (fd == -ENAMETOOLONG && log_limit_allows(&vsock->denial_log, clock_now_ns()))
		log_warning(vsock->device.host->log,
			    "the guest cannot connect to %s: the path is too long for a socket\n"
			    "give the vsock a shorter one, which may be relative",
			    path);
	return fd < 0 ? NULL : add(vsock, fd, VSOCK_ACCEPTING, header->dst_port, header->src_port);
}

static void take_packet(struct vsock *vsock, struct iov *data)
{
	struct vsock_connection *connection = NULL;
	struct virtio_vsock_hdr header;

	if (!iov_take(data, &header, sizeof(header)) || header.src_cid != vsock->config.guest_cid)
		return;
	if (header.dst_cid == VSOCK_HOST_CID && header.type == VIRTIO_VSOCK_TYPE_STREAM) {
		connection = find(vsock, header.dst_port, header.src_port);
		if (!connection && header.op == VIRTIO_VSOCK_OP_REQUEST)
			connection = connect_to_host(vsock, &header);
	}
	if (!connection) {
		if (header.op != VIRTIO_VSOCK_OP_RST)
			queue_reset(vsock, header.dst_cid, header.dst_port, header.src_port,
				    header.type);
		return;
	}
	iov_truncate(data, header.len);
	traffic_count(&vsock->device.traffic.tx, data->size);
	if (data->size == header.len)
		vsock_connection_on_packet(connection, &header, data);
	else
		connection->state = VSOCK_BROKEN;
	follow_up(vsock, connection);
}

static void serve_tx(struct vsock *vsock)
{
	struct virtq *queue = &vsock->device.queues[TX];
	struct virtq_chain chain;

	while (vsock->nr_resets < RESET_LIMIT && virtq_pop(queue, &chain)) {
		take_packet(vsock, &chain.out);
		virtq_push(queue, chain.head, 0);
	}
	virtq_notify(queue);
}

static struct vsock_connection *next_ready(struct vsock *vsock)
{
	for (size_t i = 0; i < vsock->nr_connections; i++) {
		vsock->turn = (vsock->turn + 1) % vsock->nr_connections;
		if (vsock_connection_is_ready(vsock->connections[vsock->turn]))
			return vsock->connections[vsock->turn];
	}
	return NULL;
}

static struct virtio_vsock_hdr take_reset(struct vsock *vsock)
{
	size_t index = vsock->first_reset;

	if (vsock->nr_resets-- == RESET_LIMIT)
		virtio_kick(&vsock->device, TX);
	vsock->first_reset = (index + 1) % ARRAY_SIZE(vsock->resets);
	return vsock->resets[index];
}

static void fill(struct vsock *vsock, struct vsock_connection *connection,
		 struct vsock_batch *batch)
{
	struct virtio_flow *flow = &vsock->device.traffic.rx;
	struct virtio_vsock_hdr header;

	if (vsock_connection_would_read(connection))
		vsock_batch_extend(batch);
	if (!vsock_connection_produce(connection, &header, &batch->room)) {
		virtq_unpop(batch->queue, batch->count);
		return;
	}
	header.src_cid = VSOCK_HOST_CID;
	header.dst_cid = vsock->config.guest_cid;
	header.type = VIRTIO_VSOCK_TYPE_STREAM;
	traffic_add(&flow->requests, vsock_batch_deliver(batch, header));
	traffic_add(&flow->bytes, header.len);
	follow_up(vsock, connection);
}

static void send_news(struct vsock *vsock, struct virtq *queue)
{
	const struct virtio_vsock_event event = { VIRTIO_VSOCK_EVENT_TRANSPORT_RESET };
	struct virtq_chain chain;
	size_t size;

	if (!virtq_pop(queue, &chain))
		return;
	vsock->events_offered = virtq_watch_offers(queue);
	vsock->news = NEWS_SENT;
	size = min_u64(chain.in.size, sizeof(event));
	iov_put(&chain.in, &event, size);
	virtq_push(queue, chain.head, (uint32_t)size);
	virtq_notify(queue);
}

/*
 * Linux takes a reset packet for a clean end of the stream, and only the event of section 5.10.6.7
 * for an error. A packet that overtook the event would end a cut stream cleanly, or would make a
 * new connection that the event then breaks. So packets wait until the driver has acted on the
 * event, which it shows by offering the buffer again.
 */
static bool guest_has_heard_news(struct vsock *vsock)
{
	struct virtq *queue = &vsock->device.queues[EVENT];
	uint16_t offered;

	if (vsock->news == NEWS_NONE || !virtq_is_running(queue))
		return true;
	offered = virtq_watch_offers(queue);
	/* A driver that has never asked for events has to make do with the packets. */
	if (vsock->news == NEWS_DUE && offered)
		send_news(vsock, queue);
	else if (vsock->news == NEWS_DUE || offered != vsock->events_offered)
		vsock->news = NEWS_NONE;
	return vsock->news == NEWS_NONE;
}

static void serve_rx(struct vsock *vsock)
{
	struct virtq *queue = &vsock->device.queues[RX];
	int left = BATCHES_PER_TURN;
	struct vsock_batch batch;

	if (!guest_has_heard_news(vsock))
		return;
	virtq_begin_turn(queue);
	for (; left; left--) {
		struct vsock_connection *connection = vsock->nr_resets ? NULL : next_ready(vsock);

		if ((!vsock->nr_resets && !connection) || !virtq_pop(queue, &batch.first))
			break;
		if (batch.first.in.size <= VSOCK_HEADER_SIZE) {
			virtio_fail(&vsock->device, "a receive buffer has no room for data");
			break;
		}
		vsock_batch_begin(&batch, queue);
		if (connection)
			fill(vsock, connection, &batch);
		else
			vsock_batch_deliver(&batch, take_reset(vsock));
	}
	virtq_notify(queue);
	if (!left)
		virtio_kick(&vsock->device, RX);
}

static void on_sockets(void *opaque)
{
	struct epoll_event events[EVENTS_PER_TURN];
	struct vsock *vsock = opaque;
	int count;

	/* Under the lock, so that a reset cannot free what the events point to. */
	pthread_mutex_lock(&vsock->device.lock);
	count = vsock->device.started ? epoll_wait(vsock->sockets.fd, events, EVENTS_PER_TURN, 0) :
					0;
	for (int i = 0; i < count; i++) {
		struct vsock_connection *connection = events[i].data.ptr;

		if (connection) {
			vsock_connection_on_socket(connection, events[i].events);
			follow_up(vsock, connection);
		} else {
			accept_client(vsock);
		}
	}
	serve_rx(vsock);
	pthread_mutex_unlock(&vsock->device.lock);
}

static void vsock_kick(struct virtio_device *device, struct virtq *queue)
{
	if (queue->index != EVENT)
		traffic_note(&device->traffic, queue->index == TX ? EVENT_TX_KICKS : EVENT_RX_KICKS,
			     1);
	if (queue->index == TX)
		serve_tx(to_vsock(device));
	serve_rx(to_vsock(device));
}

/* Until now, clients have waited in the listener's backlog. */
static int vsock_start(struct virtio_device *device, struct error *err)
{
	return loop_add(device->host->loop, &to_vsock(device)->sockets, err);
}

static void drop_all(struct vsock *vsock)
{
	while (vsock->nr_connections)
		drop(vsock, vsock->connections[0]);
	vsock->nr_resets = 0;
	vsock->news = NEWS_NONE;
}

static void vsock_stop(struct virtio_device *device)
{
	loop_watch(device->host->loop, &to_vsock(device)->sockets, 0);
	drop_all(to_vsock(device));
}

static void snapshot_reset(struct vsock *vsock, struct virtio_vsock_hdr reset, struct state_io *io)
{
	uint64_t cid = state_value(io, 8, reset.src_cid);
	uint32_t host_port = (uint32_t)state_value(io, 4, reset.src_port);
	uint32_t guest_port = (uint32_t)state_value(io, 4, reset.dst_port);
	uint16_t type = (uint16_t)state_value(io, 2, reset.type);

	if (state_is_loaded(io))
		queue_reset(vsock, cid, host_port, guest_port, type);
}

/*
 * A connection is saved as the reset that will end it. The resets stay queued until the guest has
 * heard the news, so a snapshot that is taken before then has the news told again.
 */
static void vsock_snapshot(struct virtio_device *device, struct state_io *io)
{
	struct vsock *vsock = to_vsock(device);
	size_t count;

	state_begin(io, "VSCK");
	vsock->config.guest_cid = state_value(io, 4, vsock->config.guest_cid);
	state_u32(io, &vsock->next_port);
	if (state_is_loaded(io))
		drop_all(vsock);

	count = vsock->nr_resets;
	for (size_t i = 0; i < vsock->nr_connections; i++)
		count += vsock->connections[i]->state >= VSOCK_REQUESTED;
	count = state_count(io, count, ARRAY_SIZE(vsock->resets));
	for (size_t i = 0; i < vsock->nr_connections; i++) {
		const struct vsock_connection *connection = vsock->connections[i];
		const struct virtio_vsock_hdr reset = { VSOCK_HOST_CID, 0, connection->host_port,
							connection->guest_port,
							.type = VIRTIO_VSOCK_TYPE_STREAM };

		if (connection->state >= VSOCK_REQUESTED && !io->error) {
			snapshot_reset(vsock, reset, io);
			count--;
		}
	}
	for (size_t i = 0; i < count; i++)
		snapshot_reset(vsock,
			       vsock->resets[(vsock->first_reset + i) % ARRAY_SIZE(vsock->resets)],
			       io);
	if (state_is_loaded(io) && vsock->nr_resets)
		vsock->news = NEWS_DUE;
	state_end(io);
}

static void vsock_destroy(struct virtio_device *device)
{
	struct vsock *vsock = to_vsock(device);

	listener_close(&vsock->listener);
	close_fd(&vsock->sockets.fd);
	free(vsock);
}

static int open_sockets(struct vsock *vsock, const char *path, struct error *err)
{
	int ret = listener_open(&vsock->listener, path, err);

	if (ret < 0)
		return ret;
	vsock->sockets.fd = epoll_create1(EPOLL_CLOEXEC);
	if (vsock->sockets.fd < 0 || watch_listener(vsock, EPOLL_CTL_ADD) < 0)
		return error_errno(err, "cannot watch %s", path);
	return 0;
}

int virtio_vsock_create(struct virtio_device **device, const struct device_host *host,
			const char *path, struct error *err)
{
	static const struct virtio_ops ops = {
		.start = vsock_start,
		.stop = vsock_stop,
		.kick = vsock_kick,
		.snapshot = vsock_snapshot,
		.destroy = vsock_destroy,
	};
	struct vsock *vsock = calloc(1, sizeof(*vsock));

	if (!vsock)
		return error_no_memory(err);
	vsock->config.guest_cid = VSOCK_GUEST_CID;
	vsock->listener.fd = -1;
	vsock->sockets = (struct loop_source){ -1, on_sockets, vsock };
	vsock->device = (struct virtio_device){
		.ops = &ops,
		.name = "vsock device",
		.id = VIRTIO_ID_VSOCK,
		.nr_queues = NR_QUEUES,
		.queue_size = 256,
		.config = &vsock->config,
		.config_size = sizeof(vsock->config),
	};
	*device = &vsock->device;
	return virtio_init(*device, host, err) ?: open_sockets(vsock, path, err);
}

void virtio_vsock_set_cid(struct virtio_device *device, uint32_t cid)
{
	to_vsock(device)->config.guest_cid = cid;
}
