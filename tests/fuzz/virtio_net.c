// SPDX-License-Identifier: Apache-2.0
/*
 * virtio-net on two links. One is the real link to passt, with this file in passt's place: it
 * checks the framing of what it is sent, and that nothing there would reach the host's loopback.
 * The other has what only a tap has: offloads, and several queues.
 */
#include <arpa/inet.h>
#include <sys/socket.h>

#include "base/helper.h"
#include "devices/net/passt.h"
#include "devices/virtio/net.h"
#include "virtio.h"

#define GATEWAY	  0x0a000202
#define LINK_HOST 0x0a000210
#define NR_TAPS	  2

/* Offsets in a frame */
#define ETHER_TYPE     12
#define IP_LENGTH      (ETH_HLEN + 2)
#define IP_PROTOCOL    (ETH_HLEN + 9)
#define IP_SOURCE      (ETH_HLEN + 12)
#define IP_DESTINATION (ETH_HLEN + 16)
#define TRANSPORT      (ETH_HLEN + 20)
#define TCP_OFFSET     12 /* these two from its header */
#define TCP_FLAGS      13
#define TCP_SYN	       0x02
#define TCP_ACK	       0x10

static const uint8_t mac[ETH_ALEN] = { 2 };
static int peers[NR_TAPS];
static bool host_loopback, has_link_host;

/* What has come from the guest, and is not yet a whole frame */
static uint8_t stream[2 * NET_MAX_PACKET];
static size_t stream_size;

static void put_big(uint8_t *at, size_t size, uint64_t value)
{
	store_le(at, size, htobe64(value) >> (64 - 8 * size));
}

static uint64_t get_big(const uint8_t *at, size_t size)
{
	return be64toh(load_le(at, size)) >> (64 - 8 * size);
}

/* An IPv4 packet between addresses that matter to the filter, with one byte changed */
static uint32_t compose_frame(uint8_t *frame, struct fuzz_input *input)
{
	static const uint32_t addresses[] = { GATEWAY, LINK_HOST, INADDR_LOOPBACK, 0 };
	static const uint8_t protocols[] = { IPPROTO_UDP, IPPROTO_TCP, IPPROTO_ICMP, IPPROTO_SCTP };
	uint8_t how = fuzz_u8(input), place = fuzz_u8(input) % 64;

	put_big(frame + ETHER_TYPE, 2, how >> 6 == 3 ? ETH_P_ARP : ETH_P_IP);
	frame[ETH_HLEN] = 0x45;
	put_big(frame + IP_LENGTH, 2, 40);
	frame[TRANSPORT + TCP_OFFSET] = 5 << 4;
	frame[IP_PROTOCOL] = protocols[how % 4];
	put_big(frame + IP_SOURCE, 4, addresses[how >> 2 & 3]);
	put_big(frame + IP_DESTINATION, 4, addresses[how >> 4 & 3]);
	frame[TRANSPORT + 1] = frame[TRANSPORT + 3] = frame[TRANSPORT + TCP_FLAGS] = fuzz_u8(input);
	frame[place] = fuzz_u8(input);
	return (uint32_t)take_number(input) ^ 64;
}

static void check_frame(const uint8_t *frame, size_t size)
{
	size_t flags;

	fuzz_require(size >= ETH_HLEN);
	if (get_big(frame + ETHER_TYPE, 2) == ETH_P_ARP)
		return;
	fuzz_require(get_big(frame + ETHER_TYPE, 2) == ETH_P_IP && size >= TRANSPORT);
	fuzz_require(frame[IP_SOURCE] != 127 && frame[IP_DESTINATION] != 127);
	fuzz_require(get_big(frame + IP_DESTINATION, 4) != INADDR_ANY);
	fuzz_require(!has_link_host || get_big(frame + IP_DESTINATION, 4) != LINK_HOST);
	flags = ETH_HLEN + 4U * (frame[ETH_HLEN] & 15) + TCP_FLAGS;
	if (!host_loopback && get_big(frame + IP_DESTINATION, 4) == GATEWAY &&
	    frame[IP_PROTOCOL] == IPPROTO_TCP && flags < size)
		fuzz_require((frame[flags] & (TCP_SYN | TCP_ACK)) != TCP_SYN);
}

static void read_frames(void)
{
	ssize_t got;

	while ((got = recv(peers[0], stream + stream_size, sizeof(stream) - stream_size,
			   MSG_DONTWAIT)) > 0) {
		size_t at = 0, size;

		stream_size += (size_t)got;
		for (; stream_size - at >= 4; at += 4 + size) {
			size = get_big(stream + at, 4);
			fuzz_require(size <= NET_MAX_PACKET);
			if (size > stream_size - at - 4)
				break;
			check_frame(stream + at + 4, size);
		}
		stream_size -= at;
		memmove(stream, stream + at, stream_size);
	}
}

static void make_small(int socket)
{
	fuzz_require(setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ 0 }, sizeof(int)) == 0);
}

#define WRAP(name) __typeof__(name) __wrap_##name
WRAP(helper_find);
WRAP(helper_start);
WRAP(helper_wait);

bool __wrap_helper_find(char path[PATH_MAX], const char *name, const char *const *places)
{
	path[0] = '\0';
	return true;
}

/* Its first answer is an empty frame. */
int __wrap_helper_start(struct helper *helper, const struct helper_command *command,
			struct error *err)
{
	peers[0] = dup(command->fds[0]);
	fuzz_require(write(peers[0], &(uint32_t){ 0 }, 4) == 4);
	return 0;
}

bool __wrap_helper_wait(const struct helper *helper, int timeout_ms)
{
	return false;
}

static struct virtio_device *create(const struct device_host *host, struct net_link *link)
{
	struct virtio_device *device;
	struct error err;

	fuzz_require(virtio_net_create(&device, host, link, mac, &err) == 0);
	return device;
}

/* metadata.c looks inside the link host. This is about the way there and back. */
static int want_more(void *opaque, const char *received, size_t size, char **reply,
		     size_t *reply_size)
{
	return 0;
}

static struct virtio_device *create_passt(const struct device_host *host, struct fuzz_input *input)
{
	uint8_t how = fuzz_u8(input);
	const struct net_spec spec = { NET_USER, .host_loopback = how & 1 };
	const struct net_address address = { .gateway = { htonl(GATEWAY) } };
	struct virtio_device *device;
	struct net_link *link;
	struct error err;

	host_loopback = spec.host_loopback;
	has_link_host = how & 2;
	stream_size = 0;
	peers[1] = -1;
	fuzz_require(passt_open(&link, &spec, &address, host->loop, &err) == 0);
	make_small(link->fds[0]);
	device = create(host, link);
	if (has_link_host)
		fuzz_require(virtio_net_add_link_host(device, (struct in_addr){ htonl(LINK_HOST) },
						      (struct tcp_service){ want_more },
						      &err) == 0);
	return device;
}

static void compose(struct guest_request *request, uint16_t queue, struct fuzz_input *input)
{
	if (queue % 2) {
		request->out_size = (uint32_t)NET_HEADER_SIZE +
				    compose_frame(request->bytes + NET_HEADER_SIZE, input);
		return;
	}
	/* This suits the control queue too, whose number depends on the features. */
	request->out_size = (uint32_t)take_bytes(input, request->bytes, 15);
	request->in_size = (uint32_t)take_number(input) ^ 64;
}

static void transmit(int peer, const void *data, size_t size)
{
	send(peer, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void act_as_passt(struct virtio_device *device, struct fuzz_input *input)
{
	static uint8_t bytes[NET_MAX_PACKET];
	uint32_t size;

	switch (fuzz_u8(input) % 8) {
	case 0 ... 3:
		memset(bytes, 0, 128);
		size = compose_frame(bytes + 4, input);
		put_big(bytes, 4, size);
		transmit(peers[0], bytes, min_u64(4ULL + size, sizeof(bytes)));
		break;
	case 4:
		transmit(peers[0], bytes, take_bytes(input, bytes, 128));
		break;
	case 5:
		shutdown(peers[0], fuzz_u8(input) % 3);
		break;
	default:
		read_frames();
	}
}

static void close_peers(void)
{
	for (int i = 0; i < NR_TAPS; i++)
		close_fd(&peers[i]);
}

static void finish_passt(void)
{
	read_frames();
	close_peers();
}

static ssize_t tap_receive(struct net_link *link, unsigned int queue,
			   uint8_t packet[NET_MAX_PACKET])
{
	ssize_t got;

	fuzz_require(queue < NR_TAPS);
	got = recv(link->fds[queue], packet, NET_MAX_PACKET, 0);
	return got < 0 ? last_errno() : got ?: -EPIPE;
}

static bool tap_send(struct net_link *link, unsigned int queue, struct iov *packet)
{
	const struct msghdr message = { .msg_iov = packet->pieces, .msg_iovlen = packet->count };

	fuzz_require(queue < NR_TAPS && packet->size <= NET_MAX_PACKET);
	return sendmsg(link->fds[queue], &message, MSG_NOSIGNAL) >= 0 || errno != EAGAIN;
}

static void tap_set_offloads(struct net_link *link, uint64_t features)
{
	fuzz_require(!(features & ~GENMASK(VIRTIO_NET_F_GUEST_ECN, VIRTIO_NET_F_GUEST_CSUM)));
}

static void tap_set_queues(struct net_link *link, unsigned int count)
{
	fuzz_require(count >= 1 && count <= NR_TAPS);
}

static void tap_explain(struct net_link *link, int code, struct error *err)
{
	error_format_code(err, code, "the tap has gone");
}

static void tap_destroy(struct net_link *link)
{
	for (int i = 0; i < NR_TAPS; i++)
		close_fd(&link->fds[i]);
}

static struct virtio_device *create_tap(const struct device_host *host, struct fuzz_input *input)
{
	static const struct net_link_ops ops = { tap_receive,	 tap_send,    tap_set_offloads,
						 tap_set_queues, tap_explain, tap_destroy };
	static struct net_link link;

	link = (struct net_link){ &ops, .nr_queues = NR_TAPS };
	for (int i = 0; i < NR_TAPS; i++) {
		int ends[2];

		fuzz_require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
		make_small(ends[0]);
		link.fds[i] = ends[0];
		peers[i] = ends[1];
	}
	return create(host, &link);
}

static void act_as_tap(struct virtio_device *device, struct fuzz_input *input)
{
	static uint8_t packet[NET_MAX_PACKET];
	uint8_t how = fuzz_u8(input), ignored;
	int peer = peers[how % NR_TAPS];

	if (how < 0xc0) {
		packet[offsetof(struct virtio_net_hdr_v1, flags)] = how >> 1 & 3;
		packet[offsetof(struct virtio_net_hdr_v1, gso_type)] = fuzz_u8(input);
		transmit(peer, packet, min_u64(take_number(input) ^ 64, sizeof(packet)));
	} else if (how < 0xf0) {
		while (recv(peer, &ignored, 1, 0) > 0)
			continue;
	} else {
		shutdown(peer, SHUT_RDWR);
	}
}

const struct guest_device guest_passt = { create_passt, compose, act_as_passt,
					  .finish = finish_passt };
const struct guest_device guest_tap = { create_tap, compose, act_as_tap, .finish = close_peers };
