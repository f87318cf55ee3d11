/* SPDX-License-Identifier: Apache-2.0 */
/* A link to a tap interface of the host. */
#ifndef DEVICES_NET_TAP_H
#define DEVICES_NET_TAP_H

#include "devices/net/spec.h"

/*
 * Attach to the tap that @spec names, or duplicate its descriptors. A multi-queue tap whose number
 * of queues is left open gets @default_queues, or the most that a link can have.
 */
int tap_open(struct net_link **link, const struct net_spec *spec, uint64_t default_queues,
	     struct error *err);

#endif
