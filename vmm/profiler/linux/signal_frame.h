/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What Linux puts on a program's stack before it calls a signal handler. Programs depend on these
 * offsets, so they never change: see <asm/ucontext.h> and <asm/sigcontext.h>.
 */
#ifndef VMM_PROFILER_LINUX_SIGNAL_FRAME_H
#define VMM_PROFILER_LINUX_SIGNAL_FRAME_H

#include "vmm/profiler/machine.h"

/* In a struct ucontext: the alternate stack, as sigaltstack() has set it */
#define CONTEXT_STACK	   16
#define CONTEXT_STACK_SIZE 32

struct signal_frame {
	uint64_t context;	 /* from SP, once the handler has returned, to the ucontext */
	uint64_t pc, sp, fp, lr; /* in that */
	const char *code;	 /* to which the handler returns: a call of rt_sigreturn() */
	size_t code_size;
};

static inline const struct signal_frame *signal_frame_of(uint64_t machine)
{
	static const struct signal_frame x86 = { 0,   168, 160,
						 120, 0,   "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05",
						 9 };
	static const struct signal_frame arm64 = { 128, 440, 432,
						   416, 424, "\x68\x11\x80\xd2\x01\x00\x00\xd4",
						   8 };

	return machine == EM_X86_64 ? &x86 : &arm64;
}

#endif
