/* SPDX-License-Identifier: Apache-2.0 */
/* A checkpoint in memory, and the way back to it. */
#ifndef VMM_SNAPSHOT_REWIND_H
#define VMM_SNAPSHOT_REWIND_H
#include "vmm/snapshot/state.h"

struct bell {
	bool has_rung;
	uint64_t value;
};

struct checkpoint {
	struct guest_memory memory;
	struct state_buffer state;
	struct bell bells[]; /* of each vCPU: a ring that nobody had heard yet */
};

/* Harmless on NULL. */
void checkpoint_free(struct checkpoint *checkpoint);

/* doorbell.c: fill in the bells of vm->checkpoint, for doorbell_reset(). */
void doorbell_save(struct vmm *vm);

#endif
