/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a vCPU was doing when it was interrupted, and the walk of its frame pointers. The guest's
 * other vCPUs run meanwhile, so every word is read once and may be anything.
 */
#ifndef ARCH_COMMON_SAMPLE_H
#define ARCH_COMMON_SAMPLE_H

#include "pin/walk.h"

#define SAMPLE_MAX_DEPTH 128

/* Guest memory as one vCPU sees it. */
struct virtual_memory {
	const struct guest_memory *memory;
	bool (*find_table)(const void *mmu, uint64_t address, struct page_table *table);
	const void *mmu;
};

must_check bool virtual_translate(const struct virtual_memory *view, uint64_t address,
				  uint64_t *gpa);
must_check bool virtual_read(const struct virtual_memory *view, uint64_t address, void *to,
			     size_t size);

enum cpu_mode {
	CPU_USER,
	CPU_KERNEL,
	CPU_IDLE,
};

/* In the place of a register's number: see VMM_SAMPLE_VECTORS. */
#define CPU_VECTORS 0x10000U

/* The registers that a sample reads only on request, by their numbers in DWARF. */
struct cpu_registers {
	bool (*read)(const void *cpu, unsigned int number, uint64_t *value);
	const void *cpu;
};

struct cpu_sample {
	struct virtual_memory view;
	struct cpu_registers registers;
	enum cpu_mode mode;
	uint16_t machine; /* EM_*, of the code that runs */
	uint64_t address_space;
	uint64_t paging;		  /* see VMM_SAMPLE_PAGING */
	uint64_t stack[SAMPLE_MAX_DEPTH]; /* the PC, then return addresses */
	size_t depth;
	uint64_t link; /* see VMM_SAMPLE_LINK */
};

typedef void cpu_sample_fn(void *opaque, const struct cpu_sample *sample);

/* A frame pointer points at two words: the caller's frame pointer, and the return address. */
struct frame_format {
	size_t word_size;
	/* The address that a saved @word returns to, or 0 if it cannot be a return address. */
	uint64_t (*return_address)(const struct virtual_memory *view, uint64_t word);
};

/*
 * Add to the stack of @sample, which holds the PC, as far as the chain from @frame makes sense.
 * Forget sample->link if the chain begins with it.
 */
void sample_follow_frames(struct cpu_sample *sample, const struct frame_format *format,
			  uint64_t frame);

#endif
