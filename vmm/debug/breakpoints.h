/* SPDX-License-Identifier: Apache-2.0 */
/* A VM's breakpoints and watchpoints: trap instructions in its memory, and debug registers. */
#ifndef VMM_DEBUG_BREAKPOINTS_H
#define VMM_DEBUG_BREAKPOINTS_H

#include "arch/arch.h"
#include "vmm/vmm.h"

#define MAX_BREAKPOINTS 1024

struct breakpoint {
	enum vmm_breakpoint kind;
	uint64_t address, size;
	/* If it is a trap instruction: where that goes, and what it covers */
	bool is_trap;
	uint64_t gpa;
	uint8_t covered[sizeof(arch_trap.bytes)];
};

/* Starts zeroed. */
struct breakpoints {
	struct breakpoint list[MAX_BREAKPOINTS];
	size_t count;
	bool are_planted;
	struct debug_setup setup;
	size_t owners[DEBUG_MAX_SLOTS]; /* the index in @list of each slot of @setup */
};

/* These two need the traps lifted. They change nothing if they fail, as vmm.h says they can. */
int breakpoints_add(struct breakpoints *set, const struct machine *machine,
		    const struct breakpoint *new, struct error *err);
int breakpoints_remove(struct breakpoints *set, const struct breakpoint *old, struct error *err);

/* The one with the kind, address and size of @like, or NULL. */
const struct breakpoint *breakpoints_find(const struct breakpoints *set,
					  const struct breakpoint *like);
/* The trap that a vCPU has met at @address, which leads to *@gpa unless that is NULL. */
const struct breakpoint *breakpoints_find_trap(const struct breakpoints *set, uint64_t address,
					       const uint64_t *gpa);

/* Write the traps into @memory, and take them out. Each is harmless if it has been done. */
void breakpoints_plant(struct breakpoints *set, const struct guest_memory *memory);
void breakpoints_lift(struct breakpoints *set, const struct guest_memory *memory);

static inline bool breakpoint_watches(enum vmm_breakpoint kind)
{
	return kind != VMM_BREAK_SOFTWARE && kind != VMM_BREAK_HARDWARE;
}

#endif
