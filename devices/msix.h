/* SPDX-License-Identifier: Apache-2.0 */
/* A PCI function's MSI-X vectors, each an eventfd. All of it is under the function's lock. */
#ifndef DEVICES_MSIX_H
#define DEVICES_MSIX_H

#include "devices/host.h"
#include "devices/pci.h"

#define MSIX_MAX_VECTORS 64
/* The table, and then the pending bits */
#define MSIX_SIZE 0x2000

struct msix_vector {
	uint32_t entry[PCI_MSIX_ENTRY_SIZE / 4];
	struct msi_message routed; /* what fd sends, if is_routed */
	bool is_routed;
	int fd;
	uint32_t number;
};

/* Zeroed, it has no vectors and is never enabled. */
struct msix {
	const struct device_host *host;
	struct pci_function *function;
	uint8_t capability;
	uint16_t nr_vectors;
	uint64_t pending;
	struct msix_vector vectors[MSIX_MAX_VECTORS];
};

/* Add the capability, with the table at @offset in the BAR. */
int msix_create(struct msix *msix, const struct device_host *host, struct pci_function *function,
		uint16_t nr_vectors, uint32_t offset, struct error *err);
void msix_destroy(struct msix *msix);

bool msix_is_enabled(const struct msix *msix);
/* Send a vector now, or when it is unmasked. One that does not exist is dropped. */
void msix_send(struct msix *msix, uint16_t vector);

/* Aligned accesses, at @offset from the table. */
uint64_t msix_read(const struct msix *msix, uint32_t offset, unsigned int size);
void msix_write(struct msix *msix, uint32_t offset, unsigned int size, uint64_t value);
/* The guest has written to configuration space. */
void msix_update(struct msix *msix);

/* The function's configuration comes first. */
void msix_snapshot(struct msix *msix, struct state_io *io);

#endif
