/* SPDX-License-Identifier: Apache-2.0 */
/* KVM's names for the registers of translation and of exceptions. */
#ifndef ARCH_ARM64_SYSREGS_H
#define ARCH_ARM64_SYSREGS_H

#include "arch/arm64/arm64.h"

#define SCTLR_EL1 ARM64_SYS_REG(3, 0, 1, 0, 0)
#define TTBR0_EL1 ARM64_SYS_REG(3, 0, 2, 0, 0)
#define TTBR1_EL1 ARM64_SYS_REG(3, 0, 2, 0, 1)
#define TCR_EL1	  ARM64_SYS_REG(3, 0, 2, 0, 2)
#define ESR_EL1	  ARM64_SYS_REG(3, 0, 5, 2, 0)
#define VBAR_EL1  ARM64_SYS_REG(3, 0, 12, 0, 0)
#define ELR_EL1	  CORE_REG(elr_el1)
#define SPSR_EL1  CORE_REG(spsr[KVM_SPSR_EL1])

#endif
