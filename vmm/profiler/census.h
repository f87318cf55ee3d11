/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Every thread of a guest, with its kernel stack. The guest stands still only while the stacks of
 * its vCPUs are copied. This parses the guest's tables, so only a confined process should call it.
 */
#ifndef VMM_PROFILER_CENSUS_H
#define VMM_PROFILER_CENSUS_H

#include "vmm/profiler/link.h"

struct census_entry {
	struct linux_task task;
	uint32_t parent;
	char state;		 /* as ps shows it */
	int vcpu;		 /* that it runs on, or -1 */
	bool in_user_mode;	 /* there */
	uint64_t waits_at;	 /* the first place in @chain that is not the scheduler's, or 0 */
	struct call_chain chain; /* empty for one that would not keep still */
};

/* linux_name() names the addresses. */
typedef void census_fn(void *opaque, struct linux_kernel *kernel, const struct census_entry *entry);

/* @link leads to standstill_sample(). Returns 0, 1 if some threads may be missing, or -errno. */
int census_take(struct link *link, census_fn *visit, void *opaque, struct error *err);

#endif
