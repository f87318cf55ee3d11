// SPDX-License-Identifier: Apache-2.0
#include "arch/common/virtio.h"

#include "arch/common/device_memory.h"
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
	int ret = gsi < 0 ? gsi : kvm_connect_irqfd(&machine->kvm, fd, (uint32_t)gsi, err);

	if (gsi >= 0 && ret < 0)
		kvm_routes_remove_msi(&machine->routes, (uint32_t)gsi);
	return ret ?: gsi;
}

static void remove_msi(void *opaque, uint32_t gsi)
{
	struct machine *machine = opaque;

	kvm_routes_remove_msi(&machine->routes, gsi);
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

	machine->nr_msi_changes++;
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

/* A line is high while any of its slots asserts it. */
static void set_pci_line(void *opaque, unsigned int index, bool level)
{
	struct pci_lines *lines = opaque;
	bool any = false;

	pthread_mutex_lock(&lines->lock);
	lines->asserted = (lines->asserted & ~(1U << index)) | (uint32_t)level << index;
	for (unsigned int i = index % lines->count; i < MACHINE_MAX_VIRTIO; i += lines->count)
		any |= lines->asserted & BIT(i);
	irq_line_set(&lines->lines[index % lines->count], any);
	pthread_mutex_unlock(&lines->lock);
}

static struct irq_line line_of_slot(struct machine *machine, uint8_t slot)
{
	return (struct irq_line){ set_pci_line, &machine->pci_lines, slot - 1U };
}

static int connect_device(struct virtio_device *device, struct error *err)
{
	return device->ops->connect ? device->ops->connect(device, err) : 0;
}

static int attach_function(struct machine *machine, struct virtio_device *device, struct error *err)
{
	return virtio_attach_pci(device, &machine->pci,
				 line_of_slot(machine, pci_bus_free_slot(&machine->pci)), err);
}

int machine_plug(struct machine *machine, struct virtio_device *device, struct error *err)
{
	int ret = connect_device(device, err) ?: attach_function(machine, device, err);

	if (ret < 0 && device->transport)
		machine_unplug(machine, device);
	return ret;
}

void machine_unplug(struct machine *machine, struct virtio_device *device)
{
	virtio_detach_pci(device, &machine->pci);
}

void machine_snapshot_slots(struct machine *machine, struct state_io *io)
{
	uint8_t slots[MACHINE_MAX_VIRTIO] = { 0 };
	uint64_t taken = BIT(0);

	for (unsigned int i = 0; i < machine->nr_virtio; i++) {
		slots[i] = (uint8_t)state_value(io, 1, virtio_pci_slot(machine->virtio[i]));
		if (state_check(io, slots[i] < PCI_SLOTS && !(taken & BIT(slots[i]))))
			taken |= BIT(slots[i] % PCI_SLOTS);
	}
	if (!state_is_loaded(io) || io->mode != STATE_RESTORE)
		return;
	for (unsigned int i = 0; i < machine->nr_virtio; i++)
		virtio_detach_pci(machine->virtio[i], &machine->pci);
	for (unsigned int i = 0; i < machine->nr_virtio; i++)
		virtio_reattach_pci(machine->virtio[i], &machine->pci, slots[i],
				    line_of_slot(machine, slots[i]));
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
		machine->host.remove_msi = remove_msi;
		ret = ret ?: kvm_routes_create(&machine->routes, &machine->kvm, err);
		ret = ret ?: layout->add_pin_routes(&machine->routes, err);
	}
	machine->pci_lines =
		(struct pci_lines){ PTHREAD_MUTEX_INITIALIZER, .count = layout->nr_gsis };
	for (unsigned int i = 0; i < layout->nr_gsis; i++)
		machine->pci_lines.lines[i] = layout->line(machine, layout->first_gsi + i);
	for (unsigned int i = 0; ret == 0 && i < machine->nr_virtio; i++)
		ret = attach_function(machine, machine->virtio[i], err);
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
	int ret = machine_offer_memory(machine, err);

	machine->host.set_doorbell = set_doorbell;
	machine->host.discard = discard;
	machine->host.opaque = machine;
	for (unsigned int i = 0; ret == 0 && i < machine->nr_virtio; i++)
		ret = connect_device(machine->virtio[i], err);
	if (ret < 0)
		return ret;
	if (machine_count_virtio(machine, VIRTIO_OVER_PCI))
		ret = attach_pci(machine, layout, err);
	if (machine_count_virtio(machine, VIRTIO_OVER_MMIO))
		ret = attach_mmio(machine, layout, err);
	return ret < 0 ? error_wrap(err, ret, "cannot connect the devices") : 0;
}
