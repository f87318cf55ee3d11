/* SPDX-License-Identifier: Apache-2.0 */
/* One sample of every vCPU at the same moment. Unlike the timer's, it works on a paused VM too. */
#ifndef VMM_PROFILER_STANDSTILL_H
#define VMM_PROFILER_STANDSTILL_H

#include "vmm/profiler/stream.h"
#include "vmm/vmm.h"

/*
 * Add a RECORD_SAMPLE for each vCPU to @batch. With a @layout, each has its task, and follows the
 * RECORD_MEMORY of its kernel stacks; without, it has a hint. On failure @batch is left empty.
 */
void standstill_sample(struct vmm *vm, const struct linux_layout *layout, struct buffer *batch);

#endif
