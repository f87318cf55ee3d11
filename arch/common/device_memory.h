/* SPDX-License-Identifier: Apache-2.0 */
/* The memory that devices give and take: RAM that is plugged, and windows beyond all RAM. */
#ifndef ARCH_COMMON_DEVICE_MEMORY_H
#define ARCH_COMMON_DEVICE_MEMORY_H

#include "arch/arch.h"

/* Where the RAM that comes and goes lies, if the other RAM ends at @ram_end. It may be empty. */
struct guest_range machine_hotplug_range(const struct machine_config *config, uint64_t ram_end);

/* Give machine->host its functions for both. The machine has its RAM, and windows.limit. */
int machine_offer_memory(struct machine *machine, struct error *err);

#endif
