// SPDX-License-Identifier: Apache-2.0
#include "devices/vsock/batch.h"

/* The header is known last, so its pieces are set aside. */
static void add(struct vsock_batch *batch, struct virtq_chain *chain)
{
	struct iov header = { batch->header_pieces + batch->nr_header_pieces,
			      min_u64(chain->in.count, VSOCK_HEADER_SIZE), VSOCK_HEADER_SIZE };

	memcpy(header.pieces, chain->in.pieces, header.count * sizeof(*header.pieces));
	batch->nr_header_pieces += header.count;
	iov_skip(&chain->in, VSOCK_HEADER_SIZE);
	batch->buffers[batch->count].head = chain->head;
	batch->buffers[batch->count].header = header;
	batch->buffers[batch->count++].room = chain->in.size;
}

void vsock_batch_begin(struct vsock_batch *batch, struct virtq *queue)
{
	batch->queue = queue;
	batch->count = 0;
	batch->nr_header_pieces = 0;
	add(batch, &batch->first);
	batch->room = batch->first.in;
}

void vsock_batch_extend(struct vsock_batch *batch)
{
	const struct iovec *end = batch->first.pieces + ARRAY_SIZE(batch->first.pieces);
	struct iov *room = &batch->room;
	struct virtq_chain chain;

	while (batch->count < VSOCK_BATCH_SIZE && room->pieces + room->count < end &&
	       virtq_pop(batch->queue, &chain)) {
		if (chain.in.count != 1 || chain.in.size <= VSOCK_HEADER_SIZE) {
			virtq_unpop(batch->queue, 1);
			break;
		}
		add(batch, &chain);
		room->pieces[room->count++] = chain.in.pieces[0];
		room->size += chain.in.size;
	}
}

uint16_t vsock_batch_deliver(struct vsock_batch *batch, struct virtio_vsock_hdr header)
{
	uint32_t left = header.len;
	uint16_t used = 0;

	do {
		header.len = (uint32_t)min_u64(left, batch->buffers[used].room);
		iov_put(&batch->buffers[used].header, &header, VSOCK_HEADER_SIZE);
		virtq_push(batch->queue, batch->buffers[used++].head,
			   (uint32_t)VSOCK_HEADER_SIZE + header.len);
		left -= header.len;
	} while (left);
	virtq_unpop(batch->queue, batch->count - used);
	return used;
}
