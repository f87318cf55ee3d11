/* SPDX-License-Identifier: Apache-2.0 */
/* The timers that a VM as a whole has in its event loop. */
#ifndef VMM_TIMERS_H
#define VMM_TIMERS_H

#include <stdatomic.h>

#include "base/loop.h"

struct vmm;

struct timers {
	struct loop_source timeout; /* --timeout */
	struct loop_source grace;   /* --grace, once the guest has been asked to shut down */
	struct loop_source pin_sweep;
	struct loop_source kick; /* for a machine that has to look at its vCPUs now and then */
	atomic_bool in_grace;
};

void timers_init(struct vmm *vm);
/* Before the machine is built, which may set the timer of its pins. */
int timers_create(struct vmm *vm, struct error *err);
/* After it is built. */
int timers_add_kick(struct vmm *vm, struct error *err);
/* Start --timeout, of which the start has used @spent_ns. */
void timers_set_timeout(struct vmm *vm, uint64_t spent_ns);
void timers_close(struct timers *timers);

#endif
