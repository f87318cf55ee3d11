/* SPDX-License-Identifier: Apache-2.0 */
/* A guest's virtio driver, for testing a device with no KVM. It runs the event loop itself. */
#ifndef TESTS_UNIT_DRIVER_H
#define TESTS_UNIT_DRIVER_H

#include "devices/virtio/device.h"
#include "unit.h"

#define DRIVER_RAM	UINT64_C(0x40000000)
#define DRIVER_RAM_SIZE (64 * MiB)

struct driver_queue {
	struct vring ring;
	uint16_t next_desc, next_used;
};

struct driver {
	struct guest_memory memory;
	struct loop loop;
	struct logger log;
	struct device_host host;
	struct virtio_transport transport;
	struct virtio_device *device; /* the test creates it; the tear-down destroys it */
	struct driver_queue queues[VIRTIO_MAX_QUEUES];
	uint64_t next_free;

	unsigned int nr_interrupts, nr_config_interrupts, nr_messages;
	char message[512];
	struct guest_range discards[8]; /* the first few */
	size_t nr_discards;
};

/* cmocka fixtures. RAM is a memfd. */
int driver_set_up(void **state);
int driver_tear_down(void **state);
#define driver_test(test) cmocka_unit_test_setup_teardown(test, driver_set_up, driver_tear_down)

/* Reset the device, accept those of its features that are in @features, and start every queue. */
void driver_start(struct driver *driver, uint64_t features);
void driver_write(struct driver *driver, enum virtio_register reg, uint32_t value);

/* Zeroed guest RAM, which is never given back. */
void *driver_alloc(struct driver *driver, size_t size);

struct driver_buffer {
	void *data; /* from driver_alloc() */
	uint32_t size;
	bool writable;
};

/* Offer a chain and kick. Descriptors are used in turn. Returns its head. */
uint16_t driver_submit(struct driver *driver, uint16_t queue, const struct driver_buffer *buffers,
		       size_t count);
/* Offer the chain that the test has written at @head, and kick. */
void driver_offer(struct driver *driver, uint16_t queue, uint16_t head);

/* Run the loop until it has had nothing to do for @quiet_ms. */
void driver_run(struct driver *driver, int quiet_ms);
/* Take the next answer, if there is one. */
bool driver_poll(struct driver *driver, uint16_t queue, struct vring_used_elem *answer);
/* Run the loop until there is one, and fail after ten seconds. */
struct vring_used_elem driver_wait(struct driver *driver, uint16_t queue);

/* Save the device, and load that into it or into a new one that the test has put in its place. */
void driver_save(struct driver *driver, struct state_buffer *saved);
void driver_load(struct driver *driver, struct state_buffer *saved);

#endif
