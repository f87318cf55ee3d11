/* SPDX-License-Identifier: Apache-2.0 */
/* KVM's binary statistics. */
#ifndef KVM_STATS_H
#define KVM_STATS_H

#include "kvm/kvm.h"

typedef void kvm_stat_fn(void *opaque, const char *name, uint64_t value);

/* A descriptor for those of the VM or vCPU @fd. Like any call on a vCPU, it waits for KVM_RUN. */
int kvm_stats_open(int fd);
/* Report those that are running totals. */
int kvm_stats_list(int stats, kvm_stat_fn *callback, void *opaque);
/* Read the total @name of the VM @fd. Returns -ENOENT if this kernel lacks it. */
int kvm_stat_read(int fd, const char *name, uint64_t *value);

#endif
