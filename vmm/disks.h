/* SPDX-License-Identifier: Apache-2.0 */
/* What --disk means. */
#ifndef VMM_DISKS_H
#define VMM_DISKS_H

#include "devices/virtio/blk.h"

struct vmm;

/* Fill @config from @text, which is cut down to the file's name. The serial may stay as it is. */
int disk_parse(struct blk_config *config, char *text, struct error *err);

/* How many bytes of @option, a value of --disk, are the file's name. */
int disk_name_length(const char *option, struct error *err);

int disks_create(struct vmm *vm, struct error *err);

#endif
