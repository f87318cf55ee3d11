// SPDX-License-Identifier: Apache-2.0
#include "devices/virtio/device.h"

#include <assert.h>

#define COMMON_FEATURES \
	(BIT(VIRTIO_F_VERSION_1) | BIT(VIRTIO_RING_F_INDIRECT_DESC) | BIT(VIRTIO_RING_F_EVENT_IDX))

static void serve(struct virtio_device *device, struct virtq *queue)
{
	if (!device->started || !virtq_is_running(queue))
		return;
	traffic_note(&device->traffic, EVENT_KICKS, 1);
	device->ops->kick(device, queue);
}

static void on_kick(void *opaque)
{
	struct virtq *queue = opaque;
	struct virtio_device *device = queue->device;

	pthread_mutex_lock(&device->lock);
	serve(device, queue);
	pthread_mutex_unlock(&device->lock);
}

/* Each signal of an eventfd is an edge, so that no system call is spent on clearing it. */
static int watch_kicks(struct virtq *queue, struct error *err)
{
	int ret = loop_watch(queue->device->host->loop, &queue->kick, EPOLLIN | EPOLLET);

	return ret < 0 ? error_code(err, ret, "cannot watch a queue") : 0;
}

static void on_alarm(void *opaque)
{
	struct virtio_device *device = opaque;

	pthread_mutex_lock(&device->lock);
	timer_set(&device->alarm, 0);
	device->alarm_ns = 0;
	traffic_note(&device->traffic, EVENT_ALARMS,
		     limiter_is_on(&device->traffic.rx.limiter) ||
			     limiter_is_on(&device->traffic.tx.limiter));
	traffic_note(&device->traffic, EVENT_RX_ALARMS, limiter_is_on(&device->traffic.rx.limiter));
	traffic_note(&device->traffic, EVENT_TX_ALARMS, limiter_is_on(&device->traffic.tx.limiter));
	virtio_kick_all(device);
	pthread_mutex_unlock(&device->lock);
}

int virtio_need_alarm(struct virtio_device *device, struct error *err)
{
	int ret =
		device->alarm.fd < 0 ? loop_add_timer(device->host->loop, &device->alarm, err) : 0;

	if (ret < 0)
		close_fd(&device->alarm.fd);
	return ret;
}

void virtio_set_alarm(struct virtio_device *device, uint64_t ns)
{
	uint64_t now = clock_now_ns(), when = now + min_u64(ns, UINT64_MAX - now);

	if (device->alarm_ns && device->alarm_ns <= when)
		return;
	device->alarm_ns = when;
	timer_set(&device->alarm, ns ?: 1);
}

int virtio_init(struct virtio_device *device, const struct device_host *host, struct error *err)
{
	int ret = 0;

	assert(device->nr_queues <= VIRTIO_MAX_QUEUES);
	device->host = host;
	device->alarm = (struct loop_source){ -1, on_alarm, device };
	device->features |= COMMON_FEATURES;
	pthread_mutex_init(&device->lock, NULL);
	device->queues = calloc(device->nr_queues, sizeof(*device->queues));
	if (!device->queues)
		return error_no_memory(err);

	for (uint16_t i = 0; i < device->nr_queues; i++) {
		struct virtq *queue = &device->queues[i];

		*queue = (struct virtq){ .device = device,
					 .index = i,
					 .kick = { -1, on_kick, queue } };
		virtq_reset(queue);
		if (ret == 0 && (queue->kick.fd = event_create(err)) < 0)
			ret = queue->kick.fd;
		if (ret == 0 && device->ops->kick)
			ret = watch_kicks(queue, err);
	}
	return ret;
}

void virtio_stop(struct virtio_device *device)
{
	if (device->started && device->ops->stop)
		device->ops->stop(device);
	device->started = false;
}

static void reset(struct virtio_device *device)
{
	virtio_stop(device);
	device->state = (struct virtio_state){ .generation = device->state.generation };
	for (uint16_t i = 0; i < device->nr_queues; i++)
		virtq_reset(&device->queues[i]);
}

void virtio_end(struct virtio_device *device)
{
	pthread_mutex_lock(&device->lock);
	device->ending = true;
	reset(device);
	pthread_mutex_unlock(&device->lock);
	if (device->ops->stop_threads)
		device->ops->stop_threads(device);
}

void virtio_destroy(struct virtio_device *device)
{
	if (!device)
		return;
	if (device->queues) {
		virtio_end(device);
		for (uint16_t i = 0; i < device->nr_queues; i++)
			loop_close(device->host->loop, &device->queues[i].kick);
		free(device->queues);
		loop_close(device->host->loop, &device->alarm);
	}
	if (device->transport)
		device->transport->destroy(device->transport);
	device->ops->destroy(device);
}

void virtio_note(struct virtio_device *device, enum traffic_event event)
{
	pthread_mutex_lock(&device->lock);
	traffic_note(&device->traffic, event, 1);
	pthread_mutex_unlock(&device->lock);
}

void virtio_interrupt(struct virtio_device *device, uint16_t queue)
{
	if (!(device->state.status & VIRTIO_CONFIG_S_DRIVER_OK))
		return;
	traffic_note(&device->traffic, EVENT_INTERRUPTS, 1);
	device->transport->interrupt(device->transport, queue);
}

void virtio_config_changed(struct virtio_device *device)
{
	device->state.generation++;
	virtio_interrupt(device, VIRTIO_CONFIG_CHANGE);
}

void virtio_fail(struct virtio_device *device, const char *why)
{
	if (virtio_has_failed(device))
		return;
	device->state.status |= VIRTIO_CONFIG_S_NEEDS_RESET;
	traffic_note(&device->traffic, device->started ? EVENT_FAILURES : EVENT_START_FAILURES, 1);
	if (log_limit_allows(&device->failure_log, clock_now_ns()))
		log_warning(device->host->log, "the guest's %s has stopped until it is reset: %s",
			    device->name, why);
	virtio_interrupt(device, VIRTIO_CONFIG_CHANGE);
}

void virtio_kick(struct virtio_device *device, uint64_t queue)
{
	if (queue < device->nr_queues)
		event_signal(device->queues[queue].kick.fd);
}

void virtio_notified(struct virtio_device *device, uint64_t queue)
{
	if (queue < device->nr_queues && device->queues[queue].is_synchronous)
		serve(device, &device->queues[queue]);
	else
		virtio_kick(device, queue);
}

void virtio_kick_all(struct virtio_device *device)
{
	for (uint16_t i = 0; i < device->nr_queues; i++) {
		if (virtq_is_running(&device->queues[i]))
			virtio_kick(device, i);
	}
}

void virtio_hold(struct virtio_device *device, bool held)
{
	if (device->held && !held)
		virtio_kick_all(device);
	device->held = held;
}

static void start(struct virtio_device *device)
{
	struct error err;

	for (uint16_t i = 0; i < device->nr_queues; i++) {
		if (device->queues[i].state.enabled && !virtq_start(&device->queues[i])) {
			virtio_fail(device, "a queue has a bad size or address");
			return;
		}
	}
	if (device->ops->start && device->ops->start(device, &err) < 0) {
		virtio_fail(device, err.text);
		return;
	}
	device->started = true;
	/* Drivers fill their queues first, and some kick too early. */
	virtio_kick_all(device);
}

/* A driver can only add bits, or reset. */
static void write_status(struct virtio_device *device, uint8_t status)
{
	struct virtio_state *state = &device->state;
	uint8_t added = status & ~state->status & ~VIRTIO_CONFIG_S_NEEDS_RESET;

	if (!status) {
		reset(device);
		return;
	}
	if ((state->driver_features & ~device->features) ||
	    !virtio_has_feature(device, VIRTIO_F_VERSION_1))
		added &= (uint8_t)~VIRTIO_CONFIG_S_FEATURES_OK;
	if (!((state->status | added) & VIRTIO_CONFIG_S_FEATURES_OK))
		added &= (uint8_t)~VIRTIO_CONFIG_S_DRIVER_OK;
	state->status |= added;
	if (added & VIRTIO_CONFIG_S_DRIVER_OK)
		start(device);
}

static uint32_t get_half(uint64_t value, uint32_t half)
{
	return half < 2 ? (uint32_t)(value >> 32 * half) : 0;
}

static void set_half(uint64_t *value, uint32_t half, uint32_t bits)
{
	if (half < 2)
		*value = (*value & ~((uint64_t)UINT32_MAX << 32 * half)) | (uint64_t)bits
										   << 32 * half;
}

static struct virtq_state *selected_queue(struct virtio_device *device)
{
	uint32_t index = device->state.queue_select;

	return index < device->nr_queues ? &device->queues[index].state : NULL;
}

/* The address of which @reg is half, and which half. */
static uint64_t *ring_address(struct virtq_state *queue, enum virtio_register reg, uint32_t *half)
{
	uint64_t *addresses[] = { &queue->desc, &queue->avail, &queue->used };

	*half = (reg - VIRTIO_REG_QUEUE_DESC_LOW) % 2;
	return addresses[(reg - VIRTIO_REG_QUEUE_DESC_LOW) / 2];
}

static uint32_t read_queue(struct virtio_device *device, enum virtio_register reg)
{
	struct virtq_state *queue = selected_queue(device);
	const uint64_t *address;
	uint32_t half;

	if (!queue)
		return 0;
	if (reg == VIRTIO_REG_QUEUE_SIZE_MAX)
		return device->queue_size;
	if (reg == VIRTIO_REG_QUEUE_SIZE)
		return queue->size;
	if (reg == VIRTIO_REG_QUEUE_ENABLE)
		return queue->enabled;
	address = ring_address(queue, reg, &half);
	return get_half(*address, half);
}

uint32_t virtio_read(struct virtio_device *device, enum virtio_register reg)
{
	const struct virtio_state *state = &device->state;

	switch (reg) {
	case VIRTIO_REG_NONE:
		return 0;
	case VIRTIO_REG_DEVICE_FEATURE_SELECT:
		return state->device_feature_select;
	case VIRTIO_REG_DEVICE_FEATURE:
		return get_half(device->features, state->device_feature_select);
	case VIRTIO_REG_DRIVER_FEATURE_SELECT:
		return state->driver_feature_select;
	case VIRTIO_REG_DRIVER_FEATURE:
		return get_half(state->driver_features, state->driver_feature_select);
	case VIRTIO_REG_STATUS:
		return state->status;
	case VIRTIO_REG_GENERATION:
		return state->generation;
	case VIRTIO_REG_QUEUE_SELECT:
		return state->queue_select;
	default:
		return read_queue(device, reg);
	}
}

/* What virtq_start() has checked cannot change until a reset. */
static void write_queue(struct virtio_device *device, enum virtio_register reg, uint32_t value)
{
	struct virtq_state *queue = selected_queue(device);
	uint32_t half;

	/* But a driver may take a queue back at any time (4.2.2.1). */
	if (queue && reg == VIRTIO_REG_QUEUE_ENABLE && !value)
		virtq_stop(&device->queues[device->state.queue_select]);
	if (!queue || (device->state.status & VIRTIO_CONFIG_S_DRIVER_OK))
		return;
	if (reg == VIRTIO_REG_QUEUE_SIZE) {
		queue->size = (uint16_t)value;
	} else if (reg == VIRTIO_REG_QUEUE_ENABLE) {
		queue->enabled = value;
	} else if (reg >= VIRTIO_REG_QUEUE_DESC_LOW) {
		uint64_t *address = ring_address(queue, reg, &half);

		set_half(address, half, value);
	}
}

void virtio_write(struct virtio_device *device, enum virtio_register reg, uint32_t value)
{
	struct virtio_state *state = &device->state;

	switch (reg) {
	case VIRTIO_REG_DEVICE_FEATURE_SELECT:
		state->device_feature_select = value;
		break;
	case VIRTIO_REG_DRIVER_FEATURE_SELECT:
		state->driver_feature_select = value;
		break;
	case VIRTIO_REG_DRIVER_FEATURE:
		if (!(state->status & VIRTIO_CONFIG_S_FEATURES_OK))
			set_half(&state->driver_features, state->driver_feature_select, value);
		break;
	case VIRTIO_REG_STATUS:
		write_status(device, (uint8_t)value);
		break;
	case VIRTIO_REG_QUEUE_SELECT:
		state->queue_select = value;
		break;
	default:
		write_queue(device, reg, value);
	}
}

static bool check_config_access(struct virtio_device *device, uint64_t offset, unsigned int size)
{
	bool is_inside = offset < device->config_size && size <= device->config_size - offset;

	traffic_note(&device->traffic, EVENT_CONFIG_FAULTS, !is_inside);
	return is_inside;
}

uint64_t virtio_read_config(struct virtio_device *device, uint64_t offset, unsigned int size)
{
	if (!check_config_access(device, offset, size))
		return 0;
	return load_le((const uint8_t *)device->config + offset, size);
}

void virtio_write_config(struct virtio_device *device, uint64_t offset, unsigned int size,
			 uint64_t value)
{
	if (check_config_access(device, offset, size) && device->ops->write_config)
		device->ops->write_config(device, (uint32_t)offset, size, value);
}
