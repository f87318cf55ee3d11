// SPDX-License-Identifier: Apache-2.0
/* For hosts whose guests cannot be run. The rest of the library and its tests still build. */
#include "arch/arch.h"

int arch_create(struct machine *machine, struct error *err)
{
	return error_set(err, -ENOTSUP,
			 "cannot run guests on this architecture\n"
			 "use an arm64 host, or an emulated one: tools/lab arm64 -- vmm run ...");
}

void arch_destroy(struct machine *machine)
{
}

int arch_handle_exit(struct machine *machine, struct kvm_vcpu *vcpu, struct error *err)
{
	return error_set(err, -ENOTSUP, "cannot run guests on this architecture");
}

uint64_t arch_buffer_faults(const struct machine *machine)
{
	return 0;
}
