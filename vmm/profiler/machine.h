/* SPDX-License-Identifier: Apache-2.0 */
/* A guest's registers, memory and call chains, in a form that suits both architectures. */
#ifndef VMM_PROFILER_MACHINE_H
#define VMM_PROFILER_MACHINE_H

#include <elf.h>

#include "base/util.h"

#define NR_REGISTERS	32
#define MAX_CHAIN_DEPTH 256

/* The numbers that DWARF gives to registers */
enum {
	X86_AX = 0,
	X86_DX = 1,
	X86_DI = 5,
	X86_BP = 6,
	X86_SP = 7,
	X86_R10 = 10,
	X86_R13 = 13,
	X86_NR_REGISTERS = 16,
	ARM64_FP = 29,
	ARM64_LR = 30,
	ARM64_SP = 31,
};

/* In all that follows, a @machine is EM_X86_64 or EM_AARCH64. */
static inline unsigned int stack_pointer(uint64_t machine)
{
	return machine == EM_X86_64 ? X86_SP : ARM64_SP;
}

static inline unsigned int frame_pointer(uint64_t machine)
{
	return machine == EM_X86_64 ? X86_BP : ARM64_FP;
}

static inline bool is_kernel_address(uint64_t address)
{
	return address >> 63;
}

struct registers {
	uint64_t pc;
	uint64_t known; /* a bit for each of the values */
	uint64_t values[NR_REGISTERS];
};

static inline void register_set(struct registers *registers, unsigned int number, uint64_t value)
{
	registers->values[number] = value;
	registers->known |= BIT(number);
}

static inline bool register_get(const struct registers *registers, uint64_t number, uint64_t *value)
{
	if (number >= NR_REGISTERS || !(registers->known & BIT(number)))
		return false;
	*value = registers->values[number];
	return true;
}

/* One set of page tables, as vmm_walk_tables() takes it. */
struct paging {
	uint64_t control; /* CR4 or TCR_EL1 */
	uint64_t table;	  /* the physical address of the top level */
};

/* Pointer authentication signs a return address in the bits that arm64 does not translate. */
static inline uint64_t strip_signature(uint64_t tcr, uint64_t address)
{
	bool is_upper = address & BIT(55);
	uint64_t unused_bits = max_u64((is_upper ? tcr >> 16 : tcr) & 63, 9);
	uint64_t signature = GENMASK(63, 64 - unused_bits);

	return is_upper ? address | signature : address & ~signature;
}

/* The only way to the guest's RAM. The guest runs meanwhile, so two reads need not agree. */
struct guest_access {
	bool (*translate)(void *opaque, struct paging paging, uint64_t address, uint64_t *physical);
	/* All @size bytes at @physical, or none. */
	bool (*read)(void *opaque, uint64_t physical, void *to, size_t size);
	void *opaque;
};

/* Copy from the virtual @address, up to the first page that is absent. Returns the bytes copied. */
size_t guest_read(const struct guest_access *access, struct paging paging, uint64_t address,
		  void *to, size_t size);

/* Where an unwinder gets the words of a stack: from a sample's copy, or from the guest. */
struct stack_reader {
	bool (*read)(const void *opaque, uint64_t address, uint64_t *word);
	const void *opaque;
};

static inline bool stack_read(const struct stack_reader *stack, uint64_t address, uint64_t *word)
{
	return stack->read(stack->opaque, address, word);
}

/* A frame pointer leads to a @record of two words: the caller's, and the return address. */
bool stack_read_frame(const struct stack_reader *stack, uint64_t record, uint64_t *next,
		      uint64_t *return_address);

/* From the PC outward. A caller's address is the last byte of its call. */
struct call_chain {
	size_t depth;
	uint64_t addresses[MAX_CHAIN_DEPTH];
};

/* False if @chain is full. */
static inline bool chain_add(struct call_chain *chain, uint64_t address)
{
	if (chain->depth == MAX_CHAIN_DEPTH)
		return false;
	chain->addresses[chain->depth++] = address;
	return true;
}

#endif
