/* SPDX-License-Identifier: Apache-2.0 */
/* What passes through a virtio device: how much has, and how much may. */
#ifndef DEVICES_VIRTIO_TRAFFIC_H
#define DEVICES_VIRTIO_TRAFFIC_H

#include <stdatomic.h>

#include "base/syscalls.h"
#include "devices/latency.h"
#include "devices/limiter.h"
#include "devices/virtio/queue.h"

/* One direction. Counters are written under the device's lock, and read without it. */
struct virtio_flow {
	struct limiter limiter;
	_Atomic uint64_t requests, bytes, throttles;
	struct latency latency; /* if the host is timed */
};

/* The details that a device can count. Each kind counts those that happen to it. */
enum traffic_event {
	EVENT_START_FAILURES, /* the device could not start */
	EVENT_CONFIG_FAULTS,  /* accesses outside its configuration */
	EVENT_FAILURES,	      /* it has had to stop until a reset */
	EVENT_INTERRUPTS,
	EVENT_KICKS,
	EVENT_RX_KICKS,
	EVENT_TX_KICKS,
	EVENT_EMPTY_KICKS, /* those that brought no request */
	EVENT_ALARMS,	   /* a rate limit has let it go on */
	EVENT_RX_ALARMS,   /* those of them that found this direction limited */
	EVENT_TX_ALARMS,
	EVENT_STARVATIONS, /* it has had to wait for buffers */
	EVENT_MALFORMED,   /* requests and packets */
	EVENT_UPDATES,	   /* changes to its settings */
	EVENT_UPDATE_FAILURES,
	EVENT_LINK_EVENTS, /* the host's side was ready */
	EVENT_RX_ERRORS,   /* on the host's side */
	EVENT_TX_ERRORS,
	EVENT_SPOOFED, /* frames from another address than the interface's */
	EVENT_METADATA_RX_FRAMES,
	EVENT_METADATA_RX_BYTES,
	EVENT_METADATA_TX_FRAMES,
	EVENT_CONNECTS,
	EVENT_CLOSES,
	EVENT_ABORTS, /* connections that ended in a reset */
	EVENT_INFLATES,
	EVENT_DEFLATES,
	EVENT_STATISTICS,
	EVENT_REPORTS,
	EVENT_REPORTED_BYTES,
	EVENT_HINTS,
	EVENT_HINTED_BYTES,
	EVENT_PLUGS,
	EVENT_PLUG_BYTES,
	EVENT_PLUG_FAILURES,
	EVENT_UNPLUGS,
	EVENT_UNPLUG_BYTES,
	EVENT_UNPLUG_FAILURES,
	EVENT_UNPLUG_ALLS,
	EVENT_QUERIES,
	EVENT_QUERY_FAILURES,
	/* Not counts, but how long these steps with a vhost-user back end last took */
	EVENT_GREETING_NS,
	EVENT_START_NS, /* without its answer, for which nobody waits */
	EVENT_REFRESH_NS,
	NR_TRAFFIC_EVENTS
};

struct virtio_traffic {
	/* To and from the guest. A device with one limiter for both uses that of @rx. */
	struct virtio_flow rx, tx;
	_Atomic uint64_t flushes, errors;
	_Atomic uint64_t events[NR_TRAFFIC_EVENTS];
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

static inline void traffic_note(struct virtio_traffic *traffic, enum traffic_event event,
				uint64_t amount)
{
	traffic_add(&traffic->events[event], amount);
}

/* Add all that @part has counted to @total. */
void traffic_merge(struct virtio_traffic *total, const struct virtio_traffic *part);
/* Store a detail, such as "kicks" or "rx_max_ns", in *@value. False if @name is none. */
bool traffic_read_detail(const struct virtio_traffic *traffic, const char *name, uint64_t *value);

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
