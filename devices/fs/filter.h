/* SPDX-License-Identifier: Apache-2.0 */
/* What stands between a guest's FUSE requests and the server of a share. */
#ifndef DEVICES_FS_FILTER_H
#define DEVICES_FS_FILTER_H

#include "devices/fs/nodes.h"

struct fs_filter {
	struct fs_nodes nodes;
	bool one_device;
};

struct fs_filter_options {
	size_t max_nodes;
	uint64_t descriptor_limit; /* the server's */
	bool one_device;	   /* the guest is not told where other file systems are mounted */
};

void fs_filter_init(struct fs_filter *filter, struct fs_server *server,
		    const struct fs_filter_options *options);
/* Harmless on a zeroed struct. */
void fs_filter_destroy(struct fs_filter *filter);

/*
 * Serve a request of @size bytes, which are in buffers->request as far as FS_MAX_REQUEST allows.
 * Returns the size of the answer in buffers->reply, which is at most @room. It waits for the
 * server, and the answer means nothing once that has failed.
 */
size_t fs_filter_serve(struct fs_filter *filter, size_t size, size_t room);

#endif
