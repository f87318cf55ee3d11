// SPDX-License-Identifier: Apache-2.0
/* Section 5.3 of the virtio 1.2 specification. */
#include "devices/virtio/console.h"

#include <assert.h>
#include <linux/virtio_console.h>
#include <sys/socket.h>

/* Queues come in pairs. The pair for control messages is between those of ports 0 and 1. */
#define CONTROL_PAIR 1
enum {
	RECEIVE,
	TRANSMIT
};

/* What the guest has yet to be told of a port, in this order. As bits, they cannot pile up. */
enum news {
	NEWS_ADDED,
	NEWS_NAME,
	NEWS_OPEN,
	NEWS_CLOSED,
};

struct port {
	struct console *console;
	const char *name;
	struct loop_source socket;
	struct virtq *queues;
	bool host_closed;

	/* Zero after a reset */
	uint64_t news;
	bool guest_open, guest_closing;
	size_t sent;	 /* of the first request in the transmit queue */
	uint32_t events; /* that the loop watches for */
};

struct console {
	struct virtio_device device;
	struct virtio_console_config config;
	struct port ports[CONSOLE_MAX_PORTS];
};

static struct console *to_console(struct virtio_device *device)
{
	return container_of(device, struct console, device);
}

static struct virtq *control_queue(struct console *console, unsigned int direction)
{
	return &console->device.queues[2 * CONTROL_PAIR + direction];
}

static uint32_t write_news(struct iov *to, uint32_t id, const struct port *port, enum news news)
{
	static const uint16_t events[] = {
		[NEWS_ADDED] = VIRTIO_CONSOLE_PORT_ADD,
		[NEWS_NAME] = VIRTIO_CONSOLE_PORT_NAME,
		[NEWS_OPEN] = VIRTIO_CONSOLE_PORT_OPEN,
		[NEWS_CLOSED] = VIRTIO_CONSOLE_PORT_OPEN,
	};
	const struct virtio_console_control message = { id, events[news], news != NEWS_CLOSED };
	size_t room = to->size;

	if (iov_put(to, &message, sizeof(message)) && news == NEWS_NAME)
		iov_put(to, port->name, strlen(port->name));
	return (uint32_t)(room - to->size);
}

static void send_news(struct console *console)
{
	struct virtq *queue = control_queue(console, RECEIVE);
	struct virtq_chain chain;

	for (uint32_t id = 0; id < console->config.max_nr_ports; id++) {
		struct port *port = &console->ports[id];

		while (port->news && virtq_pop(queue, &chain)) {
			enum news news = (enum news)__builtin_ctzll(port->news);

			port->news &= ~BIT(news);
			virtq_push(queue, chain.head, write_news(&chain.in, id, port, news));
		}
		if (port->news)
			break;
	}
	virtq_notify(queue);
}

static void close_host_side(struct port *port)
{
	if (!port->host_closed)
		port->news |= BIT(NEWS_CLOSED);
	port->host_closed = true;
}

/* This and transmit() return the events to wait for. */
static uint32_t receive(struct port *port)
{
	struct virtq *queue = &port->queues[RECEIVE];
	struct virtq_chain chain;

	/* Linux throws away what comes for a port that is not open. */
	while (port->guest_open && !port->host_closed && virtq_pop(queue, &chain)) {
		struct msghdr message = { .msg_iov = chain.in.pieces,
					  .msg_iovlen = chain.in.count };
		ssize_t got = chain.in.size ? recvmsg(port->socket.fd, &message, MSG_DONTWAIT) : 0;

		if (got > 0 || !chain.in.size) {
			virtq_push(queue, chain.head, (uint32_t)got);
			continue;
		}
		virtq_unpop(queue, 1);
		if (got < 0 && errno == EAGAIN)
			return EPOLLIN;
		close_host_side(port);
	}
	return 0;
}

/* Returns false if the socket has no room for all of @data. */
static bool send_request(struct port *port, struct iov *data)
{
	struct msghdr message = { 0 };
	ssize_t sent;

	if (!iov_skip(data, port->sent) || !data->size)
		return true;
	message.msg_iov = data->pieces;
	message.msg_iovlen = data->count;
	sent = sendmsg(port->socket.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0 && errno != EAGAIN) {
		close_host_side(port);
		return true;
	}
	port->sent += sent > 0 ? (size_t)sent : 0;
	return sent == (ssize_t)data->size;
}

static uint32_t transmit(struct port *port)
{
	struct virtq *queue = &port->queues[TRANSMIT];
	struct virtq_chain chain;

	while (virtq_pop(queue, &chain)) {
		if (!send_request(port, &chain.out)) {
			virtq_unpop(queue, 1);
			return EPOLLOUT;
		}
		port->sent = 0;
		virtq_push(queue, chain.head, 0);
	}
	if (!port->guest_closing)
		return 0;
	/* The queue may only have had its turn, and then a kick follows. */
	if (virtq_pop(queue, &chain)) {
		virtq_unpop(queue, 1);
		virtio_kick(queue->device, queue->index);
	} else {
		shutdown(port->socket.fd, SHUT_WR);
		port->guest_closing = false;
	}
	return 0;
}

static void watch(struct port *port, uint32_t events)
{
	struct virtio_device *device = &port->console->device;

	if (events != port->events && loop_watch(device->host->loop, &port->socket, events) < 0)
		virtio_fail(device, "the host cannot watch a port");
	else
		port->events = events;
}

static void serve(struct port *port)
{
	uint32_t events = transmit(port);

	watch(port, events | receive(port));
	virtq_notify(&port->queues[RECEIVE]);
	virtq_notify(&port->queues[TRANSMIT]);
}

static void obey(struct console *console, const struct virtio_console_control *message)
{
	uint32_t nr_ports = console->config.max_nr_ports;
	struct port *port = message->id < nr_ports ? &console->ports[message->id] : NULL;

	if (message->event == VIRTIO_CONSOLE_DEVICE_READY && message->value) {
		for (uint32_t id = 0; id < nr_ports; id++)
			console->ports[id].news |= BIT(NEWS_ADDED);
	} else if (message->event == VIRTIO_CONSOLE_PORT_READY && message->value && port) {
		port->news |= BIT(NEWS_NAME) | (port->host_closed ? 0 : BIT(NEWS_OPEN));
	} else if (message->event == VIRTIO_CONSOLE_PORT_OPEN && port) {
		port->guest_open = message->value;
		port->guest_closing = !message->value;
		virtio_kick(&console->device, port->queues[TRANSMIT].index);
	}
}

static void read_control(struct console *console, struct virtq *queue)
{
	struct virtio_console_control message;
	struct virtq_chain chain;

	while (virtq_pop(queue, &chain)) {
		if (iov_take(&chain.out, &message, sizeof(message)))
			obey(console, &message);
		virtq_push(queue, chain.head, 0);
	}
	virtq_notify(queue);
}

static void console_kick(struct virtio_device *device, struct virtq *queue)
{
	struct console *console = to_console(device);
	unsigned int pair = queue->index / 2;

	if (pair != CONTROL_PAIR)
		serve(&console->ports[pair ? pair - 1 : 0]);
	else if (queue == control_queue(console, TRANSMIT))
		read_control(console, queue);
	send_news(console);
}

static void on_socket(void *opaque)
{
	struct port *port = opaque;
	struct virtio_device *device = &port->console->device;

	pthread_mutex_lock(&device->lock);
	if (device->started)
		console_kick(device, port->queues);
	pthread_mutex_unlock(&device->lock);
}

/* A driver that knows nothing of ports has the first, which is always open. */
static int console_start(struct virtio_device *device, struct error *err)
{
	to_console(device)->ports[0].guest_open =
		!virtio_has_feature(device, VIRTIO_CONSOLE_F_MULTIPORT);
	return 0;
}

static void console_stop(struct virtio_device *device)
{
	struct console *console = to_console(device);

	for (uint32_t id = 0; id < console->config.max_nr_ports; id++) {
		struct port *port = &console->ports[id];

		watch(port, 0);
		port->news = 0;
		port->guest_open = port->guest_closing = false;
		port->sent = 0;
	}
}

static void console_destroy(struct virtio_device *device)
{
	free(to_console(device));
}

int virtio_console_create(struct virtio_device **device, const struct device_host *host,
			  const struct console_port_config *ports, unsigned int nr_ports,
			  struct error *err)
{
	static const struct virtio_ops ops = {
		.start = console_start,
		.stop = console_stop,
		.kick = console_kick,
		.destroy = console_destroy,
	};
	struct console *console = calloc(1, sizeof(*console));
	int ret;

	assert(nr_ports >= 1 && nr_ports <= CONSOLE_MAX_PORTS);
	if (!console)
		return error_no_memory(err);
	console->config.max_nr_ports = nr_ports;
	console->device = (struct virtio_device){
		.ops = &ops,
		.name = "console",
		.id = VIRTIO_ID_CONSOLE,
		.features = BIT(VIRTIO_CONSOLE_F_MULTIPORT),
		.nr_queues = (uint16_t)(2 * (nr_ports + 1)),
		/* Linux puts a page into every slot of every receive queue as it starts. */
		.queue_size = 16,
		.config = &console->config,
		.config_size = sizeof(console->config),
	};
	*device = &console->device;
	ret = virtio_init(*device, host, err);
	for (unsigned int id = 0; ret == 0 && id < nr_ports; id++) {
		console->ports[id] = (struct port){
			.console = console,
			.name = ports[id].name,
			.socket = { ports[id].socket, on_socket, &console->ports[id] },
			.queues = &console->device.queues[id ? 2 * (id + 1) : 0],
		};
	}
	return ret;
}
