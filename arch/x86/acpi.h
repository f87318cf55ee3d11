/* SPDX-License-Identifier: Apache-2.0 */
/* The ACPI tables of a hardware-reduced machine: RSDP, XSDT, FADT, MADT and DSDT. */
#ifndef ARCH_X86_ACPI_H
#define ARCH_X86_ACPI_H

#include "base/error.h"

struct acpi_machine {
	unsigned int nr_cpus;
	unsigned int nr_pci, nr_mmio; /* virtio devices */
	bool keyboard;		      /* a guest with ACPI probes for it only if it is told of it */
};

/* Fill the @size bytes that the guest sees at ACPI_BASE. The RSDP comes first. */
int acpi_build(const struct acpi_machine *machine, void *area, size_t size, struct error *err);

#endif
