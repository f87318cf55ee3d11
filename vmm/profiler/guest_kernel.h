/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a running Linux says about itself. Its image is contiguous in physical memory, and its
 * read-only data follow its code. So any PC in that code leads to its kallsyms and its banner.
 */
#ifndef VMM_PROFILER_GUEST_KERNEL_H
#define VMM_PROFILER_GUEST_KERNEL_H

#include "vmm/profiler/symtab.h"

/* Which of the sampled PCs to start from. Starts zeroed. */
struct kernel_votes {
	struct kernel_candidate {
		uint64_t virtual, physical; /* the lowest PC that had this distance between them */
		uint64_t votes;
	} candidates[4];
};

void kernel_vote(struct kernel_votes *votes, uint64_t virtual, uint64_t physical);
/* It has no votes if no sample looked like Linux. */
struct kernel_candidate kernel_elect(const struct kernel_votes *votes);

/* Starts zeroed. */
struct guest_kernel {
	struct symtab symtab;
	struct banners banners;
	uint64_t searched_from;
	unsigned int searches;
};

/* Search guest memory, unless that has succeeded or has been tried enough. */
void guest_kernel_find(struct guest_kernel *kernel, struct vmm *vm, struct kernel_candidate start);
void guest_kernel_name(const struct guest_kernel *kernel, struct recording *recording);
void guest_kernel_free(struct guest_kernel *kernel);

#endif
