// SPDX-License-Identifier: Apache-2.0
/* The devices that hand memory about: virtio-mem, the balloon's hints and huge pages, and pmem. */
#include <fcntl.h>
#include <linux/virtio_balloon.h>
#include <linux/virtio_mem.h>
#include <linux/virtio_pmem.h>
#include <sys/mman.h>

#include "devices/virtio/balloon.h"
#include "devices/virtio/mem.h"
#include "devices/virtio/pmem.h"
#include "driver.h"

#define BLOCK (2 * MiB)
/* The upper half of the driver's RAM comes and goes, in four slots of four blocks. */
#define HOT	 (DRIVER_RAM + DRIVER_RAM_SIZE / 2)
#define SLOT	 (4 * BLOCK)
#define NR_SLOTS 4

#define HINT_QUEUE 2

static struct error err;
static atomic_bool is_present[NR_SLOTS];
static struct device_window window;

static int set_slot(void *opaque, size_t slot, bool present, struct error *unused)
{
	require(slot < NR_SLOTS && is_present[slot] != present);
	is_present[slot] = present;
	return 0;
}

static void create_mem(struct driver *driver, uint64_t requested)
{
	const struct hotmem_spec spec = { NR_SLOTS * SLOT, requested, BLOCK, SLOT };
	struct device_setup setup = { &driver->host };

	for (size_t i = 0; i < NR_SLOTS; i++)
		is_present[i] = false;
	driver->host.hotplug = (struct hotplug_memory){ { HOT, spec.total }, SLOT, is_present };
	driver->host.set_slot = set_slot;
	require(hotmem_kind.create(&driver->device, &spec, &setup, &err) == 0);
	require(driver->device->ops->connect(driver->device, &err) == 0);
}

static struct virtio_mem_resp ask(struct driver *driver, uint16_t type, uint64_t address,
				  uint16_t count)
{
	struct virtio_mem_req *request = driver_alloc(driver, sizeof(*request));
	struct virtio_mem_resp *response = driver_alloc(driver, sizeof(*response));
	const struct driver_buffer buffers[] = { { request, sizeof(*request) },
						 { response, sizeof(*response), true } };

	*request = (struct virtio_mem_req){ type, .u.plug = { address, count } };
	driver_submit(driver, 0, buffers, ARRAY_SIZE(buffers));
	driver_wait(driver, 0);
	return *response;
}

static unsigned int present_slots(void)
{
	unsigned int mask = 0;

	for (unsigned int i = 0; i < NR_SLOTS; i++)
		mask |= (unsigned int)is_present[i] << i;
	return mask;
}

static void blocks_are_plugged_as_far_as_requested(void **state)
{
	static const struct {
		uint16_t type;
		uint64_t address;
		uint16_t count, answer;
		unsigned int slots;
	} steps[] = {
		{ VIRTIO_MEM_REQ_PLUG, HOT + 3 * BLOCK, 2, VIRTIO_MEM_RESP_ACK, 3 },
		{ VIRTIO_MEM_REQ_PLUG, HOT + 4 * BLOCK, 1, VIRTIO_MEM_RESP_ERROR, 3 },
		{ VIRTIO_MEM_REQ_PLUG, HOT + 8 * BLOCK, 3, VIRTIO_MEM_RESP_NACK, 3 },
		{ VIRTIO_MEM_REQ_PLUG, HOT - BLOCK, 1, VIRTIO_MEM_RESP_ERROR, 3 },
		{ VIRTIO_MEM_REQ_PLUG, HOT + 1, 1, VIRTIO_MEM_RESP_ERROR, 3 },
		{ VIRTIO_MEM_REQ_PLUG, HOT + 15 * BLOCK, 2, VIRTIO_MEM_RESP_ERROR, 3 },
		{ VIRTIO_MEM_REQ_PLUG, HOT + 15 * BLOCK, 1, VIRTIO_MEM_RESP_ACK, 11 },
		{ VIRTIO_MEM_REQ_UNPLUG, HOT + 4 * BLOCK, 2, VIRTIO_MEM_RESP_ERROR, 11 },
		{ VIRTIO_MEM_REQ_UNPLUG, HOT + 4 * BLOCK, 1, VIRTIO_MEM_RESP_ACK, 9 },
		{ 9, HOT, 1, VIRTIO_MEM_RESP_ERROR, 9 },
	};
	const struct guest_range discards[] = { { HOT + 4 * BLOCK, BLOCK },
						{ HOT + 3 * BLOCK, BLOCK },
						{ HOT + 15 * BLOCK, BLOCK } };
	struct driver *driver = *state;
	struct state_buffer saved = { 0 };

	create_mem(driver, 4 * BLOCK);
	driver_start(driver, UINT64_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		assert_int_equal(ask(driver, steps[i].type, steps[i].address, steps[i].count).type,
				 steps[i].answer);
		assert_int_equal(present_slots(), steps[i].slots);
	}
	driver_save(driver, &saved);
	virtio_destroy(driver->device);
	driver->host.is_restored = true;
	create_mem(driver, 0);
	assert_int_equal(present_slots(), 15);
	driver_load(driver, &saved);
	assert_int_equal(present_slots(), 9);
	assert_int_equal(ask(driver, VIRTIO_MEM_REQ_STATE, HOT, 4).u.state.state,
			 VIRTIO_MEM_STATE_MIXED);
	assert_int_equal(ask(driver, VIRTIO_MEM_REQ_UNPLUG_ALL, 0, 0).type, VIRTIO_MEM_RESP_ACK);
	assert_int_equal(present_slots(), 0);
	assert_int_equal(driver->nr_discards, ARRAY_SIZE(discards));
	assert_memory_equal(driver->discards, discards, sizeof(discards));
}

static void no_device_writes_to_an_absent_slot(void **state)
{
	struct driver *driver = *state;
	const struct driver_buffer buffers[] = {
		{ driver_alloc(driver, sizeof(struct virtio_mem_req)),
		  sizeof(struct virtio_mem_req) },
		{ guest_memory_at(&driver->memory, HOT + SLOT - 4, 16), 16, true },
	};

	create_mem(driver, 2 * SLOT);
	driver_start(driver, UINT64_MAX);
	ask(driver, VIRTIO_MEM_REQ_PLUG, HOT, 5);
	driver_submit(driver, 0, buffers, ARRAY_SIZE(buffers));
	driver_wait(driver, 0);

	ask(driver, VIRTIO_MEM_REQ_UNPLUG, HOT + SLOT, 1);
	driver_submit(driver, 0, buffers, ARRAY_SIZE(buffers));
	driver_run(driver, 10);
	assert_true(virtio_has_failed(driver->device));
}

/* As a vCPU does it: the event loop does not run. */
static void hint(struct driver *driver, struct driver_buffer buffer)
{
	struct vring_used_elem answer;

	driver_submit(driver, HINT_QUEUE, &buffer, 1);
	virtio_notified(driver->device, HINT_QUEUE);
	assert_true(driver_poll(driver, HINT_QUEUE, &answer));
}

static void say_id(struct driver *driver, uint32_t id)
{
	uint32_t *word = driver_alloc(driver, sizeof(*word));

	*word = id;
	hint(driver, (struct driver_buffer){ word, sizeof(*word) });
}

static uint64_t host_command(struct driver *driver)
{
	return virtio_read_config(driver->device,
				  offsetof(struct virtio_balloon_config, free_page_hint_cmd_id), 4);
}

static void only_hints_of_the_present_run_are_discarded_and_at_once(void **state)
{
	struct driver *driver = *state;
	const struct driver_buffer pages = { guest_memory_at(&driver->memory, HOT, BLOCK), BLOCK,
					     true };

	require(virtio_balloon_create(&driver->device, &driver->host,
				      (struct balloon_options){ .hinting = true }, &err) == 0);
	driver_start(driver, UINT64_MAX);
	hint(driver, pages);
	require(virtio_balloon_hint(driver->device, BALLOON_HINT_HOLD, &err) == 0);
	hint(driver, pages);
	assert_int_equal(driver->nr_discards, 0);
	say_id(driver, 2);
	hint(driver, pages);
	assert_int_equal(driver->nr_discards, 1);
	say_id(driver, VIRTIO_BALLOON_CMD_ID_STOP);
	assert_int_equal(host_command(driver), 2);

	require(virtio_balloon_hint(driver->device, BALLOON_HINT_RUN, &err) == 0);
	say_id(driver, 2);
	hint(driver, pages);
	say_id(driver, VIRTIO_BALLOON_CMD_ID_STOP);
	assert_int_equal(host_command(driver), 3);
	say_id(driver, 3);
	say_id(driver, VIRTIO_BALLOON_CMD_ID_STOP);
	assert_int_equal(host_command(driver), VIRTIO_BALLOON_CMD_ID_DONE);
	assert_int_equal(driver->nr_discards, 1);
}

static void send_frames(struct driver *driver, uint16_t queue, uint32_t first, uint32_t count)
{
	uint32_t *frames = driver_alloc(driver, count * sizeof(*frames));

	for (uint32_t i = 0; i < count; i++)
		frames[i] = (uint32_t)(HOT >> 12) + first + i;
	driver_submit(driver, queue, &(struct driver_buffer){ frames, count * 4 }, 1);
	driver_wait(driver, queue);
}

static void a_huge_page_goes_only_when_all_its_frames_are_in_the_balloon(void **state)
{
	struct driver *driver = *state;

	driver->memory.backing = MEMORY_HUGETLB;
	require(virtio_balloon_create(&driver->device, &driver->host, (struct balloon_options){ 0 },
				      &err) == 0);
	driver_start(driver, UINT64_MAX);
	send_frames(driver, 0, 0, 256);
	send_frames(driver, 0, 0, 256);
	send_frames(driver, 1, 7, 1);
	send_frames(driver, 0, 256, 256);
	assert_int_equal(driver->nr_discards, 0);
	send_frames(driver, 0, 7, 1);
	assert_int_equal(driver->nr_discards, 1);
	assert_true(driver->discards[0].start == HOT && driver->discards[0].size == BLOCK);
}

static int add_window(void *opaque, struct device_window *shown, struct error *unused)
{
	shown->range.start = shown->range.start ?: TiB;
	window = *shown;
	return 0;
}

static void remove_window(void *opaque, const struct device_window *shown)
{
	window = (struct device_window){ 0 };
}

static void flushes_that_wait_together_share_one(void **state)
{
	char path[] = "/tmp/pmem-XXXXXX", last;
	auto_close int fd = mkstemp(path);
	struct driver *driver = *state;
	struct device_setup setup = { &driver->host };
	uint32_t *words = driver_alloc(driver, 6 * sizeof(*words));

	driver->host.add_window = add_window;
	driver->host.remove_window = remove_window;
	require(fd >= 0 && ftruncate(fd, 100) == 0);
	require(virtio_pmem_create(&driver->device, &(struct pmem_spec){ path }, &setup, &err) ==
		0);
	unlink(path);
	require(driver->device->ops->connect(driver->device, &err) == 0 &&
		driver->device->ops->start_threads(driver->device, &err) == 0);
	assert_int_equal(virtio_read_config(driver->device, 0, 8), TiB);
	((char *)window.host)[window.range.size - 1] = 'x';
	assert_true(pread(fd, &last, 1, 2 * MiB - 1) == 1 && last == 'x');

	driver_start(driver, UINT64_MAX);
	words[2] = VIRTIO_PMEM_REQ_TYPE_FLUSH + 1;
	for (size_t i = 0; i < 3; i++) {
		const struct driver_buffer buffers[] = { { words + i, 4 },
							 { words + 3 + i, 4, true } };

		words[3 + i] = 7;
		driver_submit(driver, 0, buffers, ARRAY_SIZE(buffers));
	}
	for (int i = 0; i < 3; i++)
		driver_wait(driver, 0);
	assert_true(words[3] == 0 && words[4] == 0 && words[5] == 1);
	assert_int_equal(traffic_flushes(driver->device), 1);
}

static void a_queue_that_is_taken_back_is_left_alone(void **state)
{
	struct driver *driver = *state;
	struct vring_used_elem answer;

	require(virtio_balloon_create(&driver->device, &driver->host, (struct balloon_options){ 0 },
				      &err) == 0);
	driver_start(driver, UINT64_MAX);
	send_frames(driver, 0, 0, 1);
	driver_write(driver, VIRTIO_REG_QUEUE_SELECT, 0);
	driver_write(driver, VIRTIO_REG_QUEUE_ENABLE, 0);
	assert_int_equal(virtio_read(driver->device, VIRTIO_REG_QUEUE_ENABLE), 0);
	driver_submit(driver, 0, &(struct driver_buffer){ driver_alloc(driver, 4), 4 }, 1);
	driver_run(driver, 10);
	assert_false(driver_poll(driver, 0, &answer));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		driver_test(blocks_are_plugged_as_far_as_requested),
		driver_test(no_device_writes_to_an_absent_slot),
		driver_test(only_hints_of_the_present_run_are_discarded_and_at_once),
		driver_test(a_huge_page_goes_only_when_all_its_frames_are_in_the_balloon),
		driver_test(flushes_that_wait_together_share_one),
		driver_test(a_queue_that_is_taken_back_is_left_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
