/* SPDX-License-Identifier: Apache-2.0 */
/* Directories of the host that the guest can mount, each as a virtio-fs device. */
#ifndef VMM_SHARES_H
#define VMM_SHARES_H

#include "devices/virtio/fs.h"
#include "devices/virtio/kind.h"

#define SHARE_TAG_SIZE 36

struct vmm;

struct share {
	char *host_path;
	char *guest_path; /* absolute; until share_resolve() it may be NULL */
	bool writable;
	char tag[SHARE_TAG_SIZE]; /* share_resolve() sets it */
};

/* Its values are a struct share. */
extern const struct device_kind share_kind;

/*
 * Fill @share from @given, which is the --share number @index, from 0: with a tag, a guest's path,
 * and a host's path that is absolute and has no symbolic links. On failure nothing is to be freed.
 */
int share_resolve(struct share *share, const struct share *given, size_t index, struct error *err);
/* Harmless on a zeroed struct. */
void share_free(struct share *share);

/*
 * Add a share that is no --share, as a step of devices_create(). Each share starts a daemon. This
 * fills in the directory, the timeout and what to do on a loss. Callbacks get @vm.
 */
int vm_add_share(struct vmm *vm, const char *host_path, struct virtio_fs_options options,
		 struct error *err);

#endif
