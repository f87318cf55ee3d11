/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A hostile virtio driver that follows a fuzzer's input, through either transport. It checks that
 *
 *   - every buffer that the queue hands to the device lies in guest RAM;
 *   - each answer is to a request that was taken, and is no longer than its writable buffers;
 *   - the device writes to nothing but such buffers and the used rings;
 *   - a turn of the event loop is short, and the loop goes to sleep when it has no work;
 *   - the log stays short, and no descriptor is left open.
 */
#ifndef TESTS_FUZZ_GUEST_H
#define TESTS_FUZZ_GUEST_H

#include "devices/virtio/device.h"
#include "values.h"

#define GUEST_LOW_RAM	  UINT64_C(0x40000000)
#define GUEST_HIGH_RAM	  (4 * GiB)
#define GUEST_REGION_SIZE (64 * KiB)

/* A request that the device may like. The driver divides it into buffers, and may then spoil it. */
struct guest_request {
	uint8_t bytes[1024]; /* the start of what the device reads; zeroed at first */
	uint32_t out_size, in_size;
};

struct guest_device {
	struct virtio_device *(*create)(const struct device_host *host, struct fuzz_input *input);
	/* The rest may be NULL. */
	void (*compose)(struct guest_request *request, uint16_t queue, struct fuzz_input *input);
	/* Something happens on the host's side. */
	void (*act)(struct virtio_device *device, struct fuzz_input *input);
	/* The device has answered its oldest request, whose first writable buffer is @first. */
	void (*answered)(uint16_t queue, struct iovec first, uint32_t written);
	/* After the device has been destroyed */
	void (*finish)(void);
};

void guest_play(const struct guest_device *kind, struct fuzz_input *input);

#endif
