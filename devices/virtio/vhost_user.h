/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The front end of vhost-user. We are the driver of one queue, in memory that only we and the back
 * end share, and make one request at a time. The back end is not trusted to answer well, or at all.
 */
#ifndef DEVICES_VIRTIO_VHOST_USER_H
#define DEVICES_VIRTIO_VHOST_USER_H

#include <sys/uio.h>

#include "base/error.h"

struct vhost_user {
	int socket;	/* the caller connects it */
	int timeout_ms; /* for each reply on the socket */
	int cancel;	/* an event that ends every wait */
	void *buffers;	/* for requests and their replies */

	int kick, call;
	int memory_fd;
	uint8_t *memory;
	size_t size;
	uint16_t nr_requests;
};

/* Make @size bytes of buffers. Whether or not this succeeds, vhost_user_destroy() undoes it. */
int vhost_user_init(struct vhost_user *peer, size_t size, int timeout_ms, struct error *err);
void vhost_user_destroy(struct vhost_user *peer);

/*
 * These return 0, -ETIMEDOUT, -ECANCELED, -EPROTO for a bad reply, or the socket's error. All are
 * final.
 */

/* Claim the back end. */
int vhost_user_greet(struct vhost_user *peer);
/* Give it the memory, and a ring as its queue number @queue. */
int vhost_user_start(struct vhost_user *peer, uint16_t queue);
/* Wait, however long, until it has served @request. @reply may be empty. Both are in @buffers. */
int vhost_user_exchange(struct vhost_user *peer, struct iovec request, struct iovec reply);

#endif
