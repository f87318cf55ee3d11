/* SPDX-License-Identifier: Apache-2.0 */
/* Starting virtiofsd, be it QEMU's old one or the one in Rust, confined to one directory. */
#ifndef DEVICES_VIRTIO_VIRTIOFSD_H
#define DEVICES_VIRTIO_VIRTIOFSD_H

#include "base/helper.h"

/* The error names the package to install. */
int virtiofsd_find(char path[PATH_MAX], struct error *err);

struct virtiofsd_share {
	const char *directory; /* absolute */
	bool writable;
	/*
	 * Optional: a name with no comma. The daemon then starts only when a line can be read from
	 * @needed. It makes a directory of that name in @directory, and serves that one.
	 */
	const char *new_directory;
	int needed;
	bool is_tree; /* its proc and sys are hidden */
};

/* Returns a socket that is connected to the daemon. */
int virtiofsd_start(struct helper *daemon, const struct virtiofsd_share *share, struct loop *loop,
		    struct error *err);
/* How many descriptors a daemon may have. */
uint64_t virtiofsd_descriptor_limit(void);

#endif
