// SPDX-License-Identifier: Apache-2.0
/*
 * bench-blk IMAGE [rand]read|[rand]write BYTES DEPTH MILLISECONDS: keep DEPTH requests in a disk's
 * virtqueue, and print the bytes moved in a second. One thread is both the guest and the event
 * loop, so the driver's work counts against the device, as fio's own does against it.
 */
#include <err.h>
#include <stdio.h>

#include "devices/virtio/blk.h"
#include "tests/unit/driver.h"

#define MAX_DEPTH   64
#define DESCRIPTORS 3 /* to a request */

struct load {
	struct driver *driver;
	bool random, writing;
	uint32_t size;
	uint64_t nr_blocks, next_block, seed;
	struct virtio_blk_outhdr *headers;
	uint8_t *statuses;
};

static void aim(struct load *load, size_t slot)
{
	uint64_t block = load->random ? random_next(&load->seed) : load->next_block++;

	load->headers[slot] = (struct virtio_blk_outhdr){
		.type = load->writing ? VIRTIO_BLK_T_OUT : VIRTIO_BLK_T_IN,
		.sector = block % load->nr_blocks * load->size / DISK_SECTOR_SIZE,
	};
	load->statuses[slot] = VIRTIO_BLK_S_IOERR;
}

static void fill_queue(struct load *load, size_t depth)
{
	uint8_t *data = memset(driver_alloc(load->driver, (depth + 1) * load->size), 0x5a,
			       (depth + 1) * load->size);

	data += -(uintptr_t)data % (4 * KiB);
	load->headers = driver_alloc(load->driver, depth * sizeof(*load->headers));
	load->statuses = driver_alloc(load->driver, depth);
	for (size_t slot = 0; slot < depth; slot++) {
		const struct driver_buffer buffers[DESCRIPTORS] = {
			{ &load->headers[slot], sizeof(*load->headers), false },
			{ data + slot * load->size, load->size, !load->writing },
			{ &load->statuses[slot], 1, true },
		};

		aim(load, slot);
		driver_submit(load->driver, 0, buffers, DESCRIPTORS);
	}
}

/* Offer again the requests that have been answered, with one kick. Returns how many. */
static uint64_t refill_queue(struct load *load)
{
	struct vring *ring = &load->driver->queues[0].ring;
	struct vring_used_elem answer;
	uint64_t count = 0;

	for (; driver_poll(load->driver, 0, &answer); count++) {
		if (load->statuses[answer.id / DESCRIPTORS] != VIRTIO_BLK_S_OK)
			errx(1, "a request failed: %s", load->driver->message);
		aim(load, answer.id / DESCRIPTORS);
		ring->avail->ring[ring->avail->idx++ % ring->num] = (uint16_t)answer.id;
	}
	if (count)
		virtio_kick(load->driver->device, 0);
	return count;
}

int main(int argc, char **argv)
{
	struct blk_config config = { .disk = { argv[1], .raw = true }, .nr_cpus = 1 };
	const struct virtio_blk_config *disk;
	uint64_t start, elapsed, duration, done = 0;
	struct load load = { .seed = 1 };
	struct error error;

	if (argc != 6)
		errx(2, "usage: see tests/bench/blk.c");
	load.random = strstr(argv[2], "rand");
	load.writing = strstr(argv[2], "write");
	load.size = (uint32_t)strtoul(argv[3], NULL, 10);
	duration = strtoull(argv[5], NULL, 10) * NS_PER_MS;

	require(driver_set_up((void **)&load.driver) == 0);
	if (virtio_blk_create(&load.driver->device, &load.driver->host, &config, &error) < 0)
		errx(1, "%s", error.text);
	disk = load.driver->device->config;
	load.nr_blocks = disk->capacity * DISK_SECTOR_SIZE / load.size;
	driver_start(load.driver, UINT64_MAX);
	fill_queue(&load, min_u64(strtoul(argv[4], NULL, 10), MAX_DEPTH));

	start = clock_now_ns();
	do {
		require(loop_dispatch(&load.driver->loop, -1, &error) == 0);
		done += refill_queue(&load);
		elapsed = clock_now_ns() - start;
	} while (elapsed < duration);
	printf("%g\n", (double)(done * load.size) * NS_PER_SEC / (double)elapsed);
	return driver_tear_down((void **)&load.driver);
}
