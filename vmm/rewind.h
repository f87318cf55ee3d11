/* SPDX-License-Identifier: Apache-2.0 */
/* A checkpoint in memory, and the way back to it. */
#ifndef VMM_REWIND_H
#define VMM_REWIND_H
#include "vmm/state.h"

/* Harmless on NULL. */
void checkpoint_free(struct checkpoint *checkpoint);

#endif
