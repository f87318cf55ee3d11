/* SPDX-License-Identifier: Apache-2.0 */
/* Directories of the host that the guest can mount, each as a virtio-fs device. */
#ifndef VMM_SHARES_H
#define VMM_SHARES_H

#include "base/error.h"

#define SHARE_TAG_SIZE 36

struct vmm;

struct share {
	char *host_path;  /* absolute, with no symbolic links */
	char *guest_path; /* absolute */
	bool writable;
	char tag[SHARE_TAG_SIZE];
};

/* Parse the value of the --share number @index, from 0. On failure there is nothing to free. */
int share_parse(struct share *share, const char *text, size_t index, struct error *err);
/* Harmless on a zeroed struct. */
void share_free(struct share *share);

/*
 * Steps of devices_create(). The first starts a daemon, and makes guest RAM a memfd unless the
 * user has chosen its backing. The second calls it for each --share.
 */
int vm_add_share(struct vmm *vm, const char *host_path, const char *tag, bool writable,
		 struct error *err);
int vm_add_shares(struct vmm *vm, struct error *err);

#endif
