// SPDX-License-Identifier: Apache-2.0
/* Interrupts that come from outside the machine's own devices. */
#include "arch/common/virtio.h"
#include "arch/x86/x86.h"

/* Virtio devices take the pins of the I/O APIC from below, so these go from the top. */
unsigned int arch_spare_interrupt(unsigned int index)
{
	return NR_IRQS - 1 - index;
}

bool arch_interrupt_is_free(const struct machine *machine, unsigned int number)
{
	/* Over MMIO they leave the clock's pin out, and so reach one further. */
	return !machine_can_plug(machine) && number > VIRTIO_IRQ + machine->nr_virtio;
}

void arch_set_interrupt(struct machine *machine, unsigned int number, bool level)
{
	kvm_set_irq_line(&machine->kvm, number, level);
}

int arch_send_nmi(const struct kvm_vcpu *vcpu, struct error *err)
{
	return kvm_call(vcpu->fd, KVM_NMI, NULL, err);
}

/*
 * Linux reads this port to learn the reason for an NMI, and would take all ones for a failure of
 * the PCI bus. It also waits for bit 5, the output of a timer that this machine lacks.
 */
static uint64_t read_nmi_status(void *device, uint64_t offset, unsigned int size)
{
	return BIT(5);
}

static void write_nmi_control(void *device, uint64_t offset, unsigned int size, uint64_t value)
{
}

const struct bus_ops nmi_status_ops = { read_nmi_status, write_nmi_control };
