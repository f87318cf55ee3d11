/* SPDX-License-Identifier: Apache-2.0 */
/* A checkpoint in memory, and the way back to it. */
#ifndef VMM_SNAPSHOT_REWIND_H
#define VMM_SNAPSHOT_REWIND_H
#include "vmm/snapshot/state.h"

struct checkpoint {
	struct guest_memory memory;
	struct state_buffer state;
};

/* Harmless on NULL. */
void checkpoint_free(struct checkpoint *checkpoint);

#endif
