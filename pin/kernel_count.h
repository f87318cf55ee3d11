/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Holds the kernel's count of pinned memory, VmPin, to the budget as well as ours. The two differ
 * when a huge page cannot be split, as while another vCPU faults on it: a small pin holds it all.
 */
#ifndef PIN_KERNEL_COUNT_H
#define PIN_KERNEL_COUNT_H

#include "pin/backend.h"

struct kernel_count {
	struct pin_backend inner;
	int status;	 /* /proc/self/status, or -1 */
	uint64_t limit;	 /* for the owner to set */
	uint64_t bytes;	 /* what was asked for */
	uint64_t excess; /* what the kernel holds beyond that */
};

/*
 * Returns @inner, changed to fail with -ENOMEM where the two together would exceed the limit.
 * Without /proc, or where the kernel keeps no count, there never seems to be any excess.
 */
struct pin_backend kernel_count_start(struct kernel_count *kernel, struct pin_backend inner);
void kernel_count_stop(struct kernel_count *kernel);

static inline bool kernel_count_is_over(const struct kernel_count *kernel)
{
	return kernel->bytes + kernel->excess > kernel->limit;
}

#endif
