// SPDX-License-Identifier: Apache-2.0
#include "devices/virtio/rng.h"

#include <sys/random.h>

/* The guest may get less than it asks for, and this much takes no time worth counting. */
#define MAX_ANSWER 4096

static void rng_kick(struct virtio_device *device, struct virtq *queue)
{
	struct virtq_chain chain;

	while (virtq_pop(queue, &chain)) {
		uint8_t bytes[MAX_ANSWER];
		size_t size = min_u64(chain.in.size, sizeof(bytes));
		ssize_t got;

		if (!virtq_admit(queue, &device->traffic.rx, size)) {
			virtq_unpop(queue, 1);
			break;
		}
		got = getrandom(bytes, size, 0);
		if (got < 0) {
			virtio_fail(device, "the host gives no random numbers");
			break;
		}
		iov_put(&chain.in, bytes, (size_t)got);
		traffic_count(&device->traffic.rx, (size_t)got);
		virtq_push(queue, chain.head, (uint32_t)got);
	}
	virtq_notify(queue);
}

static void rng_snapshot(struct virtio_device *device, struct state_io *io)
{
	state_begin(io, "RAND");
	state_end(io);
}

static void rng_destroy(struct virtio_device *device)
{
	free(device);
}

int virtio_rng_create(struct virtio_device **device, const struct device_host *host,
		      struct error *err)
{
	static const struct virtio_ops ops = {
		.kick = rng_kick,
		.snapshot = rng_snapshot,
		.destroy = rng_destroy,
	};

	*device = malloc(sizeof(**device));
	if (!*device)
		return error_no_memory(err);
	**device = (struct virtio_device){
		.ops = &ops,
		.name = "source of random numbers",
		.id = VIRTIO_ID_RNG,
		.nr_queues = 1,
		.queue_size = 64,
	};
	return virtio_init(*device, host, err);
}

static int rng_create(struct virtio_device **device, const void *limits, struct device_setup *setup,
		      struct error *err)
{
	int ret = virtio_rng_create(device, setup->host, err);

	return ret < 0 ? ret : virtio_set_limits(*device, &(*device)->traffic.rx, limits, err);
}

static int rng_update(struct virtio_device *device, const struct key *key, const void *limits,
		      struct error *err)
{
	return virtio_update_limit(device, &device->traffic.rx, key, limits, err);
}

#define AT(kind) offsetof(struct limits, rates[kind])

static const struct key keys[] = {
	{ "bytes", "10M/1s", &byte_rate_type, AT(LIMIT_BYTES), KEY_SAVED | KEY_LIVE },
	{ "ops", "1000/1s", &op_rate_type, AT(LIMIT_OPS), KEY_SAVED | KEY_LIVE },
	{ "limit", "bytes=RATE[,ops=RATE]", &limits_type, 0, KEY_SAVED | KEY_IMPLIES,
	  .option = "rng-limit", .topic = "devices",
	  .help = "Limit how fast the guest gets them. Implies --rng." },
	{ NULL },
};

static const struct device_counter counters[] = {
	{ "rng.requests", traffic_rx_requests },
	{ "rng.bytes", traffic_rx_bytes },
	{ "rng.throttles", traffic_rx_throttles },
	{ NULL },
};

static const struct syscall_rule calls[] = { SYSCALL(getrandom), LIMIT_SYSCALLS, SYSCALLS_END };

const struct device_kind rng_kind = {
	.name = "rng",
	.id = VIRTIO_ID_RNG,
	.topic = "devices",
	.help = "Give the guest the host's random numbers.",
	.keys = keys,
	.size = sizeof(struct limits),
	.is_saved = true,
	.create = rng_create,
	.update = rng_update,
	.counters = counters,
	.driver = { "virtio_rng", "HW_RANDOM_VIRTIO", "--rng", VIRTIO_DRIVERS "virtio_rng" },
	.calls = calls,
};
