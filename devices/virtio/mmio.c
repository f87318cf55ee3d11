// SPDX-License-Identifier: Apache-2.0
/* Virtio over MMIO: section 4.2 of the specification. */
#include <linux/virtio_mmio.h>

#include "devices/virtio/transport.h"

#define MAGIC	  0x74726976 /* "virt" */
#define VERSION	  2
#define VENDOR_ID 0x006d6d76 /* "vmm" */

struct virtio_mmio {
	struct virtio_transport transport;
	struct virtio_device *device;
	uint32_t interrupt_status;
	int irq_fd;
};

static enum virtio_register register_at(uint64_t offset)
{
	static const enum virtio_register registers[VIRTIO_MMIO_CONFIG / 4] = {
		[VIRTIO_MMIO_DEVICE_FEATURES / 4] = VIRTIO_REG_DEVICE_FEATURE,
		[VIRTIO_MMIO_DEVICE_FEATURES_SEL / 4] = VIRTIO_REG_DEVICE_FEATURE_SELECT,
		[VIRTIO_MMIO_DRIVER_FEATURES / 4] = VIRTIO_REG_DRIVER_FEATURE,
		[VIRTIO_MMIO_DRIVER_FEATURES_SEL / 4] = VIRTIO_REG_DRIVER_FEATURE_SELECT,
		[VIRTIO_MMIO_QUEUE_SEL / 4] = VIRTIO_REG_QUEUE_SELECT,
		[VIRTIO_MMIO_QUEUE_NUM_MAX / 4] = VIRTIO_REG_QUEUE_SIZE_MAX,
		[VIRTIO_MMIO_QUEUE_NUM / 4] = VIRTIO_REG_QUEUE_SIZE,
		[VIRTIO_MMIO_QUEUE_READY / 4] = VIRTIO_REG_QUEUE_ENABLE,
		[VIRTIO_MMIO_STATUS / 4] = VIRTIO_REG_STATUS,
		[VIRTIO_MMIO_QUEUE_DESC_LOW / 4] = VIRTIO_REG_QUEUE_DESC_LOW,
		[VIRTIO_MMIO_QUEUE_DESC_HIGH / 4] = VIRTIO_REG_QUEUE_DESC_HIGH,
		[VIRTIO_MMIO_QUEUE_AVAIL_LOW / 4] = VIRTIO_REG_QUEUE_AVAIL_LOW,
		[VIRTIO_MMIO_QUEUE_AVAIL_HIGH / 4] = VIRTIO_REG_QUEUE_AVAIL_HIGH,
		[VIRTIO_MMIO_QUEUE_USED_LOW / 4] = VIRTIO_REG_QUEUE_USED_LOW,
		[VIRTIO_MMIO_QUEUE_USED_HIGH / 4] = VIRTIO_REG_QUEUE_USED_HIGH,
		[VIRTIO_MMIO_CONFIG_GENERATION / 4] = VIRTIO_REG_GENERATION,
	};

	return registers[offset / 4];
}

static uint32_t read_register(struct virtio_mmio *mmio, uint64_t offset)
{
	switch (offset) {
	case VIRTIO_MMIO_MAGIC_VALUE:
		return MAGIC;
	case VIRTIO_MMIO_VERSION:
		return VERSION;
	case VIRTIO_MMIO_DEVICE_ID:
		return mmio->device->id;
	case VIRTIO_MMIO_VENDOR_ID:
		return VENDOR_ID;
	case VIRTIO_MMIO_INTERRUPT_STATUS:
		return mmio->interrupt_status;
	case VIRTIO_MMIO_SHM_LEN_LOW:
	case VIRTIO_MMIO_SHM_LEN_HIGH:
	case VIRTIO_MMIO_SHM_BASE_LOW:
	case VIRTIO_MMIO_SHM_BASE_HIGH:
		return UINT32_MAX; /* there is no shared memory region */
	default:
		return virtio_read(mmio->device, register_at(offset));
	}
}

static void write_register(struct virtio_mmio *mmio, uint64_t offset, uint32_t value)
{
	switch (offset) {
	case VIRTIO_MMIO_QUEUE_NOTIFY:
		virtio_notified(mmio->device, value);
		break;
	case VIRTIO_MMIO_INTERRUPT_ACK:
		mmio->interrupt_status &= ~value;
		break;
	default:
		virtio_write(mmio->device, register_at(offset), value);
		if (!mmio->device->state.status)
			mmio->interrupt_status = 0;
	}
}

static uint64_t mmio_read(void *opaque, uint64_t offset, unsigned int size)
{
	struct virtio_mmio *mmio = opaque;
	uint64_t value = 0;

	pthread_mutex_lock(&mmio->device->lock);
	if (offset >= VIRTIO_MMIO_CONFIG)
		value = virtio_read_config(mmio->device, offset - VIRTIO_MMIO_CONFIG, size);
	else if (size == 4 && offset % 4 == 0)
		value = read_register(mmio, offset);
	pthread_mutex_unlock(&mmio->device->lock);
	return value;
}

static void mmio_write(void *opaque, uint64_t offset, unsigned int size, uint64_t value)
{
	struct virtio_mmio *mmio = opaque;

	pthread_mutex_lock(&mmio->device->lock);
	if (offset >= VIRTIO_MMIO_CONFIG)
		virtio_write_config(mmio->device, offset - VIRTIO_MMIO_CONFIG, size, value);
	else if (size == 4 && offset % 4 == 0)
		write_register(mmio, offset, (uint32_t)value);
	pthread_mutex_unlock(&mmio->device->lock);
}

/*
 * The status bit may be set still, and the guest about to acknowledge it. It does that before it
 * looks at the queues, so nothing is missed.
 */
static void interrupt(struct virtio_transport *transport, uint16_t queue)
{
	struct virtio_mmio *mmio = container_of(transport, struct virtio_mmio, transport);

	mmio->interrupt_status |=
		queue == VIRTIO_CONFIG_CHANGE ? VIRTIO_MMIO_INT_CONFIG : VIRTIO_MMIO_INT_VRING;
	event_signal(mmio->irq_fd);
}

static void snapshot(struct virtio_transport *transport, struct state_io *io)
{
	struct virtio_mmio *mmio = container_of(transport, struct virtio_mmio, transport);

	state_begin(io, "MMIO");
	state_u32(io, &mmio->interrupt_status);
	/* KVM may not have taken the edge by the time that the interrupt controller was saved. */
	if (state_is_loaded(io) && mmio->interrupt_status)
		event_signal(mmio->irq_fd);
	state_end(io);
}

static void destroy(struct virtio_transport *transport)
{
	struct virtio_mmio *mmio = container_of(transport, struct virtio_mmio, transport);

	close_fd(&mmio->irq_fd);
	free(mmio);
}

int virtio_attach_mmio(struct virtio_device *device, struct bus *bus, uint64_t base,
		       struct error *err)
{
	static const struct bus_ops ops = { mmio_read, mmio_write };
	const struct device_host *host = device->host;
	struct virtio_mmio *mmio = malloc(sizeof(*mmio));

	if (!mmio)
		return error_no_memory(err);
	*mmio = (struct virtio_mmio){
		{ interrupt, destroy, snapshot }, device, 0, event_create(err)
	};
	device->transport = &mmio->transport;
	if (mmio->irq_fd < 0)
		return mmio->irq_fd;

	for (uint32_t queue = 0; queue < device->nr_queues; queue++) {
		int ret;

		if (device->queues[queue].is_synchronous)
			continue;
		ret = host->set_doorbell(host->opaque, base + VIRTIO_MMIO_QUEUE_NOTIFY, &queue,
					 device->queues[queue].kick.fd, true);
		if (ret < 0)
			return error_code(err, ret, "cannot connect a queue's doorbell");
	}
	return bus_add(bus, (struct bus_device){ base, VIRTIO_MMIO_SIZE, &ops, mmio }, err) ?:
		       mmio->irq_fd;
}
