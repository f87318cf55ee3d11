/* SPDX-License-Identifier: Apache-2.0 */
/* virtio-rng: the host's random numbers. */
#ifndef DEVICES_VIRTIO_RNG_H
#define DEVICES_VIRTIO_RNG_H

#include "devices/virtio/kind.h"

/* Its values are a struct limits. */
extern const struct device_kind rng_kind;

/* Like every constructor of a device, it sets *@device even if it fails, for virtio_destroy(). */
int virtio_rng_create(struct virtio_device **device, const struct device_host *host,
		      struct error *err);

#endif
