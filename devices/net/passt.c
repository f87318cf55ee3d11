// SPDX-License-Identifier: Apache-2.0
#include "devices/net/passt.h"

#include <arpa/inet.h>
#include <net/if_arp.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/helper.h"
#include "base/patience.h"
#include "devices/net/loopback_filter.h"
#include "devices/net/stream.h"

/*
 * With no offloads, large frames are what makes TCP fast. At this size a Unix socket still takes a
 * frame whole or not at all, and Debian 12's passt loses its place if one arrives in three parts.
 */
#define MTU	      32000
#define START_SECONDS 60
#define EXIT_WAIT_MS  1000

struct passt {
	struct net_link link;
	struct helper helper;
	struct loopback_filter filter;
	struct net_stream stream;
	bool sending; /* the packet that will be offered again is in the stream already */
};

static struct passt *to_passt(struct net_link *link)
{
	return container_of(link, struct passt, link);
}

static ssize_t passt_receive(struct net_link *link, unsigned int queue,
			     uint8_t packet[NET_MAX_PACKET])
{
	struct passt *passt = to_passt(link);
	ssize_t size = net_stream_receive(&passt->stream, packet + NET_HEADER_SIZE);

	if (size <= 0)
		return size;
	loopback_filter_see(&passt->filter, packet + NET_HEADER_SIZE, (size_t)size);
	memset(packet, 0, NET_HEADER_SIZE);
	return size + (ssize_t)NET_HEADER_SIZE;
}

static bool passt_send(struct net_link *link, unsigned int queue, struct iov *packet)
{
	struct passt *passt = to_passt(link);
	uint8_t *frame = net_stream_room(&passt->stream);
	size_t size = packet->size - NET_HEADER_SIZE;

	if (!passt->sending && size <= ETH_HLEN + MTU) {
		iov_skip(packet, NET_HEADER_SIZE);
		iov_take(packet, frame, size);
		if (loopback_filter_allows(&passt->filter, frame, size))
			net_stream_commit(&passt->stream, size);
	}
	passt->sending = !net_stream_flush(&passt->stream);
	return !passt->sending;
}

static void passt_explain(struct net_link *link, int code, struct error *err)
{
	struct helper *helper = &to_passt(link)->helper;

	/* Its socket closes a moment before it has a status. This happens once. */
	if (code == -EPROTO)
		error_format(err, "passt has sent a frame of an impossible size");
	else if (helper_wait(helper, EXIT_WAIT_MS))
		helper_explain(helper, err);
	else
		error_format(err, "passt has closed its socket");
}

static void passt_destroy(struct net_link *link)
{
	struct passt *passt = to_passt(link);

	close_fd(&passt->stream.fd);
	helper_stop(&passt->helper);
	free(passt);
}

struct address_text {
	char text[INET_ADDRSTRLEN];
};

static struct address_text address_text(struct in_addr address)
{
	struct address_text result;

	inet_ntop(AF_INET, &address, result.text, sizeof(result.text));
	return result;
}

/* passt does not say why it cannot bind a port, and would share a UDP port with its owner. */
static int check_port(const struct net_forward *forward, struct error *err)
{
	struct sockaddr_in address = { AF_INET, htons(forward->host_port), forward->address };
	auto_close int fd =
		socket(AF_INET, (forward->udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC, 0);
	int reuse = !forward->udp, tries = PATIENCE_TRIES, ret;

	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse)) == 0) {
		do {
			if (bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
				return 0;
		} while (try_again(errno == EADDRINUSE, &tries));
	}
	ret = last_errno();
	error_format_code(err, ret, "cannot listen on %s port %s:%u", forward->udp ? "UDP" : "TCP",
			  address_text(forward->address).text, forward->host_port);
	if (ret == -EADDRINUSE)
		return error_hint(err, ret, "choose another port, or see who has it: ss -lnp%c",
				  forward->udp ? 'u' : 't');
	if (ret == -EACCES)
		return error_hint(err, ret, "choose a port of the host above 1023");
	if (ret == -EADDRNOTAVAIL)
		return error_hint(err, ret, "give an address that `ip address` shows, or none");
	return ret;
}

struct arguments {
	const char *argv[16 + NET_MAX_FORWARDS];
	char words[16 + NET_MAX_FORWARDS][48];
	size_t count;
};

static printf_like(2, 3) void add(struct arguments *arguments, const char *fmt, ...)
{
	char *word = arguments->words[arguments->count];
	va_list values;

	va_start(values, fmt);
	vsnprintf(word, sizeof(arguments->words[0]), fmt, values);
	va_end(values);
	arguments->argv[arguments->count++] = word;
}

static uint16_t mtu_of(const struct net_spec *spec)
{
	return (uint16_t)min_u64(spec->mtu ?: MTU, MTU);
}

static void make_arguments(struct arguments *arguments, const struct net_spec *spec,
			   const struct net_address *address)
{
	bool map_gateway = spec->host_loopback;

	add(arguments, "passt");
	add(arguments, "--foreground");
	add(arguments, "--quiet");
	add(arguments, "--fd=%d", HELPER_FIRST_FD);
	add(arguments, "--ipv4-only");
	/* This interface is only a source of defaults. Naming one spares the need for a route. */
	add(arguments, "--interface=lo");
	add(arguments, "--mac-addr=02:00:00:00:00:02");
	add(arguments, "--mtu=%d", mtu_of(spec));
	add(arguments, "--address=%s", address_text(address->address).text);
	add(arguments, "--netmask=%u", address->prefix);
	add(arguments, "--gateway=%s", address_text(address->gateway).text);
	add(arguments, "--dns-forward=%s", address_text(address->dns).text);
	for (size_t i = 0; i < spec->nr_forwards; i++) {
		const struct net_forward *forward = &spec->forwards[i];

		add(arguments, "--%s-ports=%s/%u:%u", forward->udp ? "udp" : "tcp",
		    address_text(forward->address).text, forward->host_port, forward->guest_port);
		map_gateway |= forward->udp; /* see loopback_filter.h */
	}
	if (!map_gateway)
		add(arguments, "--no-map-gw");
}

int passt_find(char path[PATH_MAX], struct error *err)
{
	if (!helper_find(path, "passt", (const char *const[]){ "/usr/bin", NULL }))
		return error_set(err, -ENOENT,
				 "the program passt is not on PATH\n"
				 "install it (sudo apt install passt), or use --net tap=NAME");
	return 0;
}

static int start(struct passt *passt, const struct net_spec *spec,
		 const struct net_address *address, struct loop *loop, struct error *err)
{
	struct arguments arguments = { 0 };
	char path[PATH_MAX];
	struct helper_command command = { path, arguments.argv, .nr_fds = 1, .loop = loop };
	int pair[2], ret = passt_find(path, err);

	for (size_t i = 0; ret == 0 && i < spec->nr_forwards; i++)
		ret = check_port(&spec->forwards[i], err);
	if (ret < 0)
		return ret;
	/* passt's end has to block: that is how it finishes a frame that fitted only in part. */
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_errno(err, "cannot create a socket for passt");
	passt->stream.fd = passt->link.fds[0] = pair[0];
	command.fds[0] = pair[1];
	make_arguments(&arguments, spec, address);
	ret = helper_start(&passt->helper, &command, err);
	close(pair[1]);
	return ret;
}

/* An ARP request for the gateway, which also tells passt the guest's MAC address. */
static void greet(struct net_stream *stream, const struct net_address *address)
{
	struct __attribute__((packed)) {
		struct ethhdr ethernet;
		struct arphdr arp;
		uint8_t sender_mac[ETH_ALEN];
		struct in_addr sender;
		uint8_t target_mac[ETH_ALEN];
		struct in_addr target;
	} request = {
		.ethernet.h_proto = htons(ETH_P_ARP),
		.arp = { htons(ARPHRD_ETHER), htons(ETH_P_IP), ETH_ALEN, sizeof(struct in_addr),
			 htons(ARPOP_REQUEST) },
		.sender = address->address,
		.target = address->gateway,
	};

	memset(request.ethernet.h_dest, 0xff, ETH_ALEN);
	memcpy(request.ethernet.h_source, address->mac, ETH_ALEN);
	memcpy(request.sender_mac, address->mac, ETH_ALEN);
	memcpy(net_stream_room(stream), &request, sizeof(request));
	net_stream_commit(stream, sizeof(request));
	net_stream_flush(stream);
}

/* passt answers only from inside its sandbox, after all that can fail. The guest gets the answer.
 */
static int await_answer(struct passt *passt, struct error *err)
{
	struct pollfd socket = { passt->stream.fd, POLLIN, 0 };
	int ret = (int)TEMP_FAILURE_RETRY(poll(&socket, 1, START_SECONDS * 1000));
	char byte;

	if (ret > 0 && recv(socket.fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0)
		return 0;
	if (ret == 0)
		return error_set(err, -ETIMEDOUT,
				 "passt has not answered in %d seconds\n"
				 "see whether it runs by itself, or use --net tap=NAME",
				 START_SECONDS);
	helper_wait(&passt->helper, EXIT_WAIT_MS);
	helper_explain(&passt->helper, err);
	return error_hint(err, -ECHILD,
			  "it has to be from March 2023 or later, and needs user namespaces and "
			  "pivot_root; or use --net tap=NAME");
}

int passt_open(struct net_link **link, const struct net_spec *spec,
	       const struct net_address *address, struct loop *loop, struct error *err)
{
	static const struct net_link_ops ops = {
		.receive = passt_receive,
		.send = passt_send,
		.explain = passt_explain,
		.destroy = passt_destroy,
	};
	struct passt *passt = calloc(1, sizeof(*passt));
	int ret;

	if (!passt)
		return error_no_memory(err);
	passt->link = (struct net_link){ &ops, .nr_queues = 1, .mtu = mtu_of(spec) };
	passt->filter.gateway = address->gateway;
	passt->filter.open = spec->host_loopback;
	passt->stream.fd = -1;

	ret = start(passt, spec, address, loop, err);
	if (ret == 0) {
		greet(&passt->stream, address);
		ret = await_answer(passt, err);
	}
	if (ret < 0)
		passt_destroy(&passt->link);
	else
		*link = &passt->link;
	return ret;
}
