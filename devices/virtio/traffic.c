// SPDX-License-Identifier: Apache-2.0
#include "devices/virtio/traffic.h"

#include "devices/virtio/device.h"

/* So that a fast limit wakes the loop for batches, and not for each packet. */
#define LEAST_WAIT_NS NS_PER_MS

static const char *const event_names[NR_TRAFFIC_EVENTS] = {
	[EVENT_START_FAILURES] = "start_failures",
	[EVENT_CONFIG_FAULTS] = "config_faults",
	[EVENT_FAILURES] = "failures",
	[EVENT_INTERRUPTS] = "interrupts",
	[EVENT_KICKS] = "kicks",
	[EVENT_RX_KICKS] = "rx_kicks",
	[EVENT_TX_KICKS] = "tx_kicks",
	[EVENT_EMPTY_KICKS] = "empty_kicks",
	[EVENT_ALARMS] = "alarms",
	[EVENT_RX_ALARMS] = "rx_alarms",
	[EVENT_TX_ALARMS] = "tx_alarms",
	[EVENT_STARVATIONS] = "starvations",
	[EVENT_MALFORMED] = "malformed",
	[EVENT_UPDATES] = "updates",
	[EVENT_UPDATE_FAILURES] = "update_failures",
	[EVENT_LINK_EVENTS] = "link_events",
	[EVENT_RX_ERRORS] = "rx_errors",
	[EVENT_TX_ERRORS] = "tx_errors",
	[EVENT_SPOOFED] = "spoofed",
	[EVENT_METADATA_RX_FRAMES] = "metadata_rx_frames",
	[EVENT_METADATA_RX_BYTES] = "metadata_rx_bytes",
	[EVENT_METADATA_TX_FRAMES] = "metadata_tx_frames",
	[EVENT_CONNECTS] = "connects",
	[EVENT_CLOSES] = "closes",
	[EVENT_ABORTS] = "aborts",
	[EVENT_INFLATES] = "inflates",
	[EVENT_DEFLATES] = "deflates",
	[EVENT_STATISTICS] = "statistics",
	[EVENT_REPORTS] = "reports",
	[EVENT_REPORTED_BYTES] = "reported_bytes",
	[EVENT_HINTS] = "hints",
	[EVENT_HINTED_BYTES] = "hinted_bytes",
	[EVENT_PLUGS] = "plugs",
	[EVENT_PLUG_BYTES] = "plug_bytes",
	[EVENT_PLUG_FAILURES] = "plug_failures",
	[EVENT_UNPLUGS] = "unplugs",
	[EVENT_UNPLUG_BYTES] = "unplug_bytes",
	[EVENT_UNPLUG_FAILURES] = "unplug_failures",
	[EVENT_UNPLUG_ALLS] = "unplug_alls",
	[EVENT_QUERIES] = "queries",
	[EVENT_QUERY_FAILURES] = "query_failures",
	[EVENT_GREETING_NS] = "greeting_ns",
	[EVENT_START_NS] = "start_ns",
	[EVENT_REFRESH_NS] = "refresh_ns",
};

static void merge_flow(struct virtio_flow *total, const struct virtio_flow *part)
{
	traffic_add(&total->requests, part->requests);
	traffic_add(&total->bytes, part->bytes);
	traffic_add(&total->throttles, part->throttles);
	latency_merge(&total->latency, &part->latency);
}

void traffic_merge(struct virtio_traffic *total, const struct virtio_traffic *part)
{
	merge_flow(&total->rx, &part->rx);
	merge_flow(&total->tx, &part->tx);
	traffic_add(&total->flushes, part->flushes);
	traffic_add(&total->errors, part->errors);
	for (size_t i = 0; i < NR_TRAFFIC_EVENTS; i++)
		traffic_add(&total->events[i], part->events[i]);
}

bool traffic_read_detail(const struct virtio_traffic *traffic, const char *name, uint64_t *value)
{
	const size_t prefix = strlen("rx_");

	for (size_t i = 0; i < NR_TRAFFIC_EVENTS; i++) {
		if (strcmp(name, event_names[i]) == 0) {
			*value = traffic->events[i];
			return true;
		}
	}
	if (strncmp(name, "rx_", prefix) == 0)
		return latency_read(&traffic->rx.latency, name + prefix, value);
	return strncmp(name, "tx_", prefix) == 0 &&
	       latency_read(&traffic->tx.latency, name + prefix, value);
}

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
