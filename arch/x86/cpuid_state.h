/* SPDX-License-Identifier: Apache-2.0 */
/* The CPU that a snapshot was taken on, and whether this one can stand in for it. */
#ifndef ARCH_X86_CPUID_STATE_H
#define ARCH_X86_CPUID_STATE_H

#include "arch/arch.h"
#include "arch/x86/cpuid.h"
#include "base/state.h"

/*
 * @cpuid is what KVM supports. Loading fails unless that is the same model with every feature
 * that was saved. A machine that is portable needs only the same vendor, and the features that its
 * template shows. If @cpuid may differ, this replaces it with what was saved, and returns true.
 */
bool cpuid_snapshot(struct cpuid *cpuid, const struct machine_config *config, struct state_io *io);

#endif
