/* SPDX-License-Identifier: Apache-2.0 */
/* The Ethernet frames of ARP and of TCP over IPv4, to and from their fields. */
#ifndef DEVICES_NET_FRAMES_H
#define DEVICES_NET_FRAMES_H

#include <linux/if_ether.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/util.h"

/* Enough of a frame to tell which address it is for */
#define FRAME_HEAD_SIZE 42
/* The most that comes before a segment's data, and the most data in a frame of ours */
#define FRAME_MAX_HEADERS (ETH_HLEN + 60 + 60)
#define FRAME_MAX_DATA	  1460

struct endpoint {
	uint8_t mac[ETH_ALEN];
	uint16_t port;
	struct in_addr address;
};

struct segment {
	struct endpoint from, to;
	uint32_t seq, ack;
	uint8_t flags; /* TH_* */
	uint16_t window;
	uint16_t mss; /* 0 without that option */
	const void *data;
	size_t size;
};

/* Whether it is ARP about @address, or IPv4 to it. */
bool frame_is_for(const uint8_t *frame, size_t size, struct in_addr address);

/*
 * These are false for any other kind of frame, or a fragment. Checksums are not looked at: nothing
 * damages a frame here, and a guest with offloads does not compute them.
 */
bool frame_read_arp_request(const uint8_t *frame, size_t size, struct endpoint *asker);
bool frame_read_segment(const uint8_t *frame, size_t size, struct segment *segment);

/* These return the size. */
size_t frame_write_arp_reply(uint8_t frame[ETH_FRAME_LEN], const struct endpoint *from,
			     const struct endpoint *to);
/* A segment has an MSS or data, but not both. */
size_t frame_write_segment(uint8_t frame[ETH_FRAME_LEN], const struct segment *segment);

#endif
