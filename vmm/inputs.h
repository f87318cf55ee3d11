/* SPDX-License-Identifier: Apache-2.0 */
/* The claims on the files that a VM starts from, which last until it stops. Disks have their own.
 */
#ifndef VMM_INPUTS_H
#define VMM_INPUTS_H

#include "base/claim.h"

struct vmm;

enum input {
	INPUT_KERNEL,
	INPUT_INITRD,
	INPUT_SNAPSHOT,
	INPUT_SNAPSHOT_MEMORY,
	NR_INPUTS
};

struct inputs {
	struct claim *claims[NR_INPUTS];
};

int inputs_claim(struct vmm *vm, struct error *err);
void inputs_release(struct inputs *inputs);

#endif
