/* SPDX-License-Identifier: Apache-2.0 */
/* The host's end of a guest's network interface. No operation waits. */
#ifndef DEVICES_NET_LINK_H
#define DEVICES_NET_LINK_H

#include <linux/if_ether.h>
#include <linux/virtio_net.h>

#include "base/error.h"
#include "base/iov.h"

#define NET_MAX_QUEUES 16

/* A packet is a struct virtio_net_hdr_v1 and then an Ethernet frame, perhaps with VLAN tags. */
#define NET_HEADER_SIZE sizeof(struct virtio_net_hdr_v1)
#define NET_MAX_PACKET	(NET_HEADER_SIZE + 65 * KiB)

struct net_link;

struct net_link_ops {
	/* Returns the size, 0 for a packet that was dropped, -EAGAIN, or why the link is lost. */
	ssize_t (*receive)(struct net_link *link, unsigned int queue,
			   uint8_t packet[NET_MAX_PACKET]);
	/* Send or drop @packet, which is guest RAM. After false, offer it again once writable. */
	bool (*send)(struct net_link *link, unsigned int queue, struct iov *packet);
	/* Receive only what these VIRTIO_NET_F_GUEST_* bits allow. NULL if it has no offloads. */
	void (*set_offloads)(struct net_link *link, uint64_t features);
	/* Receive on the first @count queues. Needed if it has several. */
	void (*set_queues)(struct net_link *link, unsigned int count);
	/* Say why receive() failed with @code. */
	void (*explain)(struct net_link *link, int code, struct error *err);
	void (*destroy)(struct net_link *link);
};

struct net_link {
	const struct net_link_ops *ops;
	int fds[NET_MAX_QUEUES]; /* to poll, one for each queue */
	unsigned int nr_queues;
	uint16_t mtu; /* 0 leaves it to the guest */
	bool has_mac; /* it passes on only what is sent to @mac */
	uint8_t mac[ETH_ALEN];
	bool has_dropped; /* send() sets this when the host refuses a packet */
};

#endif
