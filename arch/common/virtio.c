// SPDX-License-Identifier: Apache-2.0
#include "arch/common/virtio.h"

#include "devices/virtio/transport.h"

static int set_doorbell(void *opaque, uint64_t address, const uint32_t *match, int fd, bool on)
{
	const struct machine *machine = opaque;

	return kvm_set_doorbell(&machine->kvm, address, match, fd, on);
}

static int add_msi(void *opaque, int fd, struct error *err)
{
	struct machine *machine = opaque;
	int gsi = kvm_routes_add_msi(&machine->routes, err);

	return gsi < 0 ? gsi : kvm_connect_irqfd(&machine->kvm, fd, (uint32_t)gsi, err) ?: gsi;
}

static int set_msi(void *opaque, uint32_t gsi, struct msi_message message)
{
	struct machine *machine = opaque;
	const struct kvm_irq_routing_msi route = {
		.address_lo = (uint32_t)message.address,
		.address_hi = (uint32_t)(message.address >> 32),
		.data = message.data,
		.devid = message.requester,
	};

	return kvm_routes_set_msi(&machine->routes, &machine->kvm, gsi, route);
}

static void discard(void *opaque, struct guest_range range)
{
	struct machine *machine = opaque;

	if (machine->pins)
		pin_pool_discard(machine->pins, range);
	else
		guest_memory_discard(&machine->memory, range);
}

static int attach_pci(struct machine *machine, const struct virtio_layout *layout,
		      struct error *err)
{
	struct pci_bus *pci = &machine->pci;
	const struct bus_device ecam = { layout->ecam, PCI_ECAM_SIZE, &pci_ecam_ops, pci };
	const struct bus_device window = { layout->pci_window.start, layout->pci_window.size,
					   &pci_window_ops, pci };
	int ret = bus_add(&machine->mmio, window, err);

	if (ret == 0 && ecam.base)
		ret = bus_add(&machine->mmio, ecam, err);
	pci_bus_init(pci, (uint32_t)window.base);
	if (layout->has_msi) {
		machine->host.add_msi = add_msi;
		machine->host.set_msi = set_msi;
		ret = ret ?: kvm_routes_create(&machine->routes, &machine->kvm, err);
		ret = ret ?: layout->add_pin_routes(&machine->routes, err);
	}
	for (unsigned int i = 0; ret == 0 && i < machine->nr_virtio; i++)
		ret = virtio_attach_pci(machine->virtio[i], pci,
					layout->line(machine, layout->first_gsi + i), err);
	return ret;
}

static int attach_mmio(struct machine *machine, const struct virtio_layout *layout,
		       struct error *err)
{
	int ret = 0;

	for (unsigned int i = 0; ret == 0 && i < machine->nr_virtio; i++) {
		uint32_t gsi = layout->mmio_gsi ? layout->mmio_gsi(i) : layout->first_gsi + i;
		int fd = virtio_attach_mmio(machine->virtio[i], &machine->mmio,
					    layout->mmio_base + i * VIRTIO_MMIO_SIZE, err);

		ret = fd < 0 ? fd : kvm_connect_irqfd(&machine->kvm, fd, gsi, err);
	}
	return ret;
}

int machine_attach_virtio(struct machine *machine, const struct virtio_layout *layout,
			  struct error *err)
{
	int ret = 0;

	machine->host.set_doorbell = set_doorbell;
	machine->host.discard = discard;
	machine->host.opaque = machine;
	if (machine_count_virtio(machine, VIRTIO_OVER_PCI))
		ret = attach_pci(machine, layout, err);
	if (machine_count_virtio(machine, VIRTIO_OVER_MMIO))
		ret = attach_mmio(machine, layout, err);
	return ret < 0 ? error_wrap(err, ret, "cannot connect the devices") : 0;
}
