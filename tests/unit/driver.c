// SPDX-License-Identifier: Apache-2.0
#include "driver.h"

#include <poll.h>
#include <stdio.h>

static void note(void *opaque, enum log_level level, const char *message)
{
	struct driver *driver = opaque;

	driver->nr_messages++;
	snprintf(driver->message, sizeof(driver->message), "%s", message);
}

static void interrupt(struct virtio_transport *transport, uint16_t queue)
{
	struct driver *driver = container_of(transport, struct driver, transport);

	if (queue == VIRTIO_CONFIG_CHANGE)
		driver->nr_config_interrupts++;
	else
		driver->nr_interrupts++;
}

static void no_state(struct virtio_transport *transport, struct state_io *io)
{
}

static void keep(struct virtio_transport *transport)
{
}

static void discard(void *opaque, struct guest_range range)
{
	struct driver *driver = opaque;

	require(guest_memory_at(&driver->memory, range.start, range.size));
	if (driver->nr_discards < ARRAY_SIZE(driver->discards))
		driver->discards[driver->nr_discards++] = range;
}

int driver_set_up(void **state)
{
	const struct guest_range ram = { DRIVER_RAM, DRIVER_RAM_SIZE };
	struct driver *driver = calloc(1, sizeof(*driver));
	struct error err;

	require(driver);
	*state = driver;
	driver->log = (struct logger){ note, driver };
	driver->host = (struct device_host){ &driver->memory, &driver->loop, &driver->log,
					     .discard = discard, .opaque = driver };
	driver->transport = (struct virtio_transport){ interrupt, keep, no_state };
	driver->next_free = DRIVER_RAM;
	return guest_memory_create(&driver->memory, &ram, 1, MEMORY_MEMFD, &err) ?:
		       loop_create(&driver->loop, &err);
}

int driver_tear_down(void **state)
{
	struct driver *driver = *state;

	virtio_destroy(driver->device);
	loop_destroy(&driver->loop);
	guest_memory_destroy(&driver->memory);
	free(driver);
	return 0;
}

void *driver_alloc(struct driver *driver, size_t size)
{
	void *data = guest_memory_at(&driver->memory, driver->next_free, size);

	require(data);
	driver->next_free = align_up(driver->next_free + size, 16);
	return data;
}

void driver_write(struct driver *driver, enum virtio_register reg, uint32_t value)
{
	pthread_mutex_lock(&driver->device->lock);
	virtio_write(driver->device, reg, value);
	pthread_mutex_unlock(&driver->device->lock);
}

static void *place_ring(struct driver *driver, enum virtio_register low, size_t size)
{
	driver_write(driver, low, (uint32_t)driver->next_free);
	return driver_alloc(driver, size);
}

void driver_start(struct driver *driver, uint64_t features)
{
	struct virtio_device *device = driver->device;
	unsigned int size = device->queue_size;
	struct error err;

	if (!device->transport && device->ops->start_threads)
		assert_int_equal(device->ops->start_threads(device, &err), 0);
	device->transport = device->transport ?: &driver->transport;
	features = (features | BIT(VIRTIO_F_VERSION_1)) & device->features;
	driver_write(driver, VIRTIO_REG_STATUS, 0);
	for (uint32_t half = 0; half < 2; half++) {
		driver_write(driver, VIRTIO_REG_DRIVER_FEATURE_SELECT, half);
		driver_write(driver, VIRTIO_REG_DRIVER_FEATURE, (uint32_t)(features >> 32 * half));
	}
	driver_write(driver, VIRTIO_REG_STATUS, VIRTIO_CONFIG_S_FEATURES_OK);

	for (uint16_t i = 0; i < device->nr_queues; i++) {
		struct vring *ring = &driver->queues[i].ring;

		driver->queues[i] = (struct driver_queue){ .ring.num = size };
		driver_write(driver, VIRTIO_REG_QUEUE_SELECT, i);
		ring->desc = place_ring(driver, VIRTIO_REG_QUEUE_DESC_LOW, 16 * size);
		ring->avail = place_ring(driver, VIRTIO_REG_QUEUE_AVAIL_LOW, 6 + 2 * size);
		ring->used = place_ring(driver, VIRTIO_REG_QUEUE_USED_LOW, 6 + 8 * size);
		driver_write(driver, VIRTIO_REG_QUEUE_ENABLE, 1);
	}
	driver_write(driver, VIRTIO_REG_STATUS, VIRTIO_CONFIG_S_DRIVER_OK);
}

void driver_offer(struct driver *driver, uint16_t queue, uint16_t head)
{
	struct vring *ring = &driver->queues[queue].ring;

	ring->avail->ring[ring->avail->idx % ring->num] = head;
	__atomic_add_fetch(&ring->avail->idx, 1, __ATOMIC_SEQ_CST);
	virtio_kick(driver->device, queue);
}

uint16_t driver_submit(struct driver *driver, uint16_t queue, const struct driver_buffer *buffers,
		       size_t count)
{
	struct driver_queue *self = &driver->queues[queue];
	uint16_t head = self->next_desc;

	for (size_t i = 0; i < count; i++) {
		struct vring_desc *desc = &self->ring.desc[self->next_desc];

		self->next_desc = (uint16_t)((self->next_desc + 1U) % self->ring.num);
		*desc = (struct vring_desc){
			.addr = guest_memory_gpa(&driver->memory, buffers[i].data),
			.len = buffers[i].size,
			.flags = (uint16_t)((buffers[i].writable ? VRING_DESC_F_WRITE : 0) |
					    (i + 1 < count ? VRING_DESC_F_NEXT : 0)),
			.next = self->next_desc,
		};
	}
	driver_offer(driver, queue, head);
	return head;
}

static bool dispatch(struct driver *driver, int timeout_ms)
{
	struct pollfd loop = { driver->loop.epoll_fd, POLLIN, 0 };
	struct error err;

	if (poll(&loop, 1, timeout_ms) <= 0)
		return false;
	/* Another thread may have taken the event since. */
	assert_int_equal(loop_dispatch(&driver->loop, 0, &err), 0);
	return true;
}

void driver_run(struct driver *driver, int quiet_ms)
{
	for (int rounds = 0; dispatch(driver, quiet_ms); rounds++)
		require(rounds < 1000000);
}

bool driver_poll(struct driver *driver, uint16_t queue, struct vring_used_elem *answer)
{
	struct driver_queue *self = &driver->queues[queue];

	if (__atomic_load_n(&self->ring.used->idx, __ATOMIC_ACQUIRE) == self->next_used)
		return false;
	*answer = self->ring.used->ring[self->next_used++ % self->ring.num];
	return true;
}

struct vring_used_elem driver_wait(struct driver *driver, uint16_t queue)
{
	uint64_t deadline = clock_now_ns() + 60 * NS_PER_SEC;
	struct vring_used_elem answer;

	while (!driver_poll(driver, queue, &answer)) {
		require(clock_now_ns() < deadline);
		dispatch(driver, 10);
	}
	return answer;
}

static void snapshot(struct driver *driver, struct state_io io)
{
	driver->device->transport = driver->device->transport ?: &driver->transport;
	virtio_freeze(driver->device);
	virtio_snapshot(driver->device, &io);
	virtio_thaw(driver->device);
	if (state_finish(&io) < 0)
		fail_msg("%s", io.err->text);
}

void driver_save(struct driver *driver, struct state_buffer *saved)
{
	struct error err;

	*saved = (struct state_buffer){ 0 };
	snapshot(driver, state_saver(saved, &err));
}

void driver_load(struct driver *driver, struct state_buffer *saved)
{
	struct error err;

	snapshot(driver, state_loader(saved->bytes, saved->size, STATE_RESTORE, &err));
	free(saved->bytes);
}
