/* SPDX-License-Identifier: Apache-2.0 */
/* A program's stack: by .eh_frame where its files have that, and else by frame pointers. */
#ifndef VMM_PROFILER_UNWIND_PROGRAM_H
#define VMM_PROFILER_UNWIND_PROGRAM_H

#include "vmm/profiler/guest_files.h"
#include "vmm/profiler/processes.h"

struct program_stack {
	struct guest_files *files;
	const struct process *process;
	struct stack_reader stack;
	uint64_t machine;
	uint64_t control; /* as in struct paging */
	uint64_t link;	  /* the last byte of the call that VMM_SAMPLE_LINK follows, or 0 */
};

/* Add the PC of @registers to @chain, and then its callers, as far as they are in mapped code. */
void unwind_program(const struct program_stack *program, struct registers registers,
		    struct call_chain *chain);

#endif
