// SPDX-License-Identifier: Apache-2.0
/* The virtqueue, both transports and the devices, under a hostile driver. See guest.h. */
#include "virtio.h"

#include "devices/virtio/balloon.h"
#include "devices/virtio/rng.h"

static struct virtio_device *create_rng(const struct device_host *host, struct fuzz_input *input)
{
	struct virtio_device *device;
	struct error err;

	fuzz_require(virtio_rng_create(&device, host, &err) == 0);
	return device;
}

static struct virtio_device *create_balloon(const struct device_host *host,
					    struct fuzz_input *input)
{
	uint8_t how = fuzz_u8(input);
	const struct balloon_options options = { how & 1, how & 2, how & 8,
						 how & 4 ? NS_PER_SEC : 0 };
	struct virtio_device *device;
	struct error err;

	fuzz_require(virtio_balloon_create(&device, host, options, &err) == 0);
	return device;
}

/* Frames in and around RAM, or any bytes */
static void compose_balloon(struct guest_request *request, uint16_t queue, struct fuzz_input *input)
{
	uint8_t count = fuzz_u8(input);

	if (count >= 0x80)
		request->out_size = (uint32_t)take_bytes(input, request->bytes, 128);
	for (; count < 0x80 && count % 16; count--) {
		store_le(request->bytes + request->out_size, 4,
			 (GUEST_HIGH_RAM >> 12) + (uint64_t)(int8_t)fuzz_u8(input));
		request->out_size += 4;
	}
	request->in_size = (uint32_t)take_number(input);
}

static void resize_balloon(struct virtio_device *device, struct fuzz_input *input)
{
	uint64_t value = take_number(input);
	struct error unused;

	virtio_balloon_set_target(device, value);
	virtio_balloon_hint(device, value % (BALLOON_HINT_HOLD + 1), &unused);
	virtio_balloon_stat(device, (unsigned int)fuzz_below(input, BALLOON_NR_STATS), &value);
	fuzz_require(virtio_balloon_size(device) % (4 * KiB) == 0);
}

static const struct guest_device guest_rng = { create_rng };
static const struct guest_device guest_balloon = { create_balloon, compose_balloon,
						   resize_balloon };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct guest_device *const kinds[] = {
		&guest_rng,	&guest_balloon, &guest_blk, &guest_passt, &guest_tap,
		&guest_console, &guest_command, &guest_mem, &guest_pmem,
	};
	struct fuzz_input input = { data, size };

	guest_play(kinds[fuzz_u8(&input) % ARRAY_SIZE(kinds)], &input);
	return 0;
}
