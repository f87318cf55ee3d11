/* SPDX-License-Identifier: Apache-2.0 */
/* A link to passt, which turns the guest's IPv4 traffic into sockets of the host. */
#ifndef DEVICES_NET_PASST_H
#define DEVICES_NET_PASST_H

#include <limits.h>

#include "base/loop.h"
#include "devices/net/spec.h"

/* How the guest is to configure its interface. */
struct net_address {
	struct in_addr address, gateway, dns;
	unsigned int prefix;
	uint8_t mac[ETH_ALEN];
};

/* The error names the package to install. */
int passt_find(char path[PATH_MAX], struct error *err);
/* Start passt and wait until it answers. @loop reads its output. */
int passt_open(struct net_link **link, const struct net_spec *spec,
	       const struct net_address *address, struct loop *loop, struct error *err);

#endif
