/* SPDX-License-Identifier: Apache-2.0 */
/* How often a vCPU has left KVM for a device, and how long those exits took us. */
#ifndef VMM_EXITS_H
#define VMM_EXITS_H

#include <linux/kvm.h>

#include "devices/latency.h"

enum exit_kind {
	EXITS_PORT_READ,
	EXITS_PORT_WRITE,
	EXITS_MMIO_READ,
	EXITS_MMIO_WRITE,
	NR_EXIT_KINDS
};

/* Starts zeroed. Its vCPU writes it, and any thread may read it. */
struct exit_stats {
	struct {
		_Atomic uint64_t count;
		struct latency latency;
	} kinds[NR_EXIT_KINDS];
	_Atomic uint64_t failures; /* of KVM_RUN, or of an exit */
};

/* The exit in @run, which began at @begin_ns, has been served. That is 0 if it is not timed. */
void exit_stats_add(struct exit_stats *stats, const struct kvm_run *run, uint64_t begin_ns);
void exit_stats_merge(struct exit_stats *total, const struct exit_stats *part);
/* Store a figure, such as "mmio_reads" or "mmio_read_max_ns", in *@value. False if @name is none.
 */
bool exit_stats_read(const struct exit_stats *stats, const char *name, uint64_t *value);

#endif
