/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A guest's clock runs on while its vCPUs stand still, and Linux takes a gap of 20 s for a lockup.
 * Where KVM cannot tell the guest of the pause, the gap is cut into steps that are too short to
 * alarm it. The guest runs for a moment between them, and in the end its clock is right.
 */
#ifndef VMM_LONG_PAUSE_H
#define VMM_LONG_PAUSE_H

#include "vmm/vm.h"

/* These take the places of run_state_resume() and run_state_thaw(), and may wait for 0.4 s. */
int long_pause_resume(struct vmm *vm, struct error *err);
void long_pause_thaw(struct vmm *vm);

#endif
