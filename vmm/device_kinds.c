// SPDX-License-Identifier: Apache-2.0
/* The one list of the kinds of device. */
#include "devices/disk/kind.h"
#include "devices/net/kind.h"
#include "devices/virtio/balloon.h"
#include "devices/virtio/mem.h"
#include "devices/virtio/pmem.h"
#include "devices/virtio/rng.h"
#include "devices/vsock/kind.h"
#include "vmm/config/options.h"
#include "vmm/shares.h"

/* This is the order of their slots, on which snapshots depend. So a new kind goes at the end. */
const struct device_kind *const device_kinds[] = {
	&disk_kind,    &share_kind, &net_kind,	  &vsock_kind, &rng_kind,
	&balloon_kind, &pmem_kind,  &hotmem_kind, NULL,
};
