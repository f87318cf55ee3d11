/* SPDX-License-Identifier: Apache-2.0 */
/* The claims on the files that a VM starts from. They last until it stops. */
#ifndef VMM_INPUTS_H
#define VMM_INPUTS_H

#include "base/claim.h"

struct vmm;

#define MAX_INPUTS 8

struct inputs {
	struct claim *claims[MAX_INPUTS];
	size_t count;
	/* Two of those claims, or NULL */
	const struct claim *snapshot, *snapshot_memory;
};

/* Claim every file that an option marks as read. Devices and the pin budget claim their own. */
int inputs_claim(struct vmm *vm, struct error *err);
void inputs_release(struct inputs *inputs);

#endif
