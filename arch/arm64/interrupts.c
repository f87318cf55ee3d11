// SPDX-License-Identifier: Apache-2.0
/* Interrupts that come from outside the machine's own devices. */
#include "arch/arm64/arm64.h"

_Static_assert(VIRTIO_INTID + MACHINE_MAX_VIRTIO <= SPARE_INTID &&
		       SPARE_INTID + MAX_SPARE_INTERRUPTS <= NR_INTIDS,
	       "the GIC has lines that no device uses");

unsigned int arch_spare_interrupt(unsigned int index)
{
	return SPARE_INTID + index;
}

bool arch_interrupt_is_free(const struct machine *machine, unsigned int number)
{
	return true;
}

void arch_set_interrupt(struct machine *machine, unsigned int number, bool level)
{
	struct irq_line line = gic_line(machine, number - FIRST_SPI);

	line.set(line.opaque, line.number, level);
}

/* KVM's GIC has no NMI. Linux leaves SError unmasked where it masks interrupts. */
int arch_send_nmi(const struct kvm_vcpu *vcpu, struct error *err)
{
	struct kvm_vcpu_events events = { .exception.serror_pending = 1 };

	return kvm_call(vcpu->fd, KVM_SET_VCPU_EVENTS, &events, err);
}
