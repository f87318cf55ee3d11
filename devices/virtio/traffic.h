/* SPDX-License-Identifier: Apache-2.0 */
/* What passes through a virtio device: how much has, and how much may. */
#ifndef DEVICES_VIRTIO_TRAFFIC_H
#define DEVICES_VIRTIO_TRAFFIC_H

#include <stdatomic.h>

#include "base/syscalls.h"
#include "devices/limiter.h"
#include "devices/virtio/queue.h"

/* One direction. Counters are written under the device's lock, and read without it. */
struct virtio_flow {
	struct limiter limiter;
	_Atomic uint64_t requests, bytes, throttles;
};

struct virtio_traffic {
	/* To and from the guest. A device with one limiter for both uses that of @rx. */
	struct virtio_flow rx, tx;
	_Atomic uint64_t flushes, errors;
};

static inline void traffic_add(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
			      memory_order_relaxed);
}

static inline void traffic_count(struct virtio_flow *flow, uint64_t bytes)
{
	traffic_add(&flow->requests, 1);
	traffic_add(&flow->bytes, bytes);
}

/* From any thread, without the lock. */
int virtio_set_limit(struct virtio_device *device, struct virtio_flow *flow, enum limit_kind kind,
		     struct rate rate, struct error *err);
int virtio_set_limits(struct virtio_device *device, struct virtio_flow *flow,
		      const struct limits *limits, struct error *err);
/* The same for the member of @values that @key describes, which is a rate. */
int virtio_update_limit(struct virtio_device *device, struct virtio_flow *flow,
			const struct key *key, const void *values, struct error *err);

/* A limit that is first set while the guest runs needs a timer. */
#define LIMIT_SYSCALLS SYSCALL(timerfd_create)

/* For the counters of a kind of device. */
uint64_t traffic_rx_requests(struct virtio_device *device);
uint64_t traffic_rx_bytes(struct virtio_device *device);
uint64_t traffic_rx_throttles(struct virtio_device *device);
uint64_t traffic_tx_requests(struct virtio_device *device);
uint64_t traffic_tx_bytes(struct virtio_device *device);
uint64_t traffic_tx_throttles(struct virtio_device *device);
uint64_t traffic_flushes(struct virtio_device *device);
uint64_t traffic_errors(struct virtio_device *device);

/* Whether the next request of @queue may go. If not, the queue gets a kick when it may. */
bool virtq_admit(struct virtq *queue, struct virtio_flow *flow, uint64_t bytes);
/* That request could not go after all, and need not pay again. */
void virtq_keep_admission(struct virtq *queue);

#endif
