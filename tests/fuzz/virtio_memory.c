// SPDX-License-Identifier: Apache-2.0
/* virtio-mem and virtio-pmem, for the virtio target. */
#include <fcntl.h>
#include <linux/virtio_mem.h>
#include <linux/virtio_pmem.h>

#include "devices/virtio/mem.h"
#include "devices/virtio/pmem.h"
#include "virtio.h"

/* The region is beyond the driver's RAM, so that unplugging wipes none of its buffers. */
#define REGION	  TiB
#define BLOCK	  (2 * MiB)
#define NR_SLOTS  4
#define NR_BLOCKS (4 * NR_SLOTS)

static struct device_host host_with_memory;
static atomic_bool is_present[NR_SLOTS];
static bool refuses_slots;

static int set_slot(void *opaque, size_t slot, bool present, struct error *err)
{
	fuzz_require(slot < NR_SLOTS && is_present[slot] != present);
	if (present && refuses_slots)
		return error_no_memory(err);
	is_present[slot] = present;
	return 0;
}

static void discard(void *opaque, struct guest_range range)
{
	fuzz_require(range.start >= REGION &&
		     range.start + range.size <= REGION + NR_BLOCKS * BLOCK);
}

static struct virtio_device *create_mem(const struct device_host *host, struct fuzz_input *input)
{
	const struct hotmem_spec spec = { NR_BLOCKS * BLOCK,
					  fuzz_below(input, NR_BLOCKS + 1) * BLOCK, BLOCK,
					  NR_BLOCKS / NR_SLOTS * BLOCK };
	struct device_setup setup = { &host_with_memory };
	struct virtio_device *device;
	struct error err;

	for (size_t i = 0; i < NR_SLOTS; i++)
		is_present[i] = false;
	refuses_slots = false;
	host_with_memory = *host;
	host_with_memory.hotplug =
		(struct hotplug_memory){ { REGION, spec.total }, spec.slot_size, is_present };
	host_with_memory.set_slot = set_slot;
	host_with_memory.discard = discard;
	fuzz_require(hotmem_kind.create(&device, &spec, &setup, &err) == 0 &&
		     device->ops->connect(device, &err) == 0);
	return device;
}

static void compose_mem(struct guest_request *request, uint16_t queue, struct fuzz_input *input)
{
	struct virtio_mem_req order = { (uint16_t)fuzz_below(input, VIRTIO_MEM_REQ_STATE + 2) };
	const int8_t block = (int8_t)fuzz_u8(input);

	order.u.plug.addr = block == INT8_MIN ?
				    take_number(input) :
				    REGION + (uint64_t)(block % (NR_BLOCKS + 2)) * BLOCK;
	order.u.plug.nb_blocks = (uint16_t)take_number(input);
	memcpy(request->bytes, &order, sizeof(order));
	request->out_size = sizeof(order);
	request->in_size = sizeof(struct virtio_mem_resp);
}

/* Each plugged block has its slot, and each slot has a plugged block. */
static void check_slots(struct virtio_device *device, struct fuzz_input *input)
{
	const uint64_t nr_blocks = hotmem_kind.counters[0].read(device) / BLOCK;
	uint64_t nr_slots = 0;

	for (size_t i = 0; i < NR_SLOTS; i++)
		nr_slots += is_present[i];
	fuzz_require(nr_slots <= nr_blocks && nr_blocks <= nr_slots * (NR_BLOCKS / NR_SLOTS));
	refuses_slots = fuzz_u8(input) & 1;
}

const struct guest_device guest_mem = { create_mem, compose_mem, check_slots };

/* It is read-only, so that no flush makes a run depend on the host's timing. */
static struct virtio_device *create_pmem(const struct device_host *host, struct fuzz_input *input)
{
	char path[] = "pmem";
	auto_close int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	const struct device_setup setup = { host, .late_slot = 1 };
	struct virtio_device *device;
	struct error err;

	fuzz_require(fd >= 0 && ftruncate(fd, 1) == 0);
	fuzz_require(virtio_pmem_create(&device, &(struct pmem_spec){ path, true }, &setup, &err) ==
		     0);
	return device;
}

static void compose_pmem(struct guest_request *request, uint16_t queue, struct fuzz_input *input)
{
	request->bytes[0] = fuzz_u8(input) & 1;
	request->out_size = sizeof(struct virtio_pmem_req);
	request->in_size = (uint32_t)take_number(input);
}

const struct guest_device guest_pmem = { create_pmem, compose_pmem };
