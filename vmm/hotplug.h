/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Devices that come and go while the guest runs.
 *
 * The lists of devices, in vm->machine and in vm->current, change only while the vCPUs are frozen,
 * the event loop is held between two rounds, and @list_lock is taken for writing. So the vCPUs, the
 * loop and a thread that has frozen the VM use them freely, and others take that lock for reading.
 * vm->config keeps the devices that the VM started with.
 */
#ifndef VMM_HOTPLUG_H
#define VMM_HOTPLUG_H

#include "devices/virtio/kind.h"

struct vmm;

struct hotplug {
	pthread_mutex_t changing; /* one device comes or goes at a time */
	pthread_rwlock_t list_lock;
	struct departed *departed; /* under @list_lock */

	/* For holding the loop */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct loop_source wake;
	atomic_bool wants_loop;
	bool is_loop_held, has_loop_ended;
};

#define HOTPLUG_INIT                                                                            \
	{                                                                                       \
		.changing = PTHREAD_MUTEX_INITIALIZER, .list_lock = PTHREAD_RWLOCK_INITIALIZER, \
		.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER,         \
		.wake.fd = -1                                                                   \
	}

/* A step of the start, once there is a loop; and its undoing. */
int hotplug_prepare(struct vmm *vm, struct error *err);
void hotplug_close(struct hotplug *hotplug);

/* The loop's thread calls the first between two rounds, and the second after its last. */
void hotplug_yield(struct hotplug *hotplug);
void hotplug_end_loop(struct hotplug *hotplug);

/* A stand-in that has the traffic of all the devices of @kind that have gone, or NULL. */
struct virtio_device *hotplug_departed(const struct hotplug *hotplug,
				       const struct device_kind *kind);

#endif
