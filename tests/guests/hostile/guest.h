/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A bare-metal guest that abuses its profiling buffers on every vCPU. guest.c decides where they
 * go, and arm64.c or x86.c works the hardware. It spares its own code and stacks, so that the VM's
 * end can only be the VMM's doing.
 */
#ifndef TESTS_GUESTS_HOSTILE_GUEST_H
#define TESTS_GUESTS_HOSTILE_GUEST_H

#include <stddef.h>

#include "orders.h"
#include "tests/guests/random.h"

#define PAGE	   UINT64_C(4096)
#define MiB	   (256 * PAGE)
#define ENTRIES	   512
#define STACK_SIZE 8192
/* Of RAM: the rest is for buffers. */
#define OWN_SIZE (8 * MiB)

/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
#define at(address) ((volatile uint64_t *)(address))

enum level {
	TOP,
	MIDDLE,
	LEAF,
	NR_LEVELS
};

struct cpu {
	/* These map machine.alias, and nothing that the guest needs. */
	_Alignas(PAGE) volatile uint64_t tables[NR_LEVELS][ENTRIES];
	struct random random;
	unsigned int id;
	uint64_t turn;
};

/* Addresses below 4 GiB are mapped to themselves. */
struct machine {
	uint64_t ram;
	uint64_t orders;
	uint64_t devices[4];
	uint64_t alias;	      /* aligned to 1 GiB */
	uint64_t entry_flags; /* good for a table and for a page */
};

extern const struct machine machine;

/* guest.c */
__attribute__((noreturn)) void misbehave(unsigned int id);
/* Anywhere at all, except in or just below the guest's own part of RAM */
uint64_t wild_address(struct cpu *cpu);

/* The architecture's */
void set_up_cpu(struct cpu *cpu);
void flush_tlb(void);
/* Enable a buffer, with its write pointer at @start. */
void profile(struct cpu *cpu, uint64_t start, uint64_t size);
/* Turn the same buffer off and on. */
void toggle(struct cpu *cpu);
/* Write any value to one of the profiling registers. */
void scribble(struct cpu *cpu);
/* Run for long enough to be sampled. */
void spin(struct cpu *cpu);

#endif
