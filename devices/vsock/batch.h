/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Receive buffers that one read of a socket fills together. Linux offers a page in each, and a
 * system call for so little costs more than the copy.
 */
#ifndef DEVICES_VSOCK_BATCH_H
#define DEVICES_VSOCK_BATCH_H

#include <linux/virtio_vsock.h>

#include "devices/virtio/queue.h"

#define VSOCK_HEADER_SIZE sizeof(struct virtio_vsock_hdr)
#define VSOCK_BATCH_SIZE  16

struct vsock_batch {
	struct virtq_chain first;
	struct iov room; /* for data, in all the buffers */

	struct virtq *queue;
	struct {
		uint16_t head;
		struct iov header;
		size_t room;
	} buffers[VSOCK_BATCH_SIZE];
	uint16_t count;
	struct iovec header_pieces[VSOCK_HEADER_SIZE + VSOCK_BATCH_SIZE];
	size_t nr_header_pieces;
};

/* Start with @batch->first, which is the last from @queue and has room for more than a header. */
void vsock_batch_begin(struct vsock_batch *batch, struct virtq *queue);
/* Add the buffers that follow, while they are in one piece each. */
void vsock_batch_extend(struct vsock_batch *batch);
/*
 * Make a packet of each buffer that @header's data has reached, or of the first if it has none.
 * Put the others back. Returns the number of packets.
 */
uint16_t vsock_batch_deliver(struct vsock_batch *batch, struct virtio_vsock_hdr header);

#endif
