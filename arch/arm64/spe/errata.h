/* SPDX-License-Identifier: Apache-2.0 */
/* The CPUs on which SPE can write through a read-only mapping. */
#ifndef ARCH_ARM64_SPE_ERRATA_H
#define ARCH_ARM64_SPE_ERRATA_H

#include "base/util.h"

/*
 * The CPU's name if it is one, or NULL. The host's kernel decides, by the list in kvm/host/patches;
 * this copy is to tell a user, even one who has yet to build that kernel.
 */
const char *spe_erratum_cpu(uint64_t midr);

#endif
