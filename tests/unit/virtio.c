// SPDX-License-Identifier: Apache-2.0
/* The virtqueue and the life cycle of a device, with the two simplest devices. */
#include <linux/virtio_balloon.h>

#include <linux/virtio_balloon.h>

#include "devices/virtio/balloon.h"
#include "devices/virtio/rng.h"
#include "driver.h"

#define EVENT_IDX BIT(VIRTIO_RING_F_EVENT_IDX)
#define NEXT	  VRING_DESC_F_NEXT
#define WRITE	  VRING_DESC_F_WRITE
#define INDIRECT  VRING_DESC_F_INDIRECT
#define SCRATCH	  (DRIVER_RAM + 32 * MiB)

static struct error err;

static struct driver *start_rng(void **state, uint64_t features)
{
	struct driver *driver = *state;

	assert_int_equal(virtio_rng_create(&driver->device, &driver->host, &err), 0);
	driver_start(driver, features);
	return driver;
}

static uint32_t ask_for(struct driver *driver, uint32_t size)
{
	const struct driver_buffer buffer = { guest_memory_at(&driver->memory, SCRATCH, size), size,
					      true };
	uint16_t head = driver_submit(driver, 0, &buffer, 1);
	struct vring_used_elem answer = driver_wait(driver, 0);

	assert_int_equal(answer.id, head);
	return answer.len;
}

static void indices_wrap(void **state)
{
	struct driver *driver = start_rng(state, 0);

	for (uint32_t i = 0; i < 66000; i++)
		assert_int_equal(ask_for(driver, 1 + i % 8), 1 + i % 8);
	assert_int_equal(ask_for(driver, MiB), 4096);
}

static void an_indirect_chain_is_filled_in_order(void **state)
{
	struct driver *driver = start_rng(state, UINT64_MAX);
	uint8_t *data = driver_alloc(driver, 96), zeroes[32] = { 0 };
	struct vring_desc *table = driver_alloc(driver, 3 * sizeof(*table));
	uint64_t gpa = guest_memory_gpa(&driver->memory, data);

	table[0] = (struct vring_desc){ gpa + 64, 32, WRITE | NEXT, 2 };
	table[2] = (struct vring_desc){ 0, 0, WRITE | NEXT, 1 };
	table[1] = (struct vring_desc){ gpa, 32, WRITE, 0 };
	driver->queues[0].ring.desc[5] =
		(struct vring_desc){ guest_memory_gpa(&driver->memory, table), 48, INDIRECT, 0 };
	driver_offer(driver, 0, 5);
	assert_int_equal(driver_wait(driver, 0).len, 64);
	assert_memory_not_equal(data, zeroes, 32);
	assert_memory_equal(data + 32, zeroes, 32);
	assert_memory_not_equal(data + 64, zeroes, 32);
}

static void interrupts_come_only_when_wanted(void **state)
{
	struct driver *driver = start_rng(state, EVENT_IDX);
	struct vring *ring = &driver->queues[0].ring;

	vring_used_event(ring) = 2;
	for (unsigned int answers = 1; answers <= 5; answers++) {
		ask_for(driver, 8);
		assert_int_equal(driver->nr_interrupts, answers >= 3);
		assert_int_equal(vring_avail_event(ring), answers);
	}

	driver_start(driver, 0);
	ring->avail->flags = VRING_AVAIL_F_NO_INTERRUPT;
	ask_for(driver, 8);
	assert_int_equal(driver->nr_interrupts, 1);
	ring->avail->flags = 0;
	ask_for(driver, 8);
	assert_int_equal(driver->nr_interrupts, 2);
}

static void a_malformed_chain_stops_the_device_until_a_reset(void **state)
{
	static const struct vring_desc chains[][2] = {
		{ { DRIVER_RAM - 1, 2, WRITE, 0 } },
		{ { DRIVER_RAM + DRIVER_RAM_SIZE - 1, 2, WRITE, 0 } },
		{ { UINT64_MAX, 2, WRITE, 0 } },
		{ { SCRATCH, 1, WRITE | NEXT, 64 } },
		{ { SCRATCH, 0, WRITE | NEXT, 0 } },
		{ { SCRATCH, 1, WRITE | NEXT, 0 } },
		{ { SCRATCH, 16 * MiB, WRITE | NEXT, 0 } },
		{ { SCRATCH, 1, WRITE | NEXT, 1 }, { SCRATCH, 1, 0, 0 } },
		{ { SCRATCH, 0, INDIRECT, 0 } },
		{ { SCRATCH, 17, INDIRECT, 0 } },
		{ { SCRATCH, 16, INDIRECT | NEXT, 1 } },
		{ { 0, 16, INDIRECT, 0 } },
		{ { DRIVER_RAM, 16, INDIRECT, 0 } }, /* rewritten to point at itself */
	};
	struct driver *driver = start_rng(state, UINT64_MAX);
	struct vring_used_elem answer;

	for (size_t i = 0; i < ARRAY_SIZE(chains); i++) {
		struct vring_desc *desc = driver->queues[0].ring.desc;

		memcpy(desc, chains[i], sizeof(chains[i]));
		if (desc->addr == DRIVER_RAM)
			desc->addr = guest_memory_gpa(&driver->memory, desc);
		driver_offer(driver, 0, 0);
		driver_run(driver, 0);
		assert_true(virtio_has_failed(driver->device));
		assert_int_equal(driver->nr_config_interrupts, i + 1);
		assert_false(driver_poll(driver, 0, &answer));

		driver_start(driver, UINT64_MAX);
		assert_int_equal(ask_for(driver, 8), 8);
	}
	assert_int_equal(driver->nr_messages, 1);
}

static void a_queue_that_is_never_empty_yields(void **state)
{
	struct driver *driver = start_rng(state, 0);
	struct virtq_chain chain;
	unsigned int taken = 0;

	driver_run(driver, 0);
	do
		driver->queues[0].ring.avail->idx++;
	while (virtq_pop(&driver->device->queues[0], &chain) && ++taken < 1000);
	assert_int_equal(taken, 2 * driver->device->queue_size);
	assert_int_equal(driver_wait(driver, 0).len, 0); /* it has kicked itself */
}

static void bad_features_and_rings_are_refused(void **state)
{
	struct driver *driver = start_rng(state, 0);
	struct virtio_device *device = driver->device;

	driver_write(driver, VIRTIO_REG_STATUS, 0);
	driver_write(driver, VIRTIO_REG_STATUS, UINT8_MAX); /* without VERSION_1 */
	assert_false(device->state.status &
		     (VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK));

	driver_write(driver, VIRTIO_REG_DRIVER_FEATURE_SELECT, 1);
	driver_write(driver, VIRTIO_REG_DRIVER_FEATURE, 1);
	driver_write(driver, VIRTIO_REG_QUEUE_ENABLE, 1); /* at address 0 */
	driver_write(driver, VIRTIO_REG_STATUS, UINT8_MAX);
	assert_true(virtio_has_failed(device));
	assert_false(device->started);

	driver_start(driver, 0);
	driver_write(driver, VIRTIO_REG_QUEUE_SIZE, 32768);
	assert_int_equal(device->queues[0].state.size, 64);
}

static void the_balloon_discards_runs_of_ram(void **state)
{
	const uint32_t base = SCRATCH >> 12;
	const uint32_t list[] = { base + 1, base + 2, base, 7, base + 9 };
	const struct guest_range expected[] = { { SCRATCH, 0x3000 },
						{ SCRATCH + 0x9000, 0x1000 },
						{ SCRATCH + 2 * MiB, 2 * MiB } };
	struct driver *driver = *state;
	struct driver_buffer frames = { driver_alloc(driver, sizeof(list)), sizeof(list), false };
	struct driver_buffer free_pages = { guest_memory_at(&driver->memory, expected[2].start, 1),
					    2 * MiB, true };

	assert_int_equal(virtio_balloon_create(&driver->device, &driver->host,
					       (struct balloon_options){ true, true }, &err),
			 0);
	driver_start(driver, UINT64_MAX);
	virtio_balloon_set_target(driver->device, 8 * MiB);
	assert_int_equal(virtio_read_config(driver->device, 0, 4), 2048);
	assert_int_equal(driver->nr_config_interrupts, 1);

	memcpy(frames.data, list, sizeof(list));
	for (uint16_t queue = 0; queue < 3; queue++) {
		driver_submit(driver, queue, queue == 2 ? &free_pages : &frames, 1);
		driver_wait(driver, queue);
	}
	assert_int_equal(driver->nr_discards, 3);
	assert_memory_equal(driver->discards, expected, sizeof(expected));
}

static void the_balloon_asks_for_statistics_when_they_are_due(void **state)
{
	const struct virtio_balloon_stat list[] = { { VIRTIO_BALLOON_S_MEMFREE, 7 }, { 999, 1 } };
	const struct balloon_options options = { .stats_period_ns = 3600 * NS_PER_SEC };
	struct driver *driver = *state;
	struct driver_buffer stats = { driver_alloc(driver, sizeof(list)), sizeof(list), false };
	struct vring_used_elem answer;
	uint64_t value;

	require(virtio_balloon_create(&driver->device, &driver->host, options, &err) == 0);
	assert_int_equal(driver->device->features & 0xff,
			 BIT(VIRTIO_BALLOON_F_MUST_TELL_HOST) | BIT(VIRTIO_BALLOON_F_STATS_VQ));
	driver_start(driver, UINT64_MAX);
	memcpy(stats.data, list, sizeof(list));
	driver_submit(driver, 2, &stats, 1);
	driver_run(driver, 20);
	assert_false(driver_poll(driver, 2, &answer));
	assert_true(virtio_balloon_stat(driver->device, VIRTIO_BALLOON_S_MEMFREE, &value) &&
		    value == 7);
	assert_false(virtio_balloon_stat(driver->device, VIRTIO_BALLOON_S_MEMTOT, &value));
	virtio_balloon_set_period(driver->device, 100 * NS_PER_MS);
	driver_wait(driver, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		driver_test(indices_wrap),
		driver_test(an_indirect_chain_is_filled_in_order),
		driver_test(interrupts_come_only_when_wanted),
		driver_test(a_malformed_chain_stops_the_device_until_a_reset),
		driver_test(a_queue_that_is_never_empty_yields),
		driver_test(bad_features_and_rings_are_refused),
		driver_test(the_balloon_discards_runs_of_ram),
		driver_test(the_balloon_asks_for_statistics_when_they_are_due),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
