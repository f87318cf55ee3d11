// SPDX-License-Identifier: Apache-2.0
/* Samples at the signal of a descriptor, such as a perf event that has overflowed. */
#include "vmm/vm.h"

static bool is_due(struct vcpu_thread *self)
{
	return self->vm->sampler.on_signal && self->vcpu->kicked_by_file;
}

const struct sample_source signal_source = { .is_due = is_due };
