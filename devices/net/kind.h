/* SPDX-License-Identifier: Apache-2.0 */
/* What --net means. */
#ifndef DEVICES_NET_KIND_H
#define DEVICES_NET_KIND_H

#include "devices/net/spec.h"
#include "devices/virtio/kind.h"

/* Its values are a struct net_spec. */
extern const struct device_kind net_kind;

#endif
