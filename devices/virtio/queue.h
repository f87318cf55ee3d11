/* SPDX-License-Identifier: Apache-2.0 */
/* The split virtqueue of virtio 1.x, as a device sees it. All of it is under the device's lock. */
#ifndef DEVICES_VIRTIO_QUEUE_H
#define DEVICES_VIRTIO_QUEUE_H

#include <linux/virtio_ring.h>

#include "base/iov.h"
#include "base/loop.h"
#include "base/memory.h"
#include "devices/limiter.h"

/* The most descriptors in a chain, which is also what readv() takes. */
#define VIRTQ_MAX_PIECES 1024

struct virtio_device;

struct virtq_state {
	uint64_t desc, avail, used; /* guest-physical */
	uint16_t size;
	uint16_t next_avail, next_used;
	uint16_t notified_used; /* next_used at the last virtq_notify() */
	bool enabled;
};

struct virtq {
	struct virtio_device *device;
	uint16_t index;
	struct virtq_state state;
	struct loop_source kick;      /* an eventfd that the guest signals */
	struct limiter_ticket ticket; /* of its next request */
	/* It has no doorbell: the vCPU that kicks it serves it, before its next instruction. */
	bool is_synchronous;

	/* Set while the queue runs */
	const struct vring_desc *desc;
	struct vring_avail *avail;
	struct vring_used *used;
	uint32_t streak; /* chains taken in this turn */
};

/* A request. Its pieces are guest RAM, which the guest can change at any time. */
struct virtq_chain {
	uint16_t head;
	struct iov out; /* for the device to read */
	struct iov in;	/* for it to write; under 4 GiB with @out */
	struct iovec pieces[VIRTQ_MAX_PIECES];
};

static inline bool virtq_is_running(const struct virtq *queue)
{
	return queue->desc;
}

/*
 * Take the next request. After false, the device's kick operation is called when there may be
 * more. That happens too once the queue has had its turn, so `while (virtq_pop())` always ends.
 * A malformed request fails the device. A hostile guest can offer one head many times, so a
 * device that keeps requests bounds their number itself.
 */
bool virtq_pop(struct virtq *queue, struct virtq_chain *chain);

/* A turn also ends when the queue is found empty, which a healthy receive queue never is. */
static inline void virtq_begin_turn(struct virtq *queue)
{
	queue->streak = 0;
}

/*
 * How many requests the guest has ever offered to a running queue, modulo 2^16. It is asked to kick
 * when it offers another, even if some are still waiting.
 */
uint16_t virtq_watch_offers(struct virtq *queue);
/* Put back the last @count requests, unanswered. */
void virtq_unpop(struct virtq *queue, uint16_t count);
/* Answer a request, of whose @in the first @written bytes are filled. */
void virtq_push(struct virtq *queue, uint16_t head, uint32_t written);
/* Show the guest the answers so far, all at once, and interrupt it if it wants that. */
void virtq_notify(struct virtq *queue);

/* For device.c: check the state that the guest has set, and run with it. */
bool virtq_start(struct virtq *queue);
/* Leave the rings alone from now on. Requests that have been taken get no answer. */
void virtq_stop(struct virtq *queue);
void virtq_reset(struct virtq *queue);

#endif
