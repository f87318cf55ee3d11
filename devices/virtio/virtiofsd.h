/* SPDX-License-Identifier: Apache-2.0 */
/* Starting virtiofsd, be it QEMU's old one or the one in Rust, confined to one directory. */
#ifndef DEVICES_VIRTIO_VIRTIOFSD_H
#define DEVICES_VIRTIO_VIRTIOFSD_H

#include "base/helper.h"

/* The error names the package to install. */
int virtiofsd_find(char path[PATH_MAX], struct error *err);

/* Serve @directory, which is absolute. Returns a socket that is connected to the daemon. */
int virtiofsd_start(struct helper *daemon, const char *directory, bool writable, struct loop *loop,
		    struct error *err);

#endif
