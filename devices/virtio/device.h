/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What all virtio 1.x devices share, whatever their transport: features, status and queues.
 *
 * A device embeds a struct virtio_device. One lock covers both. The guest's register accesses take
 * it on a vCPU's thread; requests are served under it on the event loop's, so nothing there may
 * wait. A device's own loop sources take the lock themselves, and can fire when it has stopped.
 */
#ifndef DEVICES_VIRTIO_DEVICE_H
#define DEVICES_VIRTIO_DEVICE_H

#include <linux/virtio_config.h>
#include <linux/virtio_ids.h>
#include <pthread.h>

#include "base/state.h"
#include "base/thread.h"
#include "devices/host.h"
#include "devices/virtio/queue.h"
#include "devices/virtio/traffic.h"

#define VIRTIO_MAX_QUEUES 63

/* Most are called with the lock held. All but destroy may be NULL. */
struct virtio_ops {
	/* Once, without the lock, when the machine has its memory and the host its functions. */
	int (*connect)(struct virtio_device *device, struct error *err);
	/* Once, without the lock. Threads start this late so that they inherit no privilege. */
	int (*start_threads)(struct virtio_device *device, struct error *err);
	/* Without the lock, once the guest has gone, and maybe again: join those threads. */
	void (*stop_threads)(struct virtio_device *device);
	/* The driver is ready. The queues that it has enabled run, and will each get a kick. */
	int (*start)(struct virtio_device *device, struct error *err);
	/*
	 * After a start that succeeded: let go of every request, and of guest memory. If it drops
	 * the lock to wait, another vCPU may call it too.
	 */
	void (*stop)(struct virtio_device *device);
	/* @queue may have requests. If this is NULL, the device watches queue->kick.fd itself. */
	void (*kick)(struct virtio_device *device, struct virtq *queue);
	/* The guest writes inside the configuration. Without this, it is read-only. */
	void (*write_config)(struct virtio_device *device, uint32_t offset, unsigned int size,
			     uint64_t value);
	/* It has started, and the guest stands still: wait for each request taken, and answer it.
	 */
	void (*drain)(struct virtio_device *device);
	/* Its own state, after the queues' and any start. Without this, it cannot be saved. */
	void (*snapshot)(struct virtio_device *device, struct state_io *io);
	/* Free the device's own parts, and what it is embedded in. The loop has ended. */
	void (*destroy)(struct virtio_device *device);
};

struct virtio_transport {
	/* @queue is VIRTIO_CONFIG_CHANGE or a queue's index. */
	void (*interrupt)(struct virtio_transport *transport, uint16_t queue);
	void (*destroy)(struct virtio_transport *transport);
	void (*snapshot)(struct virtio_transport *transport, struct state_io *io);
};

#define VIRTIO_CONFIG_CHANGE UINT16_MAX

struct virtio_state {
	uint64_t driver_features;
	uint32_t device_feature_select, driver_feature_select, queue_select;
	uint8_t status, generation;
};

struct virtio_device {
	/* The device sets these before virtio_init(). */
	const struct virtio_ops *ops;
	const char *name; /* for messages: "disk" */
	uint32_t id;
	uint64_t features; /* virtio_init() adds those of version 1 and of the queue */
	uint16_t nr_queues;
	uint16_t queue_size; /* the most; a power of two */
	const void *config;
	size_t config_size;

	const struct device_host *host;
	struct virtio_transport *transport;
	pthread_mutex_t lock;
	struct virtio_state state;
	struct virtq *queues;
	bool started;
	bool held;   /* the transport forbids access to memory, so no request is taken */
	bool ending; /* virtio_destroy() has begun, so stop need not wait for anything */
	struct log_limit failure_log;
	struct virtio_traffic traffic;
	struct loop_source alarm; /* a timer, once one is needed */
	uint64_t alarm_ns;	  /* when it expires, or 0 */
	struct thread_gate gate;  /* for its threads, if it is added to a VM that runs */
};

/* Whether or not it succeeds, virtio_destroy() undoes it. */
int virtio_init(struct virtio_device *device, const struct device_host *host, struct error *err);
/* The guest has gone: wait for what is in flight, and close its connections. */
void virtio_end(struct virtio_device *device);
/* Stop the device, and free it and its transport. Harmless on NULL. */
void virtio_destroy(struct virtio_device *device);

/* Take the lock, and count one @event. */
void virtio_note(struct virtio_device *device, enum traffic_event event);

/* Take the lock and drain the device, so that it leaves guest memory alone; and let it go on. */
void virtio_freeze(struct virtio_device *device);
void virtio_thaw(struct virtio_device *device);
/* The device is frozen, or its loop has yet to run. */
void virtio_snapshot(struct virtio_device *device, struct state_io *io);

/* The rest needs the lock. */

static inline bool virtio_has_feature(const struct virtio_device *device, unsigned int bit)
{
	return device->state.driver_features & BIT(bit);
}

static inline bool virtio_has_failed(const struct virtio_device *device)
{
	return device->state.status & VIRTIO_CONFIG_S_NEEDS_RESET;
}

/* Undo the device's start, if it has had one. */
void virtio_stop(struct virtio_device *device);
/* The device cannot go on: its queues give nothing until the guest resets it. Logs, rarely. */
void virtio_fail(struct virtio_device *device, const char *why);
/* The device has changed its configuration. */
void virtio_config_changed(struct virtio_device *device);
/* Unconditionally. Devices that serve their own queues use virtq_notify(). */
void virtio_interrupt(struct virtio_device *device, uint16_t queue);
void virtio_kick_all(struct virtio_device *device);
/* Make the next function usable. */
int virtio_need_alarm(struct virtio_device *device, struct error *err);
/* Kick every queue in @ns, unless that is due earlier already. Then the device sets it again. */
void virtio_set_alarm(struct virtio_device *device, uint64_t ns);

/* For the transports, which lay the same registers out differently. */
enum virtio_register {
	VIRTIO_REG_NONE,
	VIRTIO_REG_DEVICE_FEATURE_SELECT,
	VIRTIO_REG_DEVICE_FEATURE,
	VIRTIO_REG_DRIVER_FEATURE_SELECT,
	VIRTIO_REG_DRIVER_FEATURE,
	VIRTIO_REG_STATUS,
	VIRTIO_REG_GENERATION,
	VIRTIO_REG_QUEUE_SELECT,
	VIRTIO_REG_QUEUE_SIZE_MAX,
	VIRTIO_REG_QUEUE_SIZE,
	VIRTIO_REG_QUEUE_ENABLE,
	VIRTIO_REG_QUEUE_DESC_LOW,
	VIRTIO_REG_QUEUE_DESC_HIGH,
	VIRTIO_REG_QUEUE_AVAIL_LOW,
	VIRTIO_REG_QUEUE_AVAIL_HIGH,
	VIRTIO_REG_QUEUE_USED_LOW,
	VIRTIO_REG_QUEUE_USED_HIGH,
};

uint32_t virtio_read(struct virtio_device *device, enum virtio_register reg);
void virtio_write(struct virtio_device *device, enum virtio_register reg, uint32_t value);
uint64_t virtio_read_config(struct virtio_device *device, uint64_t offset, unsigned int size);
void virtio_write_config(struct virtio_device *device, uint64_t offset, unsigned int size,
			 uint64_t value);
void virtio_hold(struct virtio_device *device, bool held);
/* The guest has kicked @queue, and no doorbell has caught that. */
void virtio_notified(struct virtio_device *device, uint64_t queue);
/* Have the event loop look at @queue. */
void virtio_kick(struct virtio_device *device, uint64_t queue);

#endif
