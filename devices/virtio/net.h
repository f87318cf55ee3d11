/* SPDX-License-Identifier: Apache-2.0 */
/* virtio-net: an Ethernet interface with a pair of queues for each queue of its link. */
#ifndef DEVICES_VIRTIO_NET_H
#define DEVICES_VIRTIO_NET_H

#include "devices/net/link.h"
#include "devices/net/link_host.h"
#include "devices/virtio/device.h"

/* It takes @link over, even if it fails. */
int virtio_net_create(struct virtio_device **device, const struct device_host *host,
		      struct net_link *link, const uint8_t mac[ETH_ALEN], struct error *err);
/* Before the guest runs: serve its frames for @address here, and keep them off the link. */
int virtio_net_add_link_host(struct virtio_device *device, struct in_addr address,
			     struct tcp_service service, struct error *err);

#endif
