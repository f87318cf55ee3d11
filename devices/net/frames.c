// SPDX-License-Identifier: Apache-2.0
#include "devices/net/frames.h"

#include <netinet/if_ether.h>
#include <netinet/ip.h>

/* So that a router in the guest passes nothing on. */
#define OUR_TTL 1

/* Copy a header out of a frame, in which it is not aligned. */
static bool read_at(const uint8_t *frame, size_t size, size_t offset, void *to, size_t length)
{
	if (offset > size || length > size - offset)
		return false;
	memcpy(to, frame + offset, length);
	return true;
}

static bool read_header(const uint8_t *frame, size_t size, uint16_t type, void *header,
			size_t length)
{
	struct ethhdr ethernet;

	return read_at(frame, size, 0, &ethernet, ETH_HLEN) && ntohs(ethernet.h_proto) == type &&
	       read_at(frame, size, ETH_HLEN, header, length);
}

bool frame_is_for(const uint8_t *frame, size_t size, struct in_addr address)
{
	struct ether_arp arp;
	struct iphdr ip;

	if (read_header(frame, size, ETH_P_IP, &ip, sizeof(ip)))
		return ip.daddr == address.s_addr;
	return read_header(frame, size, ETH_P_ARP, &arp, sizeof(arp)) &&
	       memcmp(arp.arp_tpa, &address, sizeof(address)) == 0;
}

static struct arphdr arp_header(uint16_t operation)
{
	return (struct arphdr){ htons(ARPHRD_ETHER), htons(ETH_P_IP), ETH_ALEN,
				sizeof(struct in_addr), htons(operation) };
}

bool frame_read_arp_request(const uint8_t *frame, size_t size, struct endpoint *asker)
{
	const struct arphdr request = arp_header(ARPOP_REQUEST);
	struct ether_arp arp;

	if (!read_header(frame, size, ETH_P_ARP, &arp, sizeof(arp)) ||
	    memcmp(&arp.ea_hdr, &request, sizeof(request)) != 0)
		return false;
	memcpy(asker->mac, arp.arp_sha, ETH_ALEN);
	memcpy(&asker->address, arp.arp_spa, sizeof(asker->address));
	return true;
}

static uint16_t find_mss(const uint8_t *options, size_t size)
{
	size_t at = 0;

	while (at + TCPOLEN_MAXSEG <= size && options[at] != TCPOPT_EOL) {
		if (options[at] == TCPOPT_MAXSEG)
			return (uint16_t)(options[at + 2] << 8 | options[at + 3]);
		at += options[at] == TCPOPT_NOP ? 1 : max_u64(options[at + 1], 2);
	}
	return 0;
}

bool frame_read_segment(const uint8_t *frame, size_t size, struct segment *segment)
{
	size_t start, options, data, end;
	struct tcphdr tcp;
	struct iphdr ip;

	if (!read_header(frame, size, ETH_P_IP, &ip, sizeof(ip)) || ip.version != IPVERSION ||
	    ip.protocol != IPPROTO_TCP || (ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK)))
		return false;
	start = ETH_HLEN + (size_t)4 * ip.ihl;
	end = ETH_HLEN + (size_t)ntohs(ip.tot_len);
	if (start < ETH_HLEN + sizeof(ip) || end > size ||
	    !read_at(frame, end, start, &tcp, sizeof(tcp)))
		return false;
	options = start + sizeof(tcp);
	data = start + (size_t)4 * tcp.th_off;
	if (data < options || data > end)
		return false;

	*segment = (struct segment){
		.from = { .port = ntohs(tcp.th_sport), .address = { ip.saddr } },
		.to = { .port = ntohs(tcp.th_dport), .address = { ip.daddr } },
		.seq = ntohl(tcp.th_seq),
		.ack = ntohl(tcp.th_ack),
		.flags = tcp.th_flags,
		.window = ntohs(tcp.th_win),
		.mss = find_mss(frame + options, data - options),
		.data = frame + data,
		.size = end - data,
	};
	memcpy(segment->to.mac, frame, ETH_ALEN);
	memcpy(segment->from.mac, frame + ETH_ALEN, ETH_ALEN);
	return true;
}

static uint8_t *write_ethernet(uint8_t *frame, const struct endpoint *from,
			       const struct endpoint *to, uint16_t type)
{
	struct ethhdr ethernet = { .h_proto = htons(type) };

	memcpy(ethernet.h_dest, to->mac, ETH_ALEN);
	memcpy(ethernet.h_source, from->mac, ETH_ALEN);
	return mempcpy(frame, &ethernet, ETH_HLEN);
}

size_t frame_write_arp_reply(uint8_t frame[ETH_FRAME_LEN], const struct endpoint *from,
			     const struct endpoint *to)
{
	struct ether_arp arp = { arp_header(ARPOP_REPLY) };

	memcpy(arp.arp_sha, from->mac, ETH_ALEN);
	memcpy(arp.arp_spa, &from->address, sizeof(from->address));
	memcpy(arp.arp_tha, to->mac, ETH_ALEN);
	memcpy(arp.arp_tpa, &to->address, sizeof(to->address));
	memcpy(write_ethernet(frame, from, to, ETH_P_ARP), &arp, sizeof(arp));
	return ETH_HLEN + sizeof(arp);
}

/* RFC 1071. The sum comes out in the byte order that the words went in. */
static uint16_t checksum(const void *bytes, size_t size, uint64_t sum)
{
	for (size_t i = 0; i < size; i += 2)
		sum += load_le((const uint8_t *)bytes + i, min_u64(size - i, 2));
	while (sum >> 16)
		sum = (sum & UINT16_MAX) + (sum >> 16);
	return (uint16_t)~sum;
}

size_t frame_write_segment(uint8_t frame[ETH_FRAME_LEN], const struct segment *segment)
{
	const uint8_t option[] = { TCPOPT_MAXSEG, TCPOLEN_MAXSEG, (uint8_t)(segment->mss >> 8),
				   (uint8_t)segment->mss };
	size_t rest = segment->mss ? sizeof(option) : segment->size;
	const struct tcphdr tcp = {
		.th_sport = htons(segment->from.port),
		.th_dport = htons(segment->to.port),
		.th_seq = htonl(segment->seq),
		.th_ack = htonl(segment->ack),
		.th_off = segment->mss ? 6 : 5,
		.th_flags = segment->flags,
		.th_win = htons(segment->window),
	};
	uint16_t length = (uint16_t)(sizeof(tcp) + rest);
	struct iphdr ip = {
		.version = IPVERSION,
		.ihl = 5,
		.tot_len = htons((uint16_t)(sizeof(ip) + length)),
		.frag_off = htons(IP_DF),
		.ttl = OUR_TTL,
		.protocol = IPPROTO_TCP,
		.saddr = segment->from.address.s_addr,
		.daddr = segment->to.address.s_addr,
	};
	uint64_t pseudo_header = (uint64_t)ip.saddr + ip.daddr + htons(IPPROTO_TCP) + htons(length);
	uint8_t *at = write_ethernet(frame, &segment->from, &segment->to, ETH_P_IP);

	ip.check = checksum(&ip, sizeof(ip), 0);
	at = mempcpy(at, &ip, sizeof(ip));
	memcpy(at, &tcp, sizeof(tcp));
	if (rest)
		memcpy(at + sizeof(tcp), segment->mss ? option : segment->data, rest);
	store_le(at + offsetof(struct tcphdr, th_sum), 2, checksum(at, length, pseudo_header));
	return ETH_HLEN + sizeof(ip) + length;
}
