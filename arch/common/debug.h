/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The part of arch.h that a debugger needs. A function that takes a vCPU is called either by that
 * vCPU's thread between two runs, or while the vCPU stands still.
 */
#ifndef ARCH_COMMON_DEBUG_H
#define ARCH_COMMON_DEBUG_H

#include "pin/walk.h"

struct kvm_vcpu;
struct machine;

/* Registers */

#define CPU_REGISTER_MAX_SIZE 16

struct cpu_register {
	const char *name; /* as gdb spells it */
	uint8_t size;
	/* Where the architecture finds it */
	uint8_t source;
	uint8_t stored_size;
	uint64_t place;
};

/* The list ends with one that has no name. */
extern const struct cpu_register arch_registers[];

/* @value has @reg->size bytes, and is little-endian. */
int arch_get_register(const struct machine *machine, const struct kvm_vcpu *vcpu,
		      const struct cpu_register *reg, void *value, struct error *err);
int arch_set_register(const struct machine *machine, const struct kvm_vcpu *vcpu,
		      const struct cpu_register *reg, const void *value, struct error *err);

/* The names of the words in an NT_PRSTATUS note, until NULL. An empty name is a word of zeroes. */
extern const char *const arch_core_registers[];

struct core_note {
	const char *name; /* NULL if there is no note */
	uint32_t size;
	uint8_t bytes[512];
};

/* What else a core should say of @vcpu. @note starts zeroed. */
int arch_core_note(const struct kvm_vcpu *vcpu, struct core_note *note, struct error *err);

/* Translation */

#define CPU_MMU_MAX_PARTS 512

struct cpu_mmu {
	const struct guest_memory *memory;
	uint64_t controls[3];
	uint64_t roots[2]; /* of the lower and the upper half of the addresses */
	/* Where Linux has its own upper root, if it is hiding from user space now; or 0 */
	uint64_t hidden_root;
	uint64_t vectors; /* the virtual address of the table of exceptions */
};

int arch_read_mmu(const struct machine *machine, const struct kvm_vcpu *vcpu, struct cpu_mmu *mmu,
		  struct error *err);
/* For a struct virtual_memory whose @mmu is a struct cpu_mmu */
bool arch_find_table(const void *mmu, uint64_t address, struct page_table *table);
/* List, ascending, the first address of each table that it could find. Returns how many. */
size_t arch_list_tables(const struct cpu_mmu *mmu, uint64_t starts[CPU_MMU_MAX_PARTS]);

/* Breakpoints and steps */

/* The instruction that a software breakpoint consists of. Code is aligned to its size. */
struct trap_instruction {
	uint8_t size;
	uint8_t bytes[4];
};

extern const struct trap_instruction arch_trap;
/* Whether a watchpoint stops a vCPU after the access, so that it will not be hit again. */
extern const bool arch_watches_after;
/* Words for Linux's command line, which turn off what gets in a debugger's way besides KASLR */
extern const char arch_debug_arguments[];

/* The ioctls that the functions below make, and those that write a register. */
extern const uint64_t arch_debug_ioctls[];
extern const size_t arch_nr_debug_ioctls;

#define DEBUG_MAX_SLOTS 32

/* One debug register's worth: an instruction, or 1, 2, 4 or 8 bytes that are aligned to that. */
struct debug_slot {
	enum slot_kind {
		SLOT_EXECUTE,
		SLOT_WRITE,
		SLOT_READ,
		SLOT_ACCESS
	} kind;
	uint64_t address;
	uint8_t size;
};

/* What makes the vCPUs leave the guest. With none of it, the guest has its own debug hardware. */
struct debug_setup {
	struct debug_slot slots[DEBUG_MAX_SLOTS];
	size_t nr_slots;
	bool has_traps;
};

/* Returns -ENOSPC if the CPU has too few debug registers, and -ENOTSUP for a kind that it lacks. */
int arch_debug_check(const struct machine *machine, const struct debug_setup *setup,
		     struct error *err);
int arch_debug_apply(const struct kvm_vcpu *vcpu, const struct debug_setup *setup, bool step,
		     struct error *err);

struct debug_exit {
	enum {
		DEBUG_EXIT_TRAP, /* at a trap instruction, which may be the guest's own */
		DEBUG_EXIT_SLOT,
		DEBUG_EXIT_STEP, /* which may be the guest's own too */
	} cause;
	uint64_t pc;
	size_t slot;
};

/* Whether the exit of @vcpu may be a debugger's. If so, the next function explains it. */
bool arch_is_debug_exit(const struct kvm_vcpu *vcpu);
int arch_debug_read_exit(const struct kvm_vcpu *vcpu, const struct debug_setup *setup,
			 struct debug_exit *exit, struct error *err);
/* A KVM_EXIT_DEBUG was the guest's own business: give it the exception. @step is as applied. */
int arch_debug_forward(const struct kvm_vcpu *vcpu, const struct debug_setup *setup, bool step,
		       struct error *err);

/* How a vCPU stood before a step */
struct debug_step {
	uint64_t pc;
	uint64_t flags;
	uint32_t instruction; /* 0 unless the caller could read it */
};

/* Between these two, the vCPU takes no interrupt. The first fills in all but the instruction. */
int arch_step_begin(const struct kvm_vcpu *vcpu, struct debug_step *step, struct error *err);
int arch_step_end(const struct kvm_vcpu *vcpu, const struct debug_step *step, bool *has_moved,
		  struct error *err);

/* Around a stay in the debugger, so that the guest's watchdogs do not take that for a hang */
int arch_debug_note_time(const struct machine *machine, uint64_t *mark, struct error *err);
int arch_debug_excuse_time(const struct machine *machine, uint64_t mark, struct error *err);

/* Interrupts from outside */

#define MAX_SPARE_INTERRUPTS 8

/* What the guest calls the embedder's interrupt at @index. */
unsigned int arch_spare_interrupt(unsigned int index);
/* Whether none of the devices of @machine, which has been built, has that interrupt. */
bool arch_interrupt_is_free(const struct machine *machine, unsigned int number);
/* From any thread */
void arch_set_interrupt(struct machine *machine, unsigned int number, bool level);
/* Raise what a kernel takes even with its interrupts masked. */
int arch_send_nmi(const struct kvm_vcpu *vcpu, struct error *err);

#endif
