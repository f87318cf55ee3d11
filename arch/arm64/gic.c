// SPDX-License-Identifier: Apache-2.0
/* KVM's interrupt controller: a GICv3 with an ITS, or a GICv2 where the host has no other. */
#include "arch/arm64/arm64.h"

static int set_address(int fd, uint64_t which, uint64_t address, struct error *err)
{
	return kvm_set_attribute(fd, KVM_DEV_ARM_VGIC_GRP_ADDR, which, &address, err);
}

static int initialise(int fd, struct error *err)
{
	return kvm_set_attribute(fd, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT, NULL,
				 err);
}

static int create_its(struct machine *machine, struct error *err)
{
	int fd = kvm_device_create(&machine->kvm, KVM_DEV_TYPE_ARM_VGIC_ITS, err);
	int ret;

	if (fd < 0)
		return fd == -ENODEV ? 0 : fd;
	machine->arch->its_fd = fd;
	ret = set_address(fd, KVM_VGIC_ITS_ADDR_TYPE, GIC_ITS_BASE, err);
	return ret < 0 ? ret : initialise(fd, err);
}

int gic_create(struct machine *machine, struct error *err)
{
	int fd = kvm_device_create(&machine->kvm, KVM_DEV_TYPE_ARM_VGIC_V3, err);

	machine->arch->gicv3 = fd != -ENODEV;
	if (fd == -ENODEV)
		fd = kvm_device_create(&machine->kvm, KVM_DEV_TYPE_ARM_VGIC_V2, err);
	if (fd < 0)
		return error_wrap(err, fd, "cannot create a GICv3 or a GICv2");
	machine->arch->gic_fd = fd;
	return 0;
}

int gic_finish(struct machine *machine, struct error *err)
{
	const uint32_t nr_intids = NR_INTIDS;
	int fd = machine->arch->gic_fd;
	int ret = kvm_set_attribute(fd, KVM_DEV_ARM_VGIC_GRP_NR_IRQS, 0, &nr_intids, err);

	if (machine->arch->gicv3) {
		ret = ret ?: set_address(fd, KVM_VGIC_V3_ADDR_TYPE_DIST, GIC_DIST_BASE, err);
		ret = ret ?: set_address(fd, KVM_VGIC_V3_ADDR_TYPE_REDIST, GIC_REDIST_BASE, err);
		ret = ret ?: create_its(machine, err);
	} else {
		ret = ret ?: set_address(fd, KVM_VGIC_V2_ADDR_TYPE_DIST, GIC_DIST_BASE, err);
		ret = ret ?: set_address(fd, KVM_VGIC_V2_ADDR_TYPE_CPU, GIC_CPU_BASE, err);
	}
	ret = ret ?: initialise(fd, err);
	return ret < 0 ? error_wrap(err, ret, "cannot set the GIC up") : 0;
}

static void set_spi(void *opaque, unsigned int intid, bool level)
{
	kvm_set_irq_line(opaque, KVM_ARM_IRQ_TYPE_SPI << KVM_ARM_IRQ_TYPE_SHIFT | intid, level);
}

struct irq_line gic_line(struct machine *machine, unsigned int spi)
{
	return (struct irq_line){ set_spi, &machine->kvm, FIRST_SPI + spi };
}

int gic_add_routes(struct kvm_routes *routes, struct error *err)
{
	int ret = 0;

	for (uint32_t spi = 0; ret == 0 && spi < NR_INTIDS - FIRST_SPI; spi++)
		ret = kvm_routes_add_pin(routes, spi, 0, spi, err);
	return ret;
}
