// SPDX-License-Identifier: Apache-2.0
/*
 * Section 5.15 of the virtio 1.2 specification.
 *
 * A block that is unplugged goes back to the host. A slot in which no block is plugged is taken
 * away from the guest altogether, so that it cannot help itself to memory there.
 */
#include "devices/virtio/mem.h"

#include <linux/virtio_mem.h>

#include "base/units.h"

#define MAX_SLOTS  8192
#define MAX_BLOCKS BIT(22)

struct mem {
	struct virtio_device device;
	struct virtio_mem_config config;
	uint64_t blocks_per_slot;
	struct log_limit slot_log;
	size_t nr_blocks;
	uint8_t is_plugged[]; /* 0 or 1 for each block */
};

/* Blocks, counted from the start of the region */
struct span {
	size_t first, count;
};

static struct mem *to_mem(struct virtio_device *device)
{
	return container_of(device, struct mem, device);
}

static bool has_any(const struct mem *mem, struct span span, bool plugged)
{
	return memchr(mem->is_plugged + span.first, plugged ? 1 : 0, span.count);
}

/* Make each slot that @span touches present if it has a plugged block, and absent if not. */
static int update_slots(struct mem *mem, struct span span, struct error *err)
{
	const struct device_host *host = mem->device.host;
	const size_t size = mem->blocks_per_slot;
	int ret = 0;

	for (size_t slot = span.first / size; ret == 0 && slot * size < span.first + span.count;
	     slot++) {
		bool is_used = has_any(mem, (struct span){ slot * size, size }, true);

		if (is_used != host->hotplug.is_present[slot])
			ret = host->set_slot(host->opaque, slot, is_used, err);
	}
	return ret;
}

static bool mark(struct mem *mem, struct span span, bool plugged)
{
	struct error err;

	memset(mem->is_plugged + span.first, plugged, span.count);
	if (update_slots(mem, span, &err) == 0)
		return true;
	if (log_limit_allows(&mem->slot_log, clock_now_ns()))
		log_warning(mem->device.host->log, "cannot %s the guest's memory: %s",
			    plugged ? "plug" : "withhold", err.text);
	return false;
}

static uint16_t plug(struct mem *mem, struct span span)
{
	const uint64_t size = span.count * mem->config.block_size;

	if (has_any(mem, span, true))
		return VIRTIO_MEM_RESP_ERROR;
	if (mem->config.plugged_size + size > mem->config.requested_size)
		return VIRTIO_MEM_RESP_NACK;
	if (!mark(mem, span, true)) {
		mark(mem, span, false);
		return VIRTIO_MEM_RESP_BUSY;
	}
	mem->config.plugged_size += size;
	traffic_note(&mem->device.traffic, EVENT_PLUG_BYTES, size);
	return VIRTIO_MEM_RESP_ACK;
}

static uint16_t unplug(struct mem *mem, struct span span)
{
	const struct device_host *host = mem->device.host;
	const struct guest_range range = { mem->config.addr + span.first * mem->config.block_size,
					   span.count * mem->config.block_size };

	if (has_any(mem, span, false))
		return VIRTIO_MEM_RESP_ERROR;
	mark(mem, span, false);
	host->discard(host->opaque, range);
	mem->config.plugged_size -= range.size;
	traffic_note(&mem->device.traffic, EVENT_UNPLUG_BYTES, range.size);
	return VIRTIO_MEM_RESP_ACK;
}

static uint16_t unplug_all(struct mem *mem)
{
	for (size_t block = 0; mem->config.plugged_size; block++) {
		struct span run = { block };

		for (; block < mem->nr_blocks && mem->is_plugged[block]; block++)
			run.count++;
		if (run.count)
			unplug(mem, run);
	}
	return VIRTIO_MEM_RESP_ACK;
}

static uint16_t state_of(const struct mem *mem, struct span span)
{
	if (!has_any(mem, span, true))
		return VIRTIO_MEM_STATE_UNPLUGGED;
	return has_any(mem, span, false) ? VIRTIO_MEM_STATE_MIXED : VIRTIO_MEM_STATE_PLUGGED;
}

/* The three requests that name blocks do so in the same way. */
static bool read_span(const struct mem *mem, const struct virtio_mem_req *request,
		      struct span *span)
{
	const uint64_t offset = request->u.plug.addr - mem->config.addr;

	*span = (struct span){ offset / mem->config.block_size, request->u.plug.nb_blocks };
	return offset % mem->config.block_size == 0 && span->first < mem->nr_blocks &&
	       span->count && span->count <= mem->nr_blocks - span->first;
}

static struct virtio_mem_resp respond(struct mem *mem, const struct virtio_mem_req *request)
{
	struct virtio_traffic *traffic = &mem->device.traffic;
	struct virtio_mem_resp response = { VIRTIO_MEM_RESP_ERROR };
	enum traffic_event event, failure;
	struct span span;
	bool is_valid = read_span(mem, request, &span);

	switch (request->type) {
	case VIRTIO_MEM_REQ_PLUG:
		event = EVENT_PLUGS;
		failure = EVENT_PLUG_FAILURES;
		if (is_valid)
			response.type = plug(mem, span);
		break;
	case VIRTIO_MEM_REQ_UNPLUG:
		event = EVENT_UNPLUGS;
		failure = EVENT_UNPLUG_FAILURES;
		if (is_valid)
			response.type = unplug(mem, span);
		break;
	case VIRTIO_MEM_REQ_UNPLUG_ALL:
		event = EVENT_UNPLUG_ALLS;
		failure = EVENT_UNPLUG_FAILURES;
		response.type = unplug_all(mem);
		break;
	case VIRTIO_MEM_REQ_STATE:
		event = EVENT_QUERIES;
		failure = EVENT_QUERY_FAILURES;
		if (is_valid)
			response = (struct virtio_mem_resp){ VIRTIO_MEM_RESP_ACK,
							     .u.state = { state_of(mem, span) } };
		break;
	default:
		traffic_note(traffic, EVENT_MALFORMED, 1);
		return response;
	}
	traffic_note(traffic, event, 1);
	traffic_note(traffic, failure, response.type != VIRTIO_MEM_RESP_ACK);
	return response;
}

/* A request can be slow, so other devices get a turn after each. */
static void mem_kick(struct virtio_device *device, struct virtq *queue)
{
	struct virtio_mem_resp response;
	struct virtio_mem_req request;
	struct virtq_chain chain;

	if (!virtq_pop(queue, &chain))
		return;
	if (!iov_take(&chain.out, &request, sizeof(request)) || chain.in.size < sizeof(response)) {
		virtio_fail(device, "a request is too short, or has no room for its answer");
		return;
	}
	response = respond(to_mem(device), &request);
	iov_put(&chain.in, &response, sizeof(response));
	virtq_push(queue, chain.head, sizeof(response));
	virtq_notify(queue);
	virtio_kick(device, queue->index);
}

static int mem_start(struct virtio_device *device, struct error *err)
{
	if (virtio_has_feature(device, VIRTIO_MEM_F_UNPLUGGED_INACCESSIBLE))
		return 0;
	return error_set(
		err, -ENOTSUP,
		"its driver may touch memory that is not plugged\nuse Linux 5.16 or later");
}

/* KVM reads guest memory while it takes the CPUs' state, before this device has loaded its own. */
static int mem_connect(struct virtio_device *device, struct error *err)
{
	const struct device_host *host = device->host;
	struct mem *mem = to_mem(device);
	int ret = 0;

	mem->config.addr = host->hotplug.range.start;
	for (size_t slot = 0;
	     ret == 0 && host->is_restored && slot < mem->nr_blocks / mem->blocks_per_slot; slot++)
		ret = host->set_slot(host->opaque, slot, true, err);
	return ret;
}

static void mem_snapshot(struct virtio_device *device, struct state_io *io)
{
	struct mem *mem = to_mem(device);
	uint64_t requested = mem->config.requested_size, plugged = 0;

	state_begin(io, "HMEM");
	state_check(io, state_value(io, 8, mem->config.addr) == mem->config.addr);
	state_u64(io, &requested);
	state_check(io, requested <= mem->config.region_size);
	for (size_t i = 0; i < mem->nr_blocks; i++) {
		bool is_plugged = mem->is_plugged[i];

		state_bool(io, &is_plugged);
		mem->is_plugged[i] = is_plugged;
		plugged += is_plugged ? mem->config.block_size : 0;
	}
	mem->config.plugged_size = plugged;
	if (state_is_loaded(io)) {
		mem->config.requested_size = requested;
		state_keep(io, update_slots(mem, (struct span){ 0, mem->nr_blocks }, io->err));
	}
	state_end(io);
}

static void mem_destroy(struct virtio_device *device)
{
	free(to_mem(device));
}

static int check_request(uint64_t requested, uint64_t total, uint64_t block_size, struct error *err)
{
	if (requested <= total && requested % block_size == 0)
		return 0;
	return error_set(
		err, -EINVAL, "the guest cannot plug %s\nask for a multiple of %s, up to %s",
		size_text(requested).text, size_text(block_size).text, size_text(total).text);
}

int hotmem_check(const struct hotmem_spec *spec, struct error *err)
{
	if (spec->block_size & (spec->block_size - 1))
		return error_set(err, -EINVAL, "a block of %s is not a power of two\nuse 2M",
				 size_text(spec->block_size).text);
	if (spec->slot_size % spec->block_size)
		return error_set(err, -EINVAL,
				 "a slot of %s is not whole blocks\nmake it a multiple of %s",
				 size_text(spec->slot_size).text, size_text(spec->block_size).text);
	if (!spec->total || spec->total % spec->slot_size)
		return error_set(
			err, -EINVAL,
			"%s of memory to plug is not whole slots\nmake it a multiple of %s",
			size_text(spec->total).text, size_text(spec->slot_size).text);
	if (spec->total / spec->slot_size > MAX_SLOTS ||
	    spec->total / spec->block_size > MAX_BLOCKS)
		return error_set(
			err, -E2BIG,
			"%s of memory to plug is too many slots or blocks\nmake them larger",
			size_text(spec->total).text);
	return check_request(spec->requested, spec->total, spec->block_size, err);
}

static int hotmem_create(struct virtio_device **device, const void *values,
			 struct device_setup *setup, struct error *err)
{
	static const struct virtio_ops ops = {
		.connect = mem_connect,
		.start = mem_start,
		.kick = mem_kick,
		.snapshot = mem_snapshot,
		.destroy = mem_destroy,
	};
	const struct hotmem_spec *spec = values;
	const size_t nr_blocks = spec->total / spec->block_size;
	struct mem *mem;

	if (setup->rewinds)
		return error_set(err, -EINVAL,
				 "a rewind cannot undo the plugging of memory\nleave it out");
	mem = calloc(1, sizeof(*mem) + nr_blocks);
	if (!mem)
		return error_no_memory(err);
	mem->nr_blocks = nr_blocks;
	mem->blocks_per_slot = spec->slot_size / spec->block_size;
	mem->config = (struct virtio_mem_config){
		.block_size = spec->block_size,
		.region_size = spec->total,
		.usable_region_size = spec->total,
		.requested_size = spec->requested,
	};
	mem->device = (struct virtio_device){
		.ops = &ops,
		.name = "memory to plug",
		.id = VIRTIO_ID_MEM,
		.features = BIT(VIRTIO_MEM_F_UNPLUGGED_INACCESSIBLE),
		.nr_queues = 1,
		.queue_size = 128,
		.config = &mem->config,
		.config_size = sizeof(mem->config),
	};
	*device = &mem->device;
	return virtio_init(*device, setup->host, err);
}

static int hotmem_update(struct virtio_device *device, const struct key *key, const void *values,
			 struct error *err)
{
	const uint64_t requested = ((const struct hotmem_spec *)values)->requested;
	struct virtio_mem_config *config = &to_mem(device)->config;
	int ret = check_request(requested, config->region_size, config->block_size, err);

	if (ret < 0)
		return ret;
	pthread_mutex_lock(&device->lock);
	config->requested_size = requested;
	virtio_config_changed(device);
	pthread_mutex_unlock(&device->lock);
	return 0;
}

static struct virtio_mem_config copy_config(struct virtio_device *device)
{
	struct virtio_mem_config config;

	pthread_mutex_lock(&device->lock);
	config = to_mem(device)->config;
	pthread_mutex_unlock(&device->lock);
	return config;
}

static uint64_t plugged_bytes(struct virtio_device *device)
{
	return copy_config(device).plugged_size;
}

static uint64_t requested_bytes(struct virtio_device *device)
{
	return copy_config(device).requested_size;
}

#define AT(member) offsetof(struct hotmem_spec, member)

/* clang-format off */
static const struct key keys[] = {
	{ "total", "SIZE", &mebibytes_type, AT(total), KEY_SAVED | KEY_SHAPES | KEY_IMPLIES,
	  .max = 64 * TiB, .option = "hotmem" },
	/* A snapshot has this in the device's state. */
	{ "size", "SIZE", &mebibytes_type, AT(requested), KEY_LIVE, .fallback = "0",
	  .max = 64 * TiB, .option = "hotmem-size", .topic = "devices",
	  .help = "Ask the guest to have this much of --hotmem plugged. A bare number is MiB." },
	{ "block", "SIZE", &mebibytes_type, AT(block_size), KEY_SAVED | KEY_SHAPES,
	  .fallback = "2M", .min = 2 * MiB, .max = GiB, .option = "hotmem-block",
	  .topic = "devices", .help = "The least that the guest plugs or unplugs." },
	{ "slot", "SIZE", &mebibytes_type, AT(slot_size), KEY_SAVED | KEY_SHAPES,
	  .fallback = "128M", .min = 128 * MiB, .max = TiB, .option = "hotmem-slot",
	  .topic = "devices",
	  .help = "The guest cannot reach a part of this size in which it has plugged nothing." },
	{ NULL },
};
/* clang-format on */

static const struct device_counter counters[] = {
	{ "hotmem.bytes", plugged_bytes },
	{ "hotmem.target_bytes", requested_bytes },
	{ NULL },
};

static const struct syscall_rule calls[] = { SYSCALL(madvise), SYSCALLS_END };

const struct device_kind hotmem_kind = {
	.name = "hotmem",
	.id = VIRTIO_ID_MEM,
	.argument = "SIZE",
	.topic = "devices",
	.help = "Let the guest have up to this much more RAM while it runs, as --hotmem-size asks. "
		"A bare number is MiB.",
	.keys = keys,
	.size = sizeof(struct hotmem_spec),
	.is_saved = true,
	.create = hotmem_create,
	.update = hotmem_update,
	.counters = counters,
	.driver = { "virtio_mem", "VIRTIO_MEM", "--hotmem", VIRTIO_DRIVERS "virtio_mem" },
	.calls = calls,
};
