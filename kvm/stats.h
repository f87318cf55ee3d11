/* SPDX-License-Identifier: Apache-2.0 */
/* KVM's binary statistics. */
#ifndef KVM_STATS_H
#define KVM_STATS_H

#include "kvm/kvm.h"

/* Read the statistic @name of the VM or vCPU @fd. Returns -ENOENT if this kernel lacks it. */
int kvm_stat_read(int fd, const char *name, uint64_t *value);

#endif
