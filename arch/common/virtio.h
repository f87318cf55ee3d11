/* SPDX-License-Identifier: Apache-2.0 */
/* Connects the virtio devices to KVM, at the addresses that an architecture chooses. */
#ifndef ARCH_COMMON_VIRTIO_H
#define ARCH_COMMON_VIRTIO_H

#include "arch/arch.h"

struct virtio_layout {
	uint64_t ecam; /* 0 if the architecture reaches configuration space another way */
	struct guest_range pci_window; /* below 4 GiB */
	uint64_t mmio_base;
	/* Device n has KVM's interrupt number first_gsi + n % nr_gsis, which is also this line. */
	uint32_t first_gsi, nr_gsis;
	struct irq_line (*line)(struct machine *machine, unsigned int gsi);
	uint32_t (*mmio_gsi)(uint32_t index); /* NULL, or what it has instead over MMIO */
	bool has_msi;
	/* Add KVM's default routes, which a table with MSIs replaces. */
	int (*add_pin_routes)(struct kvm_routes *routes, struct error *err);
};

/* After the interrupt controller is ready. If no device is or can be on it, there is no PCI bus. */
int machine_attach_virtio(struct machine *machine, const struct virtio_layout *layout,
			  struct error *err);

static inline bool machine_can_plug(const struct machine *machine)
{
	return machine->config->hotplug && machine->config->transport == VIRTIO_OVER_PCI;
}

/* Which slot each device has, where they come and go. A restore moves them there. */
void machine_snapshot_slots(struct machine *machine, struct state_io *io);

/* How many devices firmware tables must describe on @transport. */
static inline unsigned int machine_count_virtio(const struct machine *machine,
						enum virtio_transport_kind transport)
{
	if (machine->config->transport != transport)
		return 0;
	return machine_can_plug(machine) ? MACHINE_MAX_VIRTIO : machine->nr_virtio;
}

#endif
