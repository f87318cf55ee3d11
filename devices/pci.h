/* SPDX-License-Identifier: Apache-2.0 */
/* One PCI bus behind a host bridge. Each function has one memory BAR and one interrupt pin. */
#ifndef DEVICES_PCI_H
#define DEVICES_PCI_H

#include <linux/pci_regs.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/state.h"
#include "devices/bus.h"

#define PCI_SLOTS	32 /* the host bridge has slot 0 */
#define PCI_ECAM_SIZE	MiB
#define PCI_BAR_SIZE	0x10000
#define PCI_CONFIG_PORT 0xcf8
#define PCI_PORTS_SIZE	8

struct pci_function;

/* Called with the function's lock held. */
struct pci_ops {
	uint64_t (*read_bar)(struct pci_function *function, uint32_t offset, unsigned int size);
	void (*write_bar)(struct pci_function *function, uint32_t offset, unsigned int size,
			  uint64_t value);
	/* The guest is about to read, or has written, the aligned 32 bits at @offset. */
	void (*config_accessed)(struct pci_function *function, uint32_t offset, bool written);
};

struct pci_function {
	const struct pci_ops *ops;
	pthread_mutex_t *lock;
	uint8_t slot;
	uint8_t config[PCI_CFG_SPACE_SIZE];
	uint8_t writable[PCI_CFG_SPACE_SIZE]; /* the bits of config that the guest may change */
	uint8_t capabilities_end;
	_Atomic uint32_t bar; /* where the BAR decodes, or 0 */
};

struct pci_identity {
	uint16_t vendor, device;
	uint32_t class; /* class, subclass and interface */
	uint8_t revision;
};

void pci_function_init(struct pci_function *function, struct pci_identity identity,
		       const struct pci_ops *ops, pthread_mutex_t *lock);
/* Add a capability whose first byte is its ID, and return its offset. */
uint8_t pci_add_capability(struct pci_function *function, const void *bytes, uint8_t size);

static inline uint32_t pci_config(const struct pci_function *function, uint32_t offset,
				  unsigned int size)
{
	return (uint32_t)load_le(function->config + offset, size);
}

struct pci_bus {
	struct pci_function *slots[PCI_SLOTS]; /* they change only while the vCPUs stand still */
	uint8_t nr_slots;		       /* those beyond have never been used */
	uint32_t window;	  /* where the BARs' part of the address space starts */
	_Atomic uint32_t address; /* the register at PCI_CONFIG_PORT */
	struct pci_function bridge;
	pthread_mutex_t bridge_lock;
};

void pci_bus_init(struct pci_bus *bus, uint32_t window);
/* The first slot that is empty, or PCI_SLOTS. */
uint8_t pci_bus_free_slot(const struct pci_bus *bus);
/* Put @function in the empty @slot, and place its BAR as firmware would. */
void pci_bus_add(struct pci_bus *bus, struct pci_function *function, uint8_t slot);
void pci_bus_remove(struct pci_bus *bus, const struct pci_function *function);

/* For a struct pci_bus: configuration space by memory and by x86's ports, and the BARs' window. */
extern const struct bus_ops pci_ecam_ops, pci_port_ops, pci_window_ops;

/* The vCPUs stand still. The bus has only its bridge saved; each function's owner does the rest. */
void pci_function_snapshot(struct pci_function *function, struct state_io *io);
void pci_bus_snapshot(struct pci_bus *bus, struct state_io *io);

#endif
