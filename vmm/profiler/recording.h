/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Samples, counted by stack, in bounded memory.
 *
 * Nothing tells us which file a guest has mapped where. So a place in a user program is known by
 * its code: a hash of the block around it, and its offset in the page, which no loader changes.
 * That finds it in the program's file later, wherever it was loaded and after its process has gone.
 */
#ifndef VMM_PROFILER_RECORDING_H
#define VMM_PROFILER_RECORDING_H

#include "vmm/profiler/table.h"
#include "vmm/profiler/timeline.h"
#include "vmm/vmm.h"

#define CODE_PAGE_SIZE	4096
#define CODE_BLOCK_SIZE 256
#define STACK_MAX_DEPTH 129 /* what the library gives, and the link */
#define MAX_BANNERS	8
#define MAX_NAME	1024 /* longer ones are cut */
#define NR_MODES	3

/* The code of the block that @address is in. Never 0. */
uint64_t code_hash(const uint8_t block[CODE_BLOCK_SIZE], uint64_t address);

struct place {
	uint64_t address;  /* of a caller, the last byte of its call */
	uint64_t code;	   /* 0 in the kernel, or if it could not be read */
	uint32_t function; /* its number plus 1, or 0 while it has no name */
	bool kernel;
};

struct stack {
	uint64_t address_space;
	uint32_t vcpu;
	uint16_t depth;
	uint8_t mode;			      /* enum vmm_sample_mode */
	uint8_t has_link;		      /* the second frame is VMM_SAMPLE_LINK */
	uint32_t frames[STACK_MAX_DEPTH + 1]; /* from the PC outward, with room for a root */
};

/* As a key of a table, it ends after its last frame. */
static inline size_t stack_size(const struct stack *stack)
{
	return offsetof(struct stack, frames) + stack->depth * sizeof(stack->frames[0]);
}

/* A table of these has the key "NAME\0FILE". */
struct function {
	const char *name;
	const char *file; /* or "" */
};

int function_add(struct table *functions, struct function function);
struct function function_at(const struct table *functions, uint32_t index);

/* Where the running kernel has a string that could be its linux_banner. That gives away KASLR. */
struct banners {
	uint64_t addresses[MAX_BANNERS];
	size_t count;
};

struct recording {
	unsigned int hertz;
	uint64_t start_time_ns; /* since 1970 */
	struct table places;	/* with a struct place each */
	struct table functions;
	struct table stacks; /* of places, with a uint64_t count each */
	size_t max_bytes;
	uint64_t shortened; /* samples that lost frames to that limit */
	struct banners banners;
	struct timeline timeline;
};

void recording_init(struct recording *recording);
void recording_free(struct recording *recording);

/* Count a stack whose frames are @places. It fills stack->frames in, and may shorten it. */
void recording_add(struct recording *recording, struct stack *stack, const struct place *places,
		   uint64_t count);
/* Without memory the place stays as it is. */
void recording_name(struct recording *recording, struct place *place, struct function function);

#endif
