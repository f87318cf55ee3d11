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

/* What a kind's create() is told of @vm. */
struct device_setup devices_setup(struct vmm *vm);
/* Fail if the VM has all the devices that it can have. */
int devices_check_room(const struct vmm *vm, struct error *err);
/* Fail if a snapshot cannot have one of the devices that the VM has now. */
int devices_check_saved(struct vmm *vm, struct error *err);

/* The device at @index among those of @kind, or NULL. See hotplug.h for how long it lasts. */
struct virtio_device *devices_find(const struct vmm *vm, const struct device_kind *kind,
				   size_t index);
/* The place for one more device, or NULL and an error. */
struct virtio_device **vm_new_device(struct vmm *vm, struct error *err);

#endif
