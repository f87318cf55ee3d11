// SPDX-License-Identifier: Apache-2.0
/*
 * Section 5.1 of the virtio 1.2 specification.
 *
 * Neither side can make a backlog here. A packet for the guest is read into one buffer, and while
 * it waits there for the guest's buffers, the link is not read. A packet that the link has no room
 * for stays in the guest's queue. A packet that a limiter holds up waits in the same places.
 */
#include "devices/virtio/net.h"

#define QUEUE_SIZE	 256
#define PACKETS_PER_TURN 64

#define GUEST_OFFLOADS                                                 \
	(BIT(VIRTIO_NET_F_GUEST_CSUM) | BIT(VIRTIO_NET_F_GUEST_TSO4) | \
	 BIT(VIRTIO_NET_F_GUEST_TSO6) | BIT(VIRTIO_NET_F_GUEST_ECN))
#define HOST_OFFLOADS                                                                         \
	(BIT(VIRTIO_NET_F_CSUM) | BIT(VIRTIO_NET_F_HOST_TSO4) | BIT(VIRTIO_NET_F_HOST_TSO6) | \
	 BIT(VIRTIO_NET_F_HOST_ECN))

struct pair {
	struct net *net;
	unsigned int index;
	struct loop_source source;
	uint32_t watched;
	bool link_full;
	bool is_local; /* the packet that waits is the link host's */
	size_t size;   /* of the packet that waits, or 0 */
	uint8_t packet[NET_MAX_PACKET];
};

struct net {
	struct virtio_device device;
	struct virtio_net_config config;
	struct net_link *link;
	struct link_host *link_host; /* or NULL; it talks on the first pair */
	unsigned int nr_active;	     /* pairs that receive; 0 until the driver is ready */
	uint64_t offloads;
	struct pair pairs[];
};

static struct net *to_net(struct virtio_device *device)
{
	return container_of(device, struct net, device);
}

static struct virtq *rx_queue(const struct pair *pair)
{
	return &pair->net->device.queues[(size_t)2 * pair->index];
}

static struct virtq *tx_queue(const struct pair *pair)
{
	return rx_queue(pair) + 1;
}

static void note(struct net *net, enum traffic_event event, uint64_t amount)
{
	traffic_note(&net->device.traffic, event, amount);
}

static bool is_up(const struct net *net)
{
	return net->config.status & VIRTIO_NET_S_LINK_UP;
}

static bool is_receiving(const struct pair *pair)
{
	return pair->index < pair->net->nr_active && is_up(pair->net);
}

/* A pair that waits for the guest is not watched at all, since epoll always reports a hang-up. */
static void watch(struct pair *pair)
{
	struct net *net = pair->net;
	uint32_t events = 0;

	if (is_receiving(pair) && !pair->size)
		events |= EPOLLIN;
	if (is_receiving(pair) && pair->link_full)
		events |= EPOLLOUT;
	if (events == pair->watched)
		return;
	if (loop_watch(net->device.host->loop, &pair->source, events) < 0)
		virtio_fail(&net->device, "the host cannot watch its link");
	else
		pair->watched = events;
}

static void lose_link(struct net *net, int code)
{
	struct error err;

	net->link->ops->explain(net->link, code, &err);
	log_warning(net->device.host->log, "the guest has lost its network: %s", err.text);
	net->config.status = 0;
	virtio_config_changed(&net->device);
	for (unsigned int i = 0; i < net->link->nr_queues; i++)
		watch(&net->pairs[i]);
}

/* Put one byte, and return its place so that it can be changed later. */
static uint8_t *reserve_byte(struct iov *iov)
{
	uint8_t *byte = iov->pieces[0].iov_base;

	iov_skip(iov, 1);
	return byte;
}

/* Copy the waiting packet to the guest, or drop it if it can never fit. False if it must wait. */
static bool deliver(struct pair *pair)
{
	struct virtio_device *device = &pair->net->device;
	struct virtq *queue = rx_queue(pair);
	unsigned int most =
		virtio_has_feature(device, VIRTIO_NET_F_MRG_RXBUF) ? queue->state.size : 1;
	struct vring_used_elem used[QUEUE_SIZE];
	uint8_t *num_buffers[2] = { NULL, NULL };
	struct virtq_chain chain;
	uint16_t count = 0;

	for (size_t done = 0; !count || done < pair->size; done += used[count++].len) {
		size_t length, header = count ? 0 : NET_HEADER_SIZE;

		if (count == most || !virtq_pop(queue, &chain)) {
			virtq_unpop(queue, count);
			note(pair->net, EVENT_STARVATIONS, count != most);
			return count == most;
		}
		if (chain.in.size < NET_HEADER_SIZE) {
			virtio_fail(device, "a receive buffer is smaller than a header");
			return false;
		}
		length = min_u64(chain.in.size, pair->size - done);
		used[count] = (struct vring_used_elem){ chain.head, (uint32_t)length };
		if (header) {
			iov_put(&chain.in, pair->packet,
				offsetof(struct virtio_net_hdr_v1, num_buffers));
			num_buffers[0] = reserve_byte(&chain.in);
			num_buffers[1] = reserve_byte(&chain.in);
		}
		iov_put(&chain.in, pair->packet + done + header, length - header);
	}
	*num_buffers[0] = (uint8_t)count;
	*num_buffers[1] = (uint8_t)(count >> 8);
	for (uint16_t i = 0; i < count; i++)
		virtq_push(queue, (uint16_t)used[i].id, used[i].len);
	return true;
}

/* The link may hold packets from before the guest turned an offload off. */
static bool adapt_header(const struct net *net, uint8_t *packet)
{
	uint8_t *flags = &packet[offsetof(struct virtio_net_hdr_v1, flags)];
	uint8_t gso = packet[offsetof(struct virtio_net_hdr_v1, gso_type)];
	uint64_t needs = 0;

	if (*flags & VIRTIO_NET_HDR_F_NEEDS_CSUM)
		needs |= BIT(VIRTIO_NET_F_GUEST_CSUM);
	if (gso)
		needs |= (gso & ~VIRTIO_NET_HDR_GSO_ECN) == VIRTIO_NET_HDR_GSO_TCPV4 ?
				 BIT(VIRTIO_NET_F_GUEST_TSO4) :
				 BIT(VIRTIO_NET_F_GUEST_TSO6);
	if (!(net->offloads & BIT(VIRTIO_NET_F_GUEST_CSUM)))
		*flags = 0;
	return !(needs & ~net->offloads);
}

static bool fetch_local(struct pair *pair)
{
	struct net *net = pair->net;
	uint64_t now = clock_now_ns(), deadline;
	size_t size = link_host_produce(net->link_host, pair->packet + NET_HEADER_SIZE, now);
	const struct link_host_counts counts = link_host_take_counts(net->link_host);

	note(net, EVENT_CONNECTS, counts.opened);
	note(net, EVENT_CLOSES, counts.closed);
	if (size) {
		memset(pair->packet, 0, NET_HEADER_SIZE);
		pair->size = NET_HEADER_SIZE + size;
		note(net, EVENT_METADATA_RX_FRAMES, 1);
		note(net, EVENT_METADATA_RX_BYTES, size);
	} else if ((deadline = link_host_deadline(net->link_host))) {
		virtio_set_alarm(&net->device, deadline - min_u64(deadline, now));
	}
	return size;
}

/* Have a packet wait, unless it is to be dropped. False if the link has no more. */
static bool fetch(struct pair *pair)
{
	struct net *net = pair->net;
	ssize_t size;

	pair->is_local = net->link_host && pair->index == 0 && fetch_local(pair);
	if (pair->is_local)
		return true;
	size = net->link->ops->receive(net->link, pair->index, pair->packet);
	if (size < 0 && size != -EAGAIN)
		lose_link(net, (int)size);
	if (size > (ssize_t)NET_HEADER_SIZE && adapt_header(net, pair->packet))
		pair->size = (size_t)size;
	else if (size != -EAGAIN)
		note(net, EVENT_RX_ERRORS, 1);
	return size >= 0;
}

/* Pass the waiting packet through the limiter, and on. False if it must wait. */
static bool pass_on(struct pair *pair)
{
	struct virtio_flow *flow = &pair->net->device.traffic.rx;
	size_t frame = pair->size - NET_HEADER_SIZE;

	if (pair->is_local)
		return deliver(pair);
	if (!virtq_admit(rx_queue(pair), flow, frame))
		return false;
	if (!deliver(pair)) {
		virtq_keep_admission(rx_queue(pair));
		return false;
	}
	traffic_count(flow, frame);
	return true;
}

static void receive(struct pair *pair)
{
	int left = PACKETS_PER_TURN;

	virtq_begin_turn(rx_queue(pair));
	for (; left && is_receiving(pair); left--) {
		if ((!pair->size && !fetch(pair)) || (pair->size && !pass_on(pair)))
			break;
		pair->size = 0;
	}
	virtq_notify(rx_queue(pair));
	/* A link that reads ahead may have more, with a descriptor that is not readable. */
	if (!left)
		virtio_kick(&pair->net->device, rx_queue(pair)->index);
}

/* Only for a counter, so it does not matter that the guest can change the frame meanwhile. */
static bool is_spoofed(const struct net *net, const struct iov *packet)
{
	size_t skip = NET_HEADER_SIZE + offsetof(struct ethhdr, h_source);
	const struct iovec *piece = packet->pieces;

	for (; skip >= piece->iov_len; piece++)
		skip -= piece->iov_len;
	return memcmp((const uint8_t *)piece->iov_base + skip, net->config.mac,
		      min_u64(piece->iov_len - skip, ETH_ALEN)) != 0;
}

/* False if @packet must wait, for the limiter or for the link. */
static bool send_to_link(struct pair *pair, struct iov *packet)
{
	struct virtio_flow *flow = &pair->net->device.traffic.tx;
	struct net_link *link = pair->net->link;
	size_t frame = packet->size - NET_HEADER_SIZE;
	bool spoofed = is_spoofed(pair->net, packet);
	uint64_t begin_ns;

	if (!virtq_admit(tx_queue(pair), flow, frame))
		return false;
	begin_ns = pair->net->device.host->is_timed ? clock_now_ns() : 0;
	link->has_dropped = false;
	if (!link->ops->send(link, pair->index, packet)) {
		virtq_keep_admission(tx_queue(pair));
		pair->link_full = true;
		return false;
	}
	if (begin_ns)
		latency_add(&flow->latency, clock_now_ns() - begin_ns);
	note(pair->net, EVENT_SPOOFED, spoofed);
	note(pair->net, EVENT_TX_ERRORS, link->has_dropped);
	traffic_count(flow, frame);
	return true;
}

/* The link gets the copy of the headers that was looked at, and not what the guest has now. */
static bool send_or_respond(struct pair *pair, struct iov *packet)
{
	struct net *net = pair->net;
	uint8_t copy[NET_HEADER_SIZE + LINK_HOST_MAX_FRAME], *frame = copy + NET_HEADER_SIZE;
	size_t size = packet->size, head = min_u64(size, NET_HEADER_SIZE + FRAME_HEAD_SIZE);
	struct iovec pieces[1 + VIRTQ_MAX_PIECES];

	iov_take(packet, copy, head);
	if (!link_host_claims(net->link_host, frame, head - NET_HEADER_SIZE)) {
		pieces[0] = (struct iovec){ copy, head };
		memcpy(pieces + 1, packet->pieces, packet->count * sizeof(pieces[0]));
		return send_to_link(pair, &(struct iov){ pieces, packet->count + 1, size });
	}
	note(net, EVENT_METADATA_TX_FRAMES, 1);
	if (size <= sizeof(copy)) {
		iov_take(packet, copy + head, size - head);
		link_host_take(net->link_host, frame, size - NET_HEADER_SIZE, clock_now_ns());
		virtio_kick(&net->device, rx_queue(net->pairs)->index);
	}
	return true;
}

/* Send or drop @packet. False if it must wait. */
static bool send_packet(struct pair *pair, struct iov *packet)
{
	bool is_malformed =
		packet->size < NET_HEADER_SIZE + ETH_HLEN || packet->size > NET_MAX_PACKET;

	note(pair->net, EVENT_MALFORMED, is_malformed);
	if (is_malformed || !is_receiving(pair))
		return true;
	return pair->net->link_host ? send_or_respond(pair, packet) : send_to_link(pair, packet);
}

static void transmit(struct pair *pair)
{
	struct virtq *queue = tx_queue(pair);
	int left = PACKETS_PER_TURN;
	struct virtq_chain chain;

	pair->link_full = false;
	for (; left && virtq_pop(queue, &chain); left--) {
		if (!send_packet(pair, &chain.out)) {
			virtq_unpop(queue, 1);
			break;
		}
		virtq_push(queue, chain.head, 0);
	}
	virtq_notify(queue);
	if (!left)
		virtio_kick(&pair->net->device, queue->index);
}

static void on_link_ready(void *opaque)
{
	struct pair *pair = opaque;

	pthread_mutex_lock(&pair->net->device.lock);
	note(pair->net, EVENT_LINK_EVENTS, 1);
	if (pair->link_full)
		transmit(pair);
	receive(pair);
	watch(pair);
	pthread_mutex_unlock(&pair->net->device.lock);
}

static void set_active(struct net *net, unsigned int count)
{
	net->nr_active = count;
	if (net->link->nr_queues > 1)
		net->link->ops->set_queues(net->link, count ?: 1);
	for (struct pair *pair = net->pairs; pair < net->pairs + net->link->nr_queues; pair++) {
		if (pair->index >= count) {
			/* Whatever waits to be sent there is dropped. */
			if (pair->link_full)
				virtio_kick(&net->device, tx_queue(pair)->index);
			pair->size = 0;
			pair->link_full = false;
		}
		watch(pair);
	}
}

static void set_offloads(struct net *net, uint64_t offloads)
{
	if (net->link->ops->set_offloads && offloads != net->offloads)
		net->link->ops->set_offloads(net->link, offloads);
	net->offloads = offloads;
}

static bool run_command(struct net *net, struct iov *command)
{
	const struct virtio_device *device = &net->device;
	struct virtio_net_ctrl_hdr header;
	uint64_t offloads;
	uint16_t pairs;

	if (!iov_take(command, &header, sizeof(header)))
		return false;
	if (header.class == VIRTIO_NET_CTRL_MQ && header.cmd == VIRTIO_NET_CTRL_MQ_VQ_PAIRS_SET &&
	    virtio_has_feature(device, VIRTIO_NET_F_MQ) &&
	    iov_take(command, &pairs, sizeof(pairs)) && pairs && pairs <= net->link->nr_queues) {
		set_active(net, pairs);
		return true;
	}
	if (header.class == VIRTIO_NET_CTRL_GUEST_OFFLOADS &&
	    header.cmd == VIRTIO_NET_CTRL_GUEST_OFFLOADS_SET &&
	    iov_take(command, &offloads, sizeof(offloads)) &&
	    !(offloads & ~(device->state.driver_features & GUEST_OFFLOADS))) {
		set_offloads(net, offloads);
		return true;
	}
	return false;
}

/* Reconfiguring a tap can take milliseconds, so other devices get a turn after each command. */
static void control(struct net *net, struct virtq *queue)
{
	struct virtq_chain chain;
	uint8_t answer;

	if (!virtq_pop(queue, &chain))
		return;
	answer = run_command(net, &chain.out) ? VIRTIO_NET_OK : VIRTIO_NET_ERR;
	virtq_push(queue, chain.head, iov_put(&chain.in, &answer, sizeof(answer)));
	virtq_notify(queue);
	virtio_kick(&net->device, queue->index);
}

static void net_kick(struct virtio_device *device, struct virtq *queue)
{
	struct net *net = to_net(device);
	/* The control queue follows the pairs that the driver knows of. */
	unsigned int nr_pairs =
		virtio_has_feature(device, VIRTIO_NET_F_MQ) ? net->link->nr_queues : 1;
	struct pair *pair;

	if (queue->index == 2 * nr_pairs)
		control(net, queue);
	if (queue->index >= 2 * nr_pairs)
		return;
	pair = &net->pairs[queue->index / 2];
	if (queue == rx_queue(pair)) {
		note(net, EVENT_RX_KICKS, 1);
		receive(pair);
	} else {
		uint16_t before = queue->state.next_avail;

		transmit(pair);
		note(net, EVENT_TX_KICKS, 1);
		note(net, EVENT_EMPTY_KICKS, queue->state.next_avail == before);
	}
	watch(pair);
}

static int net_start(struct virtio_device *device, struct error *err)
{
	set_offloads(to_net(device), device->state.driver_features & GUEST_OFFLOADS);
	set_active(to_net(device), 1);
	return 0;
}

static void net_stop(struct virtio_device *device)
{
	set_active(to_net(device), 0);
	set_offloads(to_net(device), 0);
	link_host_reset(to_net(device)->link_host);
}

/* A packet that waits is lost, as on a cable that was pulled. */
static void net_snapshot(struct virtio_device *device, struct state_io *io)
{
	struct net *net = to_net(device);
	uint64_t offloads = net->offloads;
	bool was_up = is_up(net);
	unsigned int nr_active;

	state_begin(io, "ETHR");
	state_bytes(io, net->config.mac, ETH_ALEN);
	state_bool(io, &was_up);
	state_u64(io, &offloads);
	nr_active = (unsigned int)state_count(io, net->nr_active, net->link->nr_queues);
	state_check(io, !(offloads & ~(device->features & GUEST_OFFLOADS)) &&
				(nr_active != 0) == device->started);
	if (state_is_loaded(io)) {
		link_host_reset(net->link_host);
		set_offloads(net, offloads);
		if (nr_active != net->nr_active)
			set_active(net, nr_active);
		if (was_up != is_up(net))
			virtio_config_changed(device);
	}
	state_end(io);
}

static void net_destroy(struct virtio_device *device)
{
	struct net *net = to_net(device);

	link_host_destroy(net->link_host);
	net->link->ops->destroy(net->link);
	free(net);
}

static uint64_t features_for(const struct net_link *link)
{
	uint64_t features = BIT(VIRTIO_NET_F_MAC) | BIT(VIRTIO_NET_F_STATUS) |
			    BIT(VIRTIO_NET_F_MRG_RXBUF) | BIT(VIRTIO_NET_F_CTRL_VQ);

	if (link->ops->set_offloads)
		features |= GUEST_OFFLOADS | HOST_OFFLOADS | BIT(VIRTIO_NET_F_CTRL_GUEST_OFFLOADS);
	if (link->nr_queues > 1)
		features |= BIT(VIRTIO_NET_F_MQ);
	if (link->mtu)
		features |= BIT(VIRTIO_NET_F_MTU);
	return features;
}

int virtio_net_create(struct virtio_device **device, const struct device_host *host,
		      struct net_link *link, const uint8_t mac[ETH_ALEN], struct error *err)
{
	static const struct virtio_ops ops = {
		.start = net_start,
		.stop = net_stop,
		.kick = net_kick,
		.snapshot = net_snapshot,
		.destroy = net_destroy,
	};
	struct net *net = calloc(1, sizeof(*net) + link->nr_queues * sizeof(net->pairs[0]));

	if (!net) {
		link->ops->destroy(link);
		return error_no_memory(err);
	}
	net->link = link;
	memcpy(net->config.mac, mac, ETH_ALEN);
	net->config.status = VIRTIO_NET_S_LINK_UP;
	net->config.max_virtqueue_pairs = (uint16_t)link->nr_queues;
	net->config.mtu = link->mtu;
	for (unsigned int i = 0; i < link->nr_queues; i++) {
		struct pair *pair = &net->pairs[i];

		pair->net = net;
		pair->index = i;
		pair->source = (struct loop_source){ link->fds[i], on_link_ready, pair };
	}
	net->device = (struct virtio_device){
		.ops = &ops,
		.name = "network interface",
		.id = VIRTIO_ID_NET,
		.features = features_for(link),
		.nr_queues = (uint16_t)(2 * link->nr_queues + 1),
		.queue_size = QUEUE_SIZE,
		.config = &net->config,
		.config_size = offsetof(struct virtio_net_config, speed),
	};
	*device = &net->device;
	return virtio_init(*device, host, err);
}

int virtio_net_add_link_host(struct virtio_device *device, struct in_addr address,
			     struct tcp_service service, struct error *err)
{
	struct net *net = to_net(device);

	net->link_host = link_host_create(address, service);
	return net->link_host ? virtio_need_alarm(device, err) : error_no_memory(err);
}
