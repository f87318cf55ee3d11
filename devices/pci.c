// SPDX-License-Identifier: Apache-2.0
#include "devices/pci.h"

#include <assert.h>

/* Red Hat's ID for the generic host bridge of a virtual machine */
#define BRIDGE_VENDOR 0x1b36
#define BRIDGE_DEVICE 0x0008
#define BRIDGE_CLASS  0x060000

#define ADDRESS_ENABLE	 BIT(31)
#define ADDRESS_FUNCTION GENMASK(23, 8)
#define ADDRESS_REGISTER GENMASK(7, 2)
#define DATA_PORT	 4

#define COMMAND_WRITABLE (PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE)

void pci_function_init(struct pci_function *function, struct pci_identity identity,
		       const struct pci_ops *ops, pthread_mutex_t *lock)
{
	uint8_t *config = function->config;

	*function = (struct pci_function){
		.ops = ops,
		.lock = lock,
		.capabilities_end = PCI_STD_HEADER_SIZEOF,
	};
	store_le(config + PCI_VENDOR_ID, 2, identity.vendor);
	store_le(config + PCI_DEVICE_ID, 2, identity.device);
	store_le(config + PCI_CLASS_REVISION, 4, identity.class << 8 | identity.revision);
	memcpy(config + PCI_SUBSYSTEM_VENDOR_ID, config + PCI_VENDOR_ID, 4);
	store_le(function->writable + PCI_COMMAND, 2, COMMAND_WRITABLE);
	if (!ops)
		return;
	config[PCI_INTERRUPT_PIN] = 1;
	function->writable[PCI_INTERRUPT_LINE] = UINT8_MAX;
	/* The bits that stay 0 tell the guest the BAR's size. */
	store_le(function->writable + PCI_BASE_ADDRESS_0, 4, (uint32_t)-PCI_BAR_SIZE);
}

uint8_t pci_add_capability(struct pci_function *function, const void *bytes, uint8_t size)
{
	uint8_t offset = function->capabilities_end, *link = &function->config[PCI_CAPABILITY_LIST];

	assert(size % 4 == 0 && offset + size < PCI_CFG_SPACE_SIZE);
	while (*link)
		link = &function->config[*link + PCI_CAP_LIST_NEXT];
	*link = offset;
	memcpy(function->config + offset, bytes, size);
	function->config[PCI_STATUS] |= PCI_STATUS_CAP_LIST;
	function->capabilities_end = (uint8_t)(offset + size);
	return offset;
}

void pci_bus_init(struct pci_bus *bus, uint32_t window)
{
	const struct pci_identity bridge = { BRIDGE_VENDOR, BRIDGE_DEVICE, BRIDGE_CLASS, 0 };

	*bus = (struct pci_bus){
		.slots = { &bus->bridge },
		.nr_slots = 1,
		.window = window,
		.bridge_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	pci_function_init(&bus->bridge, bridge, NULL, &bus->bridge_lock);
}

uint8_t pci_bus_free_slot(const struct pci_bus *bus)
{
	uint8_t slot = 0;

	while (slot < PCI_SLOTS && bus->slots[slot])
		slot++;
	return slot;
}

void pci_bus_add(struct pci_bus *bus, struct pci_function *function, uint8_t slot)
{
	assert(slot < PCI_SLOTS && !bus->slots[slot]);
	function->slot = slot;
	bus->slots[slot] = function;
	bus->nr_slots = (uint8_t)max_u64(bus->nr_slots, slot + 1U);
	store_le(function->config + PCI_BASE_ADDRESS_0, 4,
		 bus->window + (slot - 1U) * PCI_BAR_SIZE);
}

void pci_bus_remove(struct pci_bus *bus, const struct pci_function *function)
{
	bus->slots[function->slot] = NULL;
}

/* @address is as in ECAM: bus, slot, function, and 12 bits of register. */
static struct pci_function *find_function(const struct pci_bus *bus, uint64_t address,
					  unsigned int size)
{
	uint64_t slot = address >> 15;

	/* Other functions, extended registers and accesses across 32 bits find nothing. */
	if (slot >= bus->nr_slots || (address & GENMASK(14, 8)) || address % 4 + size > 4)
		return NULL;
	return bus->slots[slot];
}

static uint64_t read_config(void *bus, uint64_t address, unsigned int size)
{
	struct pci_function *function = find_function(bus, address, size);
	uint8_t offset = (uint8_t)address;
	uint32_t value;

	if (!function)
		return UINT64_MAX;
	pthread_mutex_lock(function->lock);
	if (function->ops)
		function->ops->config_accessed(function, offset & ~3U, false);
	value = pci_config(function, offset, size);
	pthread_mutex_unlock(function->lock);
	return value;
}

static void update_bar(struct pci_function *function)
{
	function->bar = pci_config(function, PCI_COMMAND, 2) & PCI_COMMAND_MEMORY ?
				pci_config(function, PCI_BASE_ADDRESS_0, 4) :
				0;
}

static void write_config(void *bus, uint64_t address, unsigned int size, uint64_t value)
{
	struct pci_function *function = find_function(bus, address, size);
	uint8_t offset = (uint8_t)address;
	uint64_t mask;

	if (!function)
		return;
	pthread_mutex_lock(function->lock);
	mask = load_le(function->writable + offset, size);
	store_le(function->config + offset, size,
		 (pci_config(function, offset, size) & ~mask) | (value & mask));
	update_bar(function);
	if (function->ops)
		function->ops->config_accessed(function, offset & ~3U, true);
	pthread_mutex_unlock(function->lock);
}

const struct bus_ops pci_ecam_ops = { read_config, write_config };

/* The ECAM address that an access to the data port at @offset means, or one beyond the bus. */
static uint64_t port_address(const struct pci_bus *bus, uint64_t offset)
{
	uint32_t address = bus->address;

	if (offset < DATA_PORT || !(address & ADDRESS_ENABLE))
		return PCI_ECAM_SIZE;
	return (address & ADDRESS_FUNCTION) << 4 | (address & ADDRESS_REGISTER) |
	       (offset - DATA_PORT);
}

static uint64_t read_port(void *device, uint64_t offset, unsigned int size)
{
	struct pci_bus *bus = device;

	if (offset == 0 && size == 4)
		return bus->address;
	return read_config(bus, port_address(bus, offset), size);
}

static void write_port(void *device, uint64_t offset, unsigned int size, uint64_t value)
{
	struct pci_bus *bus = device;

	if (offset == 0 && size == 4)
		bus->address = (uint32_t)value;
	else
		write_config(bus, port_address(bus, offset), size, value);
}

const struct bus_ops pci_port_ops = { read_port, write_port };

/* BARs are aligned to their size, as is the window. Only aligned accesses reach one. */
static struct pci_function *find_bar(const struct pci_bus *bus, uint64_t offset, unsigned int size)
{
	if ((size & (size - 1)) || offset % size)
		return NULL;
	for (unsigned int slot = 1; slot < bus->nr_slots; slot++) {
		if (bus->slots[slot] &&
		    bus->slots[slot]->bar == align_down(bus->window + offset, PCI_BAR_SIZE))
			return bus->slots[slot];
	}
	return NULL;
}

static uint64_t read_window(void *bus, uint64_t offset, unsigned int size)
{
	struct pci_function *function = find_bar(bus, offset, size);
	uint64_t value;

	if (!function)
		return UINT64_MAX;
	pthread_mutex_lock(function->lock);
	value = function->ops->read_bar(function, offset % PCI_BAR_SIZE, size);
	pthread_mutex_unlock(function->lock);
	return value;
}

static void write_window(void *bus, uint64_t offset, unsigned int size, uint64_t value)
{
	struct pci_function *function = find_bar(bus, offset, size);

	if (!function)
		return;
	pthread_mutex_lock(function->lock);
	function->ops->write_bar(function, offset % PCI_BAR_SIZE, size, value);
	pthread_mutex_unlock(function->lock);
}

const struct bus_ops pci_window_ops = { read_window, write_window };

void pci_function_snapshot(struct pci_function *function, struct state_io *io)
{
	uint8_t config[PCI_CFG_SPACE_SIZE];

	memcpy(config, function->config, sizeof(config));
	state_bytes(io, config, sizeof(config));
	if (!state_is_loaded(io))
		return;
	/* Only what the guest could have written itself */
	for (size_t i = 0; i < sizeof(config); i++)
		function->config[i] ^= (function->config[i] ^ config[i]) & function->writable[i];
	update_bar(function);
}

void pci_bus_snapshot(struct pci_bus *bus, struct state_io *io)
{
	state_begin(io, "PCIB");
	bus->address = (uint32_t)state_value(io, 4, bus->address);
	pci_function_snapshot(&bus->bridge, io);
	state_end(io);
}
