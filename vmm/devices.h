/* SPDX-License-Identifier: Apache-2.0 */
/* The virtio devices of a VM, whatever their kind. */
#ifndef VMM_DEVICES_H
#define VMM_DEVICES_H

#include "devices/virtio/kind.h"

struct vmm;

/* Creation comes before the machine is built, and destruction before it is taken apart. */
int devices_create(struct vmm *vm, struct error *err);
int devices_start_threads(struct vmm *vm, struct error *err);
void devices_end(struct vmm *vm);
void devices_destroy(struct vmm *vm);

/* The device at @index among those of @kind, or NULL. */
struct virtio_device *devices_find(const struct vmm *vm, const struct device_kind *kind,
				   size_t index);
/* The place for one more device, or NULL and an error. */
struct virtio_device **vm_new_device(struct vmm *vm, struct error *err);

#endif
