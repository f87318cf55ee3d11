// SPDX-License-Identifier: Apache-2.0
#include "devices/virtio/traffic.h"

#include "devices/virtio/device.h"

/* So that a fast limit wakes the loop for batches, and not for each packet. */
#define LEAST_WAIT_NS NS_PER_MS

int virtio_set_limit(struct virtio_device *device, struct virtio_flow *flow, enum limit_kind kind,
		     struct rate rate, struct error *err)
{
	int ret;

	pthread_mutex_lock(&device->lock);
	ret = rate.size ? virtio_need_alarm(device, err) : 0;
	if (ret == 0) {
		limiter_set(&flow->limiter, kind, rate);
		virtio_kick_all(device);
	}
	pthread_mutex_unlock(&device->lock);
	return ret;
}

int virtio_set_limits(struct virtio_device *device, struct virtio_flow *flow,
		      const struct limits *limits, struct error *err)
{
	int ret = 0;

	for (enum limit_kind kind = 0; ret == 0 && kind < NR_LIMIT_KINDS; kind++)
		ret = virtio_set_limit(device, flow, kind, limits->rates[kind], err);
	return ret;
}

int virtio_update_limit(struct virtio_device *device, struct virtio_flow *flow,
			const struct key *key, const void *values, struct error *err)
{
	const struct rate *rate = (const void *)((const char *)values + key->offset);

	return virtio_set_limit(device, flow, key->type == &op_rate_type ? LIMIT_OPS : LIMIT_BYTES,
				*rate, err);
}

#define DEFINE_READER(name, member)                           \
	uint64_t traffic_##name(struct virtio_device *device) \
	{                                                     \
		return device->traffic.member;                \
	}

DEFINE_READER(rx_requests, rx.requests)
DEFINE_READER(rx_bytes, rx.bytes)
DEFINE_READER(rx_throttles, rx.throttles)
DEFINE_READER(tx_requests, tx.requests)
DEFINE_READER(tx_bytes, tx.bytes)
DEFINE_READER(tx_throttles, tx.throttles)
DEFINE_READER(flushes, flushes)
DEFINE_READER(errors, errors)

bool virtq_admit(struct virtq *queue, struct virtio_flow *flow, uint64_t bytes)
{
	bool was_waiting = queue->ticket.held;
	uint64_t wait;

	if (!limiter_is_on(&flow->limiter))
		return true;
	wait = limiter_admit(&flow->limiter, &queue->ticket, bytes, clock_now_ns());
	if (wait) {
		traffic_add(&flow->throttles, !was_waiting);
		virtio_set_alarm(queue->device, max_u64(wait, LEAST_WAIT_NS));
	}
	return !wait;
}

void virtq_keep_admission(struct virtq *queue)
{
	queue->ticket.held = true;
}
