/* SPDX-License-Identifier: Apache-2.0 */
/* The two ways for a guest to reach a virtio device. virtio_destroy() undoes either. */
#ifndef DEVICES_VIRTIO_TRANSPORT_H
#define DEVICES_VIRTIO_TRANSPORT_H

#include "devices/irq.h"
#include "devices/pci.h"
#include "devices/virtio/device.h"

#define VIRTIO_MMIO_SIZE 0x1000

/* Put @device in the first free slot, which there must be. It uses @line when it has no MSI-X. */
int virtio_attach_pci(struct virtio_device *device, struct pci_bus *bus, struct irq_line line,
		      struct error *err);

uint8_t virtio_pci_slot(const struct virtio_device *device);
/* Take @device off the bus, and put it back into the free @slot. No other thread uses it. */
void virtio_detach_pci(struct virtio_device *device, struct pci_bus *bus);
void virtio_reattach_pci(struct virtio_device *device, struct pci_bus *bus, uint8_t slot,
			 struct irq_line line);

/* Put @device at @base. Returns an eventfd, which it keeps, to connect to an edge interrupt. */
int virtio_attach_mmio(struct virtio_device *device, struct bus *bus, uint64_t base,
		       struct error *err);

#endif
