/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Keeps a guest away from the host's loopback, which passt's own options do not quite do. Debian
 * 12's passt connects to 127.0.0.1 if a frame simply asks for that address. And unless it may map
 * the gateway to loopback, it drops the guest's answers on a forwarded UDP port.
 */
#ifndef DEVICES_NET_LOOPBACK_FILTER_H
#define DEVICES_NET_LOOPBACK_FILTER_H

#include <netinet/in.h>

#include "base/util.h"

/* Starts zeroed but for the first two. */
struct loopback_filter {
	struct in_addr gateway;		/* the host's loopback, as the guest sees it */
	bool open;			/* the guest may start conversations with it */
	uint64_t udp_peers[65536 / 64]; /* its ports that have written to the guest */
};

/* Note a frame that goes to the guest. */
void loopback_filter_see(struct loopback_filter *filter, const uint8_t *frame, size_t size);
/* Whether a frame may leave the guest. Pass a copy that the guest cannot change. */
bool loopback_filter_allows(const struct loopback_filter *filter, const uint8_t *frame,
			    size_t size);

#endif
