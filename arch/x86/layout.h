/* SPDX-License-Identifier: Apache-2.0 */
/* The x86 machine's guest-physical addresses, ports and interrupts. */
#ifndef ARCH_X86_LAYOUT_H
#define ARCH_X86_LAYOUT_H

#include "base/util.h"

/* What the first instruction needs. The guest may reuse it. */
#define BOOT_GDT	  0x1000
#define BOOT_INFO	  0x2000 /* see boot_info.h */
#define BOOT_COMMAND_LINE 0x3000
#define BOOT_PAGE_TABLES  0x4000
#define BOOT_STACK_TOP	  0x10000
#define BOOT_DATA_END	  BOOT_STACK_TOP

/* Where a PC has its BIOS. This is RAM, but reserved in the memory map. */
#define BIOS_RESET_FLAG 0x472
#define BIOS_BASE	0x9fc00
#define ACPI_BASE	0xe0000
#define ACPI_SIZE	0x10000
#define MPTABLE_BASE	0xf0000
#define MPTABLE_SIZE	0x2000
#define GENERATION_ID	0xf2000
#define BUTTON_FLAG	0xf2010
#define RESET_VECTOR	0xffff0
#define BIOS_END	MiB

/* RAM stops for devices at 3 GiB. */
#define LOW_RAM_END	(3 * GiB)
#define PCI_WINDOW_BASE 0xc0000000
#define PCI_WINDOW_SIZE 0x10000000
#define VIRTIO_BASE	0xd0000000
#define SPARE_BASE	0xe0000000
#define SPARE_SIZE	0x10000000
#define IOAPIC_BASE	0xfec00000
#define LAPIC_BASE	0xfee00000
#define KVM_TSS_BASE	0xfffbd000 /* three pages, after the one of KVM's identity map */
#define HIGH_RAM_BASE	(4 * GiB)

#define I8042_DATA_PORT 0x60
#define NMI_STATUS_PORT 0x61
#define I8042_PORT	0x64
#define CMOS_PORT	0x70
#define SERIAL_PORT	0x3f8
#define ACPI_SLEEP_PORT 0x600

/* Interrupt n is pin n of the I/O APIC. */
#define KEYBOARD_IRQ 1
#define EVENT_IRQ    3 /* the power button, or a new VMGenID */
#define SERIAL_IRQ   4
#define VIRTIO_IRQ   5 /* of the first device */
#define CMOS_IRQ     8
#define NR_ISA_IRQS  16
#define NR_IRQS	     24
#define IOAPIC_ID    0

/* PCI's later slots share these with the first. */
#define NR_VIRTIO_IRQS (NR_IRQS - VIRTIO_IRQ)

/* Without ACPI, Linux takes the clock to have its interrupt. So that is the last to be used. */
static inline uint32_t virtio_mmio_irq(uint32_t index)
{
	uint32_t irq = VIRTIO_IRQ + index + (VIRTIO_IRQ + index >= CMOS_IRQ);

	return irq < NR_IRQS ? irq : CMOS_IRQ;
}

/* An APIC ID is the vCPU's number. The I/O APIC can name 8 bits of it, and 0xff means all. */
#define X86_MAX_VCPUS 255

#endif
