/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The debugger. All of its state changes only under a freeze, so the vCPUs read it with no lock.
 * What a vCPU has to tell, it writes into its own struct vcpu_debug before it stands still.
 */
#ifndef VMM_DEBUG_DEBUGGER_H
#define VMM_DEBUG_DEBUGGER_H

#include "vmm/debug/breakpoints.h"

struct vcpu_thread;

struct debugger {
	struct breakpoints breakpoints;
	uint64_t nr_changes; /* to those */
	bool is_running;     /* it has been resumed, and nobody has yet seen it stop */
	unsigned int alone;  /* the one vCPU that the last resume let run, or NO_VCPU */
	unsigned int told;   /* the vCPU whose event vmm_debug_wait() has told of, or NO_VCPU */
	atomic_uint ended;   /* the vCPU on which the guest has ended */

	/* When it was seen to stop */
	bool has_time;
	uint64_t time, nr_loads;
};

/* Starts zeroed. */
struct vcpu_debug {
	uint64_t nr_changes; /* that KVM has been told of */
	bool wants_step;
	bool is_stepping; /* its registers are not the guest's own, so it must not stand still */
	bool has_stepped;
	struct debug_step step;
	enum vmm_debug_event event; /* 0 for none */
	struct breakpoint hit;
};

/* debugger.c */

/* Take the software breakpoints out of a frozen VM's memory, and put them back. */
void debugger_hide(struct vmm *vm);
void debugger_unhide(struct vmm *vm);
void debugger_free(struct vmm *vm);

/* vcpu_debug.c: on a vCPU's thread, around each KVM_RUN. They return as arch_handle_exit() does. */
int vcpu_debug_before_run(struct vcpu_thread *self, struct error *err);
int vcpu_debug_handle_exit(struct vcpu_thread *self, struct error *err);
int vcpu_debug_after_run(struct vcpu_thread *self, struct error *err);

/* inspect.c */

/* Check the caller and @vcpu, and make the vCPUs stand still, unless they have ended for good. */
int inspect_begin(struct vmm *vm, size_t vcpu, struct error *err);
void inspect_end(struct vmm *vm);
/* NULL if there is none of that name. */
const struct cpu_register *register_find(const char *name);

#endif
