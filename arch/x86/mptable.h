/* SPDX-License-Identifier: Apache-2.0 */
/* The tables of the MultiProcessor Specification 1.4, for guests without ACPI. */
#ifndef ARCH_X86_MPTABLE_H
#define ARCH_X86_MPTABLE_H

#include "base/error.h"

/* Fill the @size bytes that the guest sees at MPTABLE_BASE. */
int mptable_build(unsigned int nr_cpus, void *area, size_t size, struct error *err);

#endif
