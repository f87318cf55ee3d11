/* SPDX-License-Identifier: Apache-2.0 */
/* The keys of --net. */
#ifndef DEVICES_NET_SPEC_H
#define DEVICES_NET_SPEC_H

#include <net/if.h>
#include <netinet/in.h>

#include "devices/limiter.h"
#include "devices/net/link.h"

#define NET_MAX_FORWARDS 64

enum net_kind {
	NET_NONE,
	NET_USER,
	NET_TAP,
	NET_FD,
};

struct net_forward {
	bool udp;
	struct in_addr address;
	uint16_t host_port, guest_port;
};

struct net_spec {
	enum net_kind kind;
	uint8_t mac[ETH_ALEN];
	bool has_mac;
	uint16_t mtu; /* 0 leaves it to the link */
	struct limits rx, tx;
	struct in_addr metadata; /* 0 for none */

	char tap[IFNAMSIZ];
	int fds[NET_MAX_QUEUES];
	unsigned int nr_queues; /* 0 for a tap whose number is left open */

	struct net_forward forwards[NET_MAX_FORWARDS];
	size_t nr_forwards;
	bool host_loopback;
};

/* They describe a struct net_spec. One of user, tap and fd comes before those that depend on it. */
extern const struct key net_keys[];

#endif
