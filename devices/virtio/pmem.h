/* SPDX-License-Identifier: Apache-2.0 */
/* virtio-pmem: a file that the guest maps, with no copy in its page cache. */
#ifndef DEVICES_VIRTIO_PMEM_H
#define DEVICES_VIRTIO_PMEM_H

#include "devices/virtio/kind.h"

struct pmem_spec {
	char *path;
	bool read_only, is_root;
	struct limits limits; /* on flushes, each of which counts as the whole file */
};

/* Its values are a struct pmem_spec. */
extern const struct device_kind pmem_kind;

/* How many of the pmem devices among @specs are to be the root. */
unsigned int pmem_count_roots(const struct device_spec *specs);

/* If *@device is set, it is the caller's to destroy, even after a failure. */
int virtio_pmem_create(struct virtio_device **device, const struct pmem_spec *spec,
		       const struct device_setup *setup, struct error *err);

#endif
