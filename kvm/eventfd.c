// SPDX-License-Identifier: Apache-2.0
#include "kvm/eventfd.h"

#define MAX_ROUTES 2048

int kvm_set_doorbell(const struct kvm_vm *vm, uint64_t address, const uint32_t *match, int fd,
		     bool on)
{
	struct kvm_ioeventfd doorbell = {
		.datamatch = match ? *match : 0,
		.addr = address,
		.len = match ? sizeof(*match) : 0,
		.fd = fd,
		.flags = (match ? KVM_IOEVENTFD_FLAG_DATAMATCH : 0U) |
			 (on ? 0U : KVM_IOEVENTFD_FLAG_DEASSIGN),
	};

	return kvm_ioctl(vm->fd, KVM_IOEVENTFD, &doorbell);
}

int kvm_connect_irqfd(const struct kvm_vm *vm, int fd, uint32_t gsi, struct error *err)
{
	struct kvm_irqfd irqfd = { .fd = (uint32_t)fd, .gsi = gsi };

	return kvm_call(vm->fd, KVM_IRQFD, &irqfd, err);
}

int kvm_routes_create(struct kvm_routes *routes, const struct kvm_vm *vm, struct error *err)
{
	*routes = (struct kvm_routes){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.table = calloc(1, sizeof(*routes->table) +
					   MAX_ROUTES * sizeof(routes->table->entries[0])),
		.msi_flags = kvm_capability(vm, KVM_CAP_MSI_DEVID) ? KVM_MSI_VALID_DEVID : 0,
		.spare = malloc(MAX_ROUTES * sizeof(*routes->spare)),
	};
	return routes->table && routes->spare ? 0 : error_no_memory(err);
}

void kvm_routes_destroy(struct kvm_routes *routes)
{
	free(routes->table);
	free(routes->spare);
	*routes = (struct kvm_routes){ 0 };
}

static int add_route(struct kvm_routes *routes, struct kvm_irq_routing_entry route,
		     struct error *err)
{
	if (routes->table->nr == MAX_ROUTES)
		return error_set(err, -ENOSPC,
				 "the devices need more than %d interrupts\nuse fewer of them",
				 MAX_ROUTES);
	routes->table->entries[routes->table->nr++] = route;
	routes->next_gsi = (uint32_t)max_u64(routes->next_gsi, route.gsi + 1);
	return 0;
}

int kvm_routes_add_pin(struct kvm_routes *routes, uint32_t gsi, uint32_t chip, uint32_t pin,
		       struct error *err)
{
	const struct kvm_irq_routing_entry route = {
		.gsi = gsi,
		.type = KVM_IRQ_ROUTING_IRQCHIP,
		.u.irqchip = { chip, pin },
	};

	return add_route(routes, route, err);
}

static int add_new_msi(struct kvm_routes *routes, struct error *err)
{
	const struct kvm_irq_routing_entry route = {
		.gsi = routes->next_gsi,
		.type = KVM_IRQ_ROUTING_MSI,
		.flags = routes->msi_flags,
	};

	return add_route(routes, route, err) ?: (int)route.gsi;
}

int kvm_routes_add_msi(struct kvm_routes *routes, struct error *err)
{
	int gsi;

	pthread_mutex_lock(&routes->lock);
	gsi = routes->nr_spare ? routes->spare[--routes->nr_spare] : add_new_msi(routes, err);
	pthread_mutex_unlock(&routes->lock);
	return gsi;
}

void kvm_routes_remove_msi(struct kvm_routes *routes, uint32_t gsi)
{
	pthread_mutex_lock(&routes->lock);
	routes->spare[routes->nr_spare++] = (uint16_t)gsi;
	pthread_mutex_unlock(&routes->lock);
}

int kvm_routes_set_msi(struct kvm_routes *routes, const struct kvm_vm *vm, uint32_t gsi,
		       struct kvm_irq_routing_msi message)
{
	struct kvm_irq_routing_msi *slot, old;
	int ret;

	pthread_mutex_lock(&routes->lock);
	/* The MSIs come last, in order. */
	slot = &routes->table->entries[routes->table->nr - (routes->next_gsi - gsi)].u.msi;
	old = *slot;
	*slot = message;
	ret = kvm_ioctl(vm->fd, KVM_SET_GSI_ROUTING, routes->table);
	/* A message that KVM refuses must not spoil the table for the other devices. */
	if (ret < 0)
		*slot = old;
	pthread_mutex_unlock(&routes->lock);
	return ret;
}
