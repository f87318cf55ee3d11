// SPDX-License-Identifier: Apache-2.0
/*
 * virtio-blk, over a stand-in for io_uring whose calls end when and how the input says. It checks
 * that no call goes beyond the disk, or changes one that is read-only.
 */
#include <fcntl.h>

#include "devices/disk/ring.h"
#include "devices/virtio/blk.h"
#include "scratch.h"
#include "virtio.h"

/* It ends inside a sector. */
#define IMAGE_SIZE (40 * MiB + 100)

static struct {
	struct disk_calls calls;
	int event;
	bool read_only;
	uint64_t results; /* four bits for each call to come */
} ring;

#define WRAP(name) __typeof__(name) __wrap_##name
WRAP(disk_ring_create);
WRAP(disk_ring_destroy);
WRAP(disk_ring_submit);
WRAP(disk_ring_collect);

int __wrap_disk_ring_create(struct io_uring *unused, const struct disk_image *image,
			    unsigned int depth, int event)
{
	STAILQ_INIT(&ring.calls);
	ring.event = event;
	ring.read_only = image->read_only;
	ring.results = 0;
	return 0;
}

void __wrap_disk_ring_destroy(struct io_uring *unused)
{
	fuzz_require(STAILQ_EMPTY(&ring.calls));
}

void __wrap_disk_ring_submit(struct io_uring *unused, struct disk_calls *calls,
			     struct disk_calls *done)
{
	if (!STAILQ_EMPTY(calls))
		event_signal(ring.event);
	STAILQ_CONCAT(&ring.calls, calls);
}

static int make_call(const struct disk_call *call)
{
	static const int errors[] = { EINTR, EIO, ENOSPC, EFBIG, EOPNOTSUPP, EINVAL };
	uint64_t result = ring.results & 15, size = 0;

	ring.results >>= 4;
	fuzz_require(call->offset + call->size <= align_up(IMAGE_SIZE, DISK_SECTOR_SIZE));
	fuzz_require(call->offset + call->size >= call->offset);
	fuzz_require(call->kind == CALL_READ || !ring.read_only);
	for (unsigned int i = 0; i < call->nr_pieces; i++) {
		if (call->kind == CALL_READ)
			memset(call->pieces[i].iov_base, 0xd1, call->pieces[i].iov_len);
		size += call->pieces[i].iov_len;
	}
	fuzz_require(!call->nr_pieces || (size == call->size && size <= 2 * MiB));

	if (result >= 1 && result <= ARRAY_SIZE(errors))
		return -errors[result - 1];
	if (call->kind == CALL_READ)
		size = min_u64(size, IMAGE_SIZE - min_u64(call->offset, IMAGE_SIZE));
	return (int)(result ? size * (15 - result) / 9 : size);
}

void __wrap_disk_ring_collect(struct io_uring *unused, struct disk_calls *done)
{
	for (struct disk_call *call; (call = disk_calls_take(&ring.calls));) {
		call->result = make_call(call);
		STAILQ_INSERT_TAIL(done, call, link);
	}
}

static struct virtio_device *create(const struct device_host *host, struct fuzz_input *input)
{
	static struct scratch_path path;
	uint8_t how = fuzz_u8(input);
	struct blk_config config = {
		.disk = { path.text, .read_only = how & 1, .raw = true },
		.serial = "01234567890123456789",
		.nr_cpus = 2,
		.unsafe = how & 2,
	};
	struct virtio_device *device;
	struct error err;

	if (!path.text[0]) {
		path = scratch_path("disk");
		scratch_create("disk", "");
		fuzz_require(truncate(path.text, IMAGE_SIZE) == 0);
	}
	fuzz_require(virtio_blk_create(&device, host, &config, &err) == 0);
	return device;
}

static uint64_t take_sector(struct fuzz_input *input)
{
	uint64_t number = take_number(input);

	return fuzz_u8(input) & 1 ? IMAGE_SIZE / DISK_SECTOR_SIZE - number : number;
}

static void compose(struct guest_request *request, uint16_t queue, struct fuzz_input *input)
{
	struct virtio_blk_outhdr header = { .type = fuzz_u8(input) % 16 };
	struct virtio_blk_discard_write_zeroes range = { .sector = take_sector(input) };

	range.num_sectors = (uint32_t)take_number(input);
	header.sector = range.sector;
	request->out_size = sizeof(header);
	request->in_size = 1;
	if (header.type == VIRTIO_BLK_T_OUT) {
		request->out_size += range.num_sectors * DISK_SECTOR_SIZE;
	} else if (header.type >= VIRTIO_BLK_T_DISCARD) {
		range.flags = fuzz_u8(input);
		request->out_size += sizeof(range);
	} else {
		request->in_size += range.num_sectors * DISK_SECTOR_SIZE;
	}
	memcpy(mempcpy(request->bytes, &header, sizeof(header)), &range, sizeof(range));
}

static void act(struct virtio_device *device, struct fuzz_input *input)
{
	ring.results = take_number(input);
}

const struct guest_device guest_blk = { create, compose, act };
