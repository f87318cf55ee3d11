// SPDX-License-Identifier: Apache-2.0
#include "devices/net/loopback_filter.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

struct headers {
	struct iphdr ip;
	struct tcphdr transport; /* UDP has its ports in the same place; zero where it is cut */
};

static uint16_t frame_type(const uint8_t *frame, size_t size)
{
	return size < ETH_HLEN ? 0 : ntohs((uint16_t)load_le(frame + ETH_HLEN - 2, 2));
}

/* Like passt, this reads a later fragment as if it were the first. */
static bool read_headers(const uint8_t *frame, size_t size, struct headers *headers)
{
	size_t offset;

	*headers = (struct headers){ 0 };
	if (frame_type(frame, size) != ETH_P_IP || size < ETH_HLEN + sizeof(headers->ip))
		return false;
	memcpy(&headers->ip, frame + ETH_HLEN, sizeof(headers->ip));
	offset = ETH_HLEN + 4U * headers->ip.ihl;
	if (offset < ETH_HLEN + sizeof(headers->ip) || offset > size)
		return false;
	memcpy(&headers->transport, frame + offset,
	       min_u64(size - offset, sizeof(headers->transport)));
	return true;
}

void loopback_filter_see(struct loopback_filter *filter, const uint8_t *frame, size_t size)
{
	struct headers headers;

	if (read_headers(frame, size, &headers) && headers.ip.protocol == IPPROTO_UDP &&
	    headers.ip.saddr == filter->gateway.s_addr) {
		uint16_t port = ntohs(headers.transport.source);

		filter->udp_peers[port / 64] |= BIT(port % 64);
	}
}

static bool is_loopback(uint32_t address)
{
	return ntohl(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool loopback_filter_allows(const struct loopback_filter *filter, const uint8_t *frame, size_t size)
{
	struct headers headers;
	uint16_t port;

	if (!read_headers(frame, size, &headers))
		return frame_type(frame, size) == ETH_P_ARP;
	/* To a socket, 0.0.0.0 is loopback too. */
	if (is_loopback(headers.ip.saddr) || is_loopback(headers.ip.daddr) || !headers.ip.daddr)
		return false;
	if (headers.ip.daddr != filter->gateway.s_addr || filter->open)
		return true;

	port = ntohs(headers.transport.dest);
	if (headers.ip.protocol == IPPROTO_UDP)
		return filter->udp_peers[port / 64] & BIT(port % 64);
	if (headers.ip.protocol == IPPROTO_TCP)
		return !headers.transport.syn || headers.transport.ack;
	return headers.ip.protocol == IPPROTO_ICMP;
}
