// SPDX-License-Identifier: Apache-2.0
#include "vmm/vm.h"

int inputs_claim(struct vmm *vm, struct error *err)
{
	const struct vm_config *config = &vm->config;
	/* A clone keeps the file that it has open, so a newer snapshot may take over the name. */
	const struct claim_request requests[NR_INPUTS] = {
		[INPUT_KERNEL] = { config->machine.kernel, "--kernel", CLAIM_READ },
		[INPUT_INITRD] = { config->machine.initrd, "--initrd", CLAIM_READ },
		[INPUT_SNAPSHOT] = { config->restore, "--restore", CLAIM_READ_UNNAMED },
		[INPUT_SNAPSHOT_MEMORY] = { config->restore_memory, "--restore-memory",
					    CLAIM_READ_UNNAMED },
	};
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < NR_INPUTS; i++) {
		if (requests[i].path)
			ret = claim_input(&vm->inputs.claims[i], requests[i], err);
	}
	return ret;
}

void inputs_release(struct inputs *inputs)
{
	for (size_t i = 0; i < NR_INPUTS; i++)
		claim_release(inputs->claims[i]);
	*inputs = (struct inputs){ 0 };
}
