// SPDX-License-Identifier: Apache-2.0
/* The counters by name, and as the JSON of --stats, where "pin.calls" is "calls" inside "pin". */
#include <inttypes.h>
#include <stdio.h>

#include "devices/virtio/balloon.h"
#include "vmm/output.h"
#include "vmm/vm.h"

#define READER_PATIENCE_NS (10 * NS_PER_SEC)

struct readings {
	struct {
		uint64_t elapsed_ns;
		uint64_t exits;
	} run;
	struct pin_stats pin;
	struct {
		uint64_t bytes, limit_bytes;
	} host_pin;
	struct {
		uint64_t bytes, target_bytes;
	} balloon;
	struct {
		uint64_t reads, read_bytes, writes, write_bytes, flushes, errors, throttles;
	} disk;
	struct link_readings {
		uint64_t rx_packets, rx_bytes, rx_throttles, tx_packets, tx_bytes, tx_throttles;
	} net, vsock;
	struct {
		uint64_t requests, bytes, throttles;
	} rng;
	struct {
		uint64_t bad_buffers, model_records, model_drops, model_interrupts;
	} pebs;
};

/* clang-format off */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define COUNTER(group, member) { #group "." #member, offsetof(struct readings, group.member) }
/* clang-format on */

static const struct counter {
	const char *name;
	size_t offset;
} counters[] = {
	/* clang-format off */
	COUNTER(run, elapsed_ns),
	COUNTER(run, exits),
	COUNTER(pin, bytes),
	COUNTER(pin, peak_bytes),
	COUNTER(pin, limit_bytes),
	COUNTER(pin, enables),
	COUNTER(pin, exits),
	COUNTER(pin, warm_hits),
	COUNTER(pin, remaps),
	COUNTER(pin, calls),
	COUNTER(pin, releases),
	COUNTER(pin, slides),
	COUNTER(pin, evictions),
	COUNTER(pin, refusals),
	COUNTER(pin, buffer_faults),
	COUNTER(pin, pauses),
	COUNTER(pin, sampled_ns),
	COUNTER(pin, missed_ns),
	COUNTER(host_pin, bytes),
	COUNTER(host_pin, limit_bytes),
	COUNTER(pebs, bad_buffers),
	COUNTER(pebs, model_records),
	COUNTER(pebs, model_drops),
	COUNTER(pebs, model_interrupts),
	COUNTER(balloon, bytes),
	COUNTER(balloon, target_bytes),
	COUNTER(disk, reads),
	COUNTER(disk, read_bytes),
	COUNTER(disk, writes),
	COUNTER(disk, write_bytes),
	COUNTER(disk, flushes),
	COUNTER(disk, errors),
	COUNTER(disk, throttles),
	COUNTER(net, rx_packets),
	COUNTER(net, rx_bytes),
	COUNTER(net, rx_throttles),
	COUNTER(net, tx_packets),
	COUNTER(net, tx_bytes),
	COUNTER(net, tx_throttles),
	COUNTER(vsock, rx_packets),
	COUNTER(vsock, rx_bytes),
	COUNTER(vsock, tx_packets),
	COUNTER(vsock, tx_bytes),
	COUNTER(rng, requests),
	COUNTER(rng, bytes),
	COUNTER(rng, throttles),
	/* clang-format on */
};

static void add_traffic(struct readings *sum, const struct virtio_device *device)
{
	const struct virtio_flow *rx = &device->traffic.rx, *tx = &device->traffic.tx;
	struct link_readings *link = device->id == VIRTIO_ID_NET ? &sum->net : &sum->vsock;

	if (device->id == VIRTIO_ID_BLOCK) {
		sum->disk.reads += rx->requests;
		sum->disk.read_bytes += rx->bytes;
		sum->disk.writes += tx->requests;
		sum->disk.write_bytes += tx->bytes;
		sum->disk.flushes += device->traffic.flushes;
		sum->disk.errors += device->traffic.errors;
		sum->disk.throttles += rx->throttles;
	} else if (device->id == VIRTIO_ID_RNG) {
		sum->rng.requests += rx->requests;
		sum->rng.bytes += rx->bytes;
		sum->rng.throttles += rx->throttles;
	} else if (device->id == VIRTIO_ID_NET || device->id == VIRTIO_ID_VSOCK) {
		link->rx_packets += rx->requests;
		link->rx_bytes += rx->bytes;
		link->rx_throttles += rx->throttles;
		link->tx_packets += tx->requests;
		link->tx_bytes += tx->bytes;
		link->tx_throttles += tx->throttles;
	}
}

static struct readings take_readings(struct vmm *vm)
{
	const struct pebs_stats *pebs = &vm->machine.pebs_stats;
	struct readings readings = {
		.pebs = { pebs->bad_buffers, pebs->model_records, pebs->model_drops,
			  pebs->model_interrupts },
	};

	readings.run.elapsed_ns = (vm->stop_ns ?: clock_now_ns()) - vm->start_ns;
	for (unsigned int i = 0; i < vm->vcpus.count; i++)
		readings.run.exits += vm->vcpus.threads[i].exits;
	if (vm->balloon) {
		readings.balloon.bytes = virtio_balloon_size(vm->balloon);
		readings.balloon.target_bytes = virtio_balloon_target(vm->balloon);
	}
	for (unsigned int i = 0; i < vm->machine.nr_virtio; i++)
		add_traffic(&readings, vm->machine.virtio[i]);
	if (vm->machine.pins) {
		readings.pin = pin_pool_stats(vm->machine.pins);
		arch_add_pin_stats(&vm->machine, &readings.pin);
	}
	if (vm->machine.host_budget) {
		readings.host_pin.bytes = host_budget_used(vm->machine.host_budget);
		readings.host_pin.limit_bytes = host_budget_limit(vm->machine.host_budget);
	}
	return readings;
}

static uint64_t value_of(const struct readings *readings, const struct counter *counter)
{
	return *(const uint64_t *)((const char *)readings + counter->offset);
}

const char *counter_name(size_t index)
{
	return index < ARRAY_SIZE(counters) ? counters[index].name : NULL;
}

static const struct counter *find_counter(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		if (strcmp(counters[i].name, name) == 0)
			return &counters[i];
	}
	return NULL;
}

/* "disk1.reads" is that disk's share of "disk.reads". */
static int read_share(const struct vmm *vm, const char *name, uint64_t *value)
{
	size_t length = strcspn(name, ".");
	const struct virtio_device *device =
		vm->run.started ? devices_find(vm, name, length) : NULL;
	struct readings readings = { 0 };
	const struct counter *counter;
	char sum[64];

	snprintf(sum, sizeof(sum), "%.*s%s", (int)strcspn(name, "0123456789."), name,
		 name + length);
	counter = find_counter(sum);
	if (!device || !counter)
		return -ENOENT;
	add_traffic(&readings, device);
	*value = value_of(&readings, counter);
	return 0;
}

static int read_guest_memory(const struct vmm *vm, const char *name, uint64_t *value)
{
	/* By VIRTIO_BALLOON_S_* */
	static const char *const names[BALLOON_NR_STATS] = {
		"swap_in",	    "swap_out",	   "major_faults",
		"minor_faults",	    "free_memory", "total_memory",
		"available_memory", "disk_caches", "hugetlb_allocations",
		"hugetlb_failures", "oom_kill",	   "alloc_stall",
		"async_scan",	    "direct_scan", "async_reclaim",
		"direct_reclaim",
	};

	for (unsigned int tag = 0; tag < ARRAY_SIZE(names); tag++) {
		if (strcmp(names[tag], name) != 0)
			continue;
		return vm->run.started && vm->balloon &&
				       virtio_balloon_stat(vm->balloon, tag, value) ?
			       0 :
			       -ENODATA;
	}
	return -ENOENT;
}

int counter_read(struct vmm *vm, const char *name, uint64_t *value)
{
	const struct counter *counter = find_counter(name);
	struct readings readings = { 0 };

	if (!counter && strncmp(name, "memory.", strlen("memory.")) == 0)
		return read_guest_memory(vm, name + strlen("memory."), value);
	if (!counter)
		return read_share(vm, name, value);
	if (vm->run.started)
		readings = take_readings(vm);
	*value = value_of(&readings, counter);
	return 0;
}

int counters_write_json(struct vmm *vm, int fd)
{
	struct readings readings = take_readings(vm);
	auto_free char *json = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&json, &size);

	if (!out)
		return -ENOMEM;
	fprintf(out, "{\n  \"stop_reason\": \"%s\"", vmm_stop_reason_name(vm->run.stop_reason));
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		const char *name = counters[i].name;
		size_t group = strcspn(name, ".");

		if (i > 0 && strncmp(name, counters[i - 1].name, group + 1) == 0) {
			fputc(',', out);
		} else {
			fprintf(out, "%s,\n  \"%.*s\": {", i ? "\n  }" : "", (int)group, name);
			if (strncmp(name, "pin.", group + 1) == 0)
				fprintf(out, "\n    \"backend\": \"%s\",",
					pin_pool_backend_name(vm->machine.pins));
		}
		fprintf(out, "\n    \"%s\": %" PRIu64, name + group + 1,
			value_of(&readings, &counters[i]));
	}
	fputs("\n  }\n}\n", out);
	if (fclose(out) != 0)
		return -ENOMEM;
	/* The guest has stopped, so its timer is free to limit the wait for a reader. */
	timer_set(&vm->timers.timeout, READER_PATIENCE_NS);
	return output_write(fd, json, size, vm->timers.timeout.fd);
}
