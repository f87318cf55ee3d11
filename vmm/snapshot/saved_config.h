/* SPDX-License-Identifier: Apache-2.0 */
/* What a snapshot says of its VM, before the machine's state: enough to build that again. */
#ifndef VMM_SNAPSHOT_SAVED_CONFIG_H
#define VMM_SNAPSHOT_SAVED_CONFIG_H

#include "devices/disk/image.h"
#include "vmm/config/options.h"
#include "vmm/config/settings.h"

/* Starts zeroed. */
struct saved_config {
	struct settings settings;
	struct disk_stamp disks[MACHINE_MAX_VIRTIO];
	size_t nr_disks;
	char *note; /* the embedder's, or NULL */
};

/* Whether a snapshot keeps this option. The others belong to a process, or to a boot. */
bool option_is_saved(const char *name);
/* For a limit that was changed on the way, such as "disk0.ops": the option that it amends. */
const char *saved_config_limit_owner(const char *name);
void saved_config_snapshot(struct saved_config *saved, struct state_io *io);
void saved_config_free(struct saved_config *saved);

/*
 * Fill @config, which has its defaults, and @merged, which is empty, with the options of @saved
 * and those @given, which win. They must describe the same machine.
 */
int saved_config_merge(const struct saved_config *saved, const struct settings *given,
		       struct vm_config *config, struct settings *merged, struct error *err);

#endif
