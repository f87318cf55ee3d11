/* SPDX-License-Identifier: Apache-2.0 */
/* Eventfds that KVM signals when the guest writes, and that raise the guest's interrupts. */
#ifndef KVM_EVENTFD_H
#define KVM_EVENTFD_H

#include <pthread.h>

#include "kvm/kvm.h"

/* Signal @fd on a write to @address: of any size, or of 4 bytes that equal *@match. */
int kvm_set_doorbell(const struct kvm_vm *vm, uint64_t address, const uint32_t *match, int fd,
		     bool on);

/* Raise interrupt @gsi, as an edge, whenever @fd is signalled. */
int kvm_connect_irqfd(const struct kvm_vm *vm, int fd, uint32_t gsi, struct error *err);

/* What each interrupt number means. KVM takes only the whole table. Starts zeroed. */
struct kvm_routes {
	pthread_mutex_t lock;
	struct kvm_irq_routing *table;
	uint32_t next_gsi;
	uint32_t msi_flags;
	/* The numbers of MSIs that have been removed */
	uint16_t *spare;
	size_t nr_spare;
};

int kvm_routes_create(struct kvm_routes *routes, const struct kvm_vm *vm, struct error *err);
void kvm_routes_destroy(struct kvm_routes *routes);
/* All the pins come before the first MSI. */
int kvm_routes_add_pin(struct kvm_routes *routes, uint32_t gsi, uint32_t chip, uint32_t pin,
		       struct error *err);
/* The rest is for any thread. This returns the new MSI's number. */
int kvm_routes_add_msi(struct kvm_routes *routes, struct error *err);
void kvm_routes_remove_msi(struct kvm_routes *routes, uint32_t gsi);
/* Give an MSI its message. */
int kvm_routes_set_msi(struct kvm_routes *routes, const struct kvm_vm *vm, uint32_t gsi,
		       struct kvm_irq_routing_msi message);

#endif
