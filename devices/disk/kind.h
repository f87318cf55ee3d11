/* SPDX-License-Identifier: Apache-2.0 */
/* What --disk means. */
#ifndef DEVICES_DISK_KIND_H
#define DEVICES_DISK_KIND_H

#include "devices/virtio/blk.h"
#include "devices/virtio/kind.h"

/* Its values are a struct blk_config. */
extern const struct device_kind disk_kind;
/* The system calls of a struct disk */
extern const struct syscall_rule disk_syscalls[];

/* How many of the disks among @specs the user has made the root. */
unsigned int disk_count_roots(const struct device_spec *specs);

#endif
