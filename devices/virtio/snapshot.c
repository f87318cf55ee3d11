// SPDX-License-Identifier: Apache-2.0
/* Bringing a virtio device to a standstill, and the state that all of them have. */
#include "devices/virtio/device.h"

void virtio_freeze(struct virtio_device *device)
{
	pthread_mutex_lock(&device->lock);
	if (device->started && device->ops->drain)
		device->ops->drain(device);
}

void virtio_thaw(struct virtio_device *device)
{
	pthread_mutex_unlock(&device->lock);
}

/* The host's side may have been given anew. A guest that has seen a feature keeps it. */
static void snapshot_identity(struct virtio_device *device, struct state_io *io)
{
	uint64_t id = state_value(io, 4, device->id);
	uint64_t features = state_value(io, 8, device->features);
	uint64_t nr_queues = state_value(io, 2, device->nr_queues);

	state_check(io, id == device->id);
	if ((features & ~device->features) || nr_queues != device->nr_queues)
		state_fail(io, -EINVAL,
			   "the guest's %s had other %s\ngive it one of the same kind and mode",
			   device->name, nr_queues == device->nr_queues ? "features" : "queues");
	if (state_is_loaded(io))
		device->features = features;
}

static void snapshot_registers(struct virtio_state *state, uint64_t offered, struct state_io *io)
{
	state_u64(io, &state->driver_features);
	state_u32(io, &state->device_feature_select);
	state_u32(io, &state->driver_feature_select);
	state_u32(io, &state->queue_select);
	state_u8(io, &state->status);
	state_u8(io, &state->generation);
	if (state->status & VIRTIO_CONFIG_S_FEATURES_OK)
		state_check(io, !(state->driver_features & ~offered));
}

static void snapshot_queue(struct virtq *queue, bool started, struct state_io *io)
{
	struct virtq_state *state = &queue->state;

	if (state_is_loaded(io))
		virtq_reset(queue);
	state_u64(io, &state->desc);
	state_u64(io, &state->avail);
	state_u64(io, &state->used);
	state_u16(io, &state->size);
	state_u16(io, &state->next_avail);
	state_u16(io, &state->next_used);
	state_u16(io, &state->notified_used);
	state_bool(io, &state->enabled);
	if (state_is_loaded(io) && started && state->enabled && state_check(io, virtq_start(queue)))
		virtio_kick(queue->device, queue->index);
}

void virtio_snapshot(struct virtio_device *device, struct state_io *io)
{
	const uint8_t ready = VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK;
	struct virtio_state state = device->state;
	bool started = device->started;

	if (!device->ops->snapshot) {
		state_fail(io, -ENOTSUP, "the guest's %s cannot be saved\nleave it out",
			   device->name);
		return;
	}
	state_begin(io, "VIRT");
	snapshot_identity(device, io);
	snapshot_registers(&state, device->features, io);
	state_bool(io, &started);
	state_bool(io, &device->held);
	/* Or the guest could change a queue that runs. */
	state_check(io, !started || (state.status & ready) == ready);

	if (state_is_loaded(io)) {
		/* Stopping and starting can be slow, and a rewind seldom needs them. */
		if (!started || state.driver_features != device->state.driver_features)
			virtio_stop(device);
		device->state = state;
	}
	for (uint16_t i = 0; i < device->nr_queues; i++)
		snapshot_queue(&device->queues[i], started, io);
	if (state_is_loaded(io) && started && !device->started)
		device->started = state_keep(
			io, device->ops->start ? device->ops->start(device, io->err) : 0);

	device->transport->snapshot(device->transport, io);
	device->ops->snapshot(device, io);
	state_end(io);
}
