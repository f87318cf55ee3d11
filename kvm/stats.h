/* SPDX-License-Identifier: Apache-2.0 */
/* KVM's binary statistics. */
#ifndef KVM_STATS_H
#define KVM_STATS_H

#include "kvm/kvm.h"

typedef void kvm_stat_fn(void *opaque, const char *name, uint64_t value);

/* Report the statistics of the VM or vCPU @fd that are running totals. */
int kvm_stats_list(int fd, kvm_stat_fn *callback, void *opaque);
/* Read the one of them called @name. Returns -ENOENT if this kernel lacks it. */
int kvm_stat_read(int fd, const char *name, uint64_t *value);

#endif
