/* SPDX-License-Identifier: Apache-2.0 */
/* virtio-mem: RAM that the guest takes and gives back in blocks, as far as the host asks. */
#ifndef DEVICES_VIRTIO_MEM_H
#define DEVICES_VIRTIO_MEM_H

#include "devices/virtio/kind.h"

struct hotmem_spec {
	uint64_t total, requested;
	uint64_t block_size; /* the least that the guest plugs */
	uint64_t slot_size;  /* the least that the host withholds */
};

/* Its values are a struct hotmem_spec. The machine must have a host->hotplug to match. */
extern const struct device_kind hotmem_kind;

/* Check that the sizes fit together. */
int hotmem_check(const struct hotmem_spec *spec, struct error *err);

#endif
