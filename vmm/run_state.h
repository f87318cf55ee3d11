/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Whether a VM runs, why its vCPUs are held out of the guest, and why it stops. This module alone
 * takes the lock that guards those. Any thread may call it, but a function that waits for the vCPUs
 * must not be called by one of them.
 *
 * The order of all locks is written down in docs/internals/locks.md.
 */
#ifndef VMM_RUN_STATE_H
#define VMM_RUN_STATE_H

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "vmm/vmm.h"

/* The vCPUs stay out of the guest while there is any of these. */
enum hold {
	HOLD_PAUSE = 1 << 0,	/* the embedder has asked for it */
	HOLD_DOORBELL = 1 << 1, /* it is the harness's turn: the guest has rung, or has ended */
	HOLD_FREEZE = 1 << 2, /* one thread works on the VM's state, and not even a stop ends it */
	HOLD_DEBUGGER = 1 << 3, /* it is the debugger's turn; this one can leave a vCPU out */
};

#define NO_VCPU UINT_MAX

/* A vCPU's ring of the doorbell that nobody has heard yet */
struct bell {
	bool has_rung;
	uint64_t value;
};

/* Other modules may read the atomic members and poll the events. */
struct run_state {
	atomic_bool started;
	atomic_bool stopped; /* the vCPUs have ended, the pins are gone and the stats are written */
	atomic_uint holds;
	_Atomic uint64_t still_since_ns; /* when the last vCPU parked, or 0 unless all are parked */
	_Atomic enum vmm_stop_reason stop_reason; /* the first one wins */
	_Atomic enum vmm_stop_reason guest_end;	  /* it becomes a stop unless the VM is rewound */
	int stopping_event, stopped_event;
	int debug_event; /* readable while the debugger holds every vCPU; -1 without a debugger */
	atomic_uint exempt; /* the vCPU that HOLD_DEBUGGER does not hold, or NO_VCPU */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct error stop_error;
	void (*kick)(void *opaque); /* makes every vCPU leave KVM_RUN */
	void *opaque;
	unsigned int nr_vcpus, nr_parked;
	unsigned int nr_listeners; /* in run_state_run_to_bell() */
	struct bell *bells;	   /* of each vCPU; then as many again, from the checkpoint */
	bool has_checkpoint;
};

int run_state_init(struct run_state *run, struct error *err);
void run_state_destroy(struct run_state *run);

/* Before the threads start. After a failed start, run_state_reset() makes the VM new again. */
int run_state_set_vcpus(struct run_state *run, unsigned int count, void (*kick)(void *opaque),
			void *opaque, struct error *err);
void run_state_reset(struct run_state *run);
void run_state_mark_started(struct run_state *run);
void run_state_mark_stopped(struct run_state *run);

/* Ask the event loop to stop the VM. @why is for VMM_STOP_ERROR, and may otherwise be NULL. */
void run_state_request_stop(struct run_state *run, enum vmm_stop_reason reason,
			    const struct error *why);
/* The stop itself has failed, so the VM ends in an error, whatever it was stopped for. */
void run_state_fail_stop(struct run_state *run, const struct error *why);
/*
 * The guest cannot go on. The VM is held if a harness can rewind it, or for a debugger to see a
 * panic. Otherwise it stops.
 */
void run_state_end_guest(struct run_state *run, enum vmm_stop_reason reason,
			 const struct error *why);

static inline bool run_state_is_stopping(const struct run_state *run)
{
	return run->stop_reason != VMM_STOP_NONE;
}

static inline bool run_state_is_paused(const struct run_state *run)
{
	return run->holds &
	       (HOLD_PAUSE | HOLD_DOORBELL | (run->exempt == NO_VCPU ? HOLD_DEBUGGER : 0));
}

static inline bool run_state_holds(const struct run_state *run, unsigned int vcpu)
{
	return run->holds & ~(run->exempt == vcpu ? (unsigned int)HOLD_DEBUGGER : 0);
}

/* Make the vCPUs look at their settings again, unless the VM is new or stopping. */
void run_state_kick(struct run_state *run);
/*
 * A vCPU calls this between two instructions. It returns when the vCPU may run, or must end, and
 * tells whether the vCPU has stood still.
 */
bool run_state_park(struct run_state *run, unsigned int vcpu);

/*
 * These return -ESHUTDOWN if the VM is stopping, and -ETIMEDOUT if a vCPU has not left the guest
 * after @timeout_ms, which is -1 for no limit. A pause that has timed out still takes effect. A
 * freeze that fails does not, and one that succeeds is ended by run_state_thaw().
 */
int run_state_pause(struct run_state *run, int timeout_ms, struct error *err);
int run_state_resume(struct run_state *run, struct error *err);
int run_state_freeze(struct run_state *run, int timeout_ms, struct error *err);
void run_state_thaw(struct run_state *run);

/* The doorbell: a vCPU's side, and the harness's, which returns as vmm_run_to_doorbell() does. */
void run_state_ring(struct run_state *run, unsigned int vcpu, uint64_t value);
int run_state_run_to_bell(struct run_state *run, uint64_t *value, int timeout_ms,
			  struct error *err);
/* Remember the unheard rings; and bring them back, while forgetting that the guest has ended. */
void run_state_checkpoint(struct run_state *run);
void run_state_rewind(struct run_state *run);

/* A VM with a debugger starts with HOLD_DEBUGGER. The next two do not wait for the vCPUs. */
int run_state_enable_debug(struct run_state *run, struct error *err);
void run_state_hold_for_debugger(struct run_state *run);
/* Let the vCPU @alone go, or all for NO_VCPU. If the guest has ended, the VM stops instead. */
void run_state_release_from_debugger(struct run_state *run, unsigned int alone);

#endif
