/* SPDX-License-Identifier: Apache-2.0 */
/* All of a VM but its RAM, as bytes. Snapshots and checkpoints are built on this. */
#ifndef VMM_SNAPSHOT_STATE_H
#define VMM_SNAPSHOT_STATE_H

#include "base/state.h"
#include "vmm/vm.h"

/*
 * Bring a started VM to a standstill, whether it is paused or not: each vCPU between two
 * instructions, and no request in flight. Until vm_thaw(), on the same thread, nothing of the VM
 * touches guest memory, and it neither resumes nor stops. The caller then holds every virtio
 * device's lock. Fails as vmm_pause() does, and then leaves the VM as it was.
 */
int vm_freeze(struct vmm *vm, int timeout_ms, struct error *err);
void vm_thaw(struct vmm *vm);

/* Append the state of a frozen VM. Copy RAM afterwards: the GIC saves its tables there. */
int vm_save_state(struct vmm *vm, struct state_buffer *buffer, struct error *err);

/*
 * Load it into a frozen VM with STATE_REWIND, or one whose threads have yet to start with
 * STATE_RESTORE. RAM must be in place. After a failure the VM must not run.
 *
 * Loading writes to guest memory only to take pending LPIs out of the GIC's tables. Every queue
 * gets a kick, and each vCPU pins its profiling buffer before it enters the guest.
 */
int vm_load_state(struct vmm *vm, const void *bytes, size_t size, enum state_mode mode,
		  struct error *err);

#endif
