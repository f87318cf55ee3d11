// SPDX-License-Identifier: Apache-2.0
/* The counters by name, and as the JSON of --stats, where "pin.calls" is "calls" inside "pin". */
#include <inttypes.h>
#include <stdio.h>

#include "vmm/output.h"
#include "vmm/vm.h"

#define READER_PATIENCE_NS (10 * NS_PER_SEC)

struct readings {
	struct {
		uint64_t elapsed_ns;
		uint64_t exits;
	} run;
	struct {
		uint64_t bytes, dropped_bytes, limited_bytes, input_bytes, errors;
	} console;
	struct pin_stats pin;
	struct {
		uint64_t bytes, limit_bytes;
	} host_pin;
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
	COUNTER(console, bytes),
	COUNTER(console, dropped_bytes),
	COUNTER(console, limited_bytes),
	COUNTER(console, input_bytes),
	COUNTER(console, errors),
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
	/* clang-format on */
};

static struct readings take_readings(struct vmm *vm)
{
	const struct pebs_stats *pebs = &vm->machine.pebs_stats;
	const struct console *console = &vm->console;
	struct readings readings = {
		.console = { console->bytes, console->dropped_bytes, console->limited_bytes,
			     vm->machine.console.nr_received, console->errors },
		.pebs = { pebs->bad_buffers, pebs->model_records, pebs->model_drops,
			  pebs->model_interrupts },
	};

	readings.run.elapsed_ns = (vm->stop_ns ?: clock_now_ns()) - vm->start_ns;
	for (unsigned int i = 0; i < vm->vcpus.count; i++)
		readings.run.exits += vm->vcpus.threads[i].exits;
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

/* The devices' counters, from @index 0 until NULL. */
static const struct device_counter *device_counter_at(size_t index,
						      const struct device_kind **owner)
{
	for (const struct device_kind *const *kind = device_kinds; *kind; kind++) {
		const struct device_counter *counter = (*kind)->counters;

		*owner = *kind;
		for (; counter && counter->name; counter++) {
			if (index-- == 0)
				return counter;
		}
	}
	return NULL;
}

const char *counter_name(size_t index)
{
	const struct device_counter *counter;
	const struct device_kind *kind;

	if (index < ARRAY_SIZE(counters))
		return counters[index].name;
	counter = device_counter_at(index - ARRAY_SIZE(counters), &kind);
	return counter ? counter->name : NULL;
}

static const struct counter *find_counter(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		if (strcmp(counters[i].name, name) == 0)
			return &counters[i];
	}
	return NULL;
}

/* Until the start has succeeded, devices may come and go. */
static struct virtio_device *started_device(const struct vmm *vm, const struct device_kind *kind,
					    size_t index)
{
	return vm->run.started ? devices_find(vm, kind, index) : NULL;
}

static uint64_t sum_of(const struct vmm *vm, const struct device_kind *kind,
		       const struct device_counter *counter)
{
	struct virtio_device *device = hotplug_departed(&vm->hotplug, kind);
	uint64_t sum = device ? counter->read(device) : 0;

	for (size_t i = 0; (device = started_device(vm, kind, i)); i++)
		sum += counter->read(device);
	return sum;
}

/* Such as "disk.kicks". @index counts only if @is_one. */
static bool read_detail(const struct vmm *vm, const struct device_kind *kind, bool is_one,
			size_t index, const char *name, uint64_t *value)
{
	struct virtio_device *device = hotplug_departed(&vm->hotplug, kind);
	struct virtio_traffic total = { 0 };

	if (is_one) {
		device = started_device(vm, kind, index);
		return device && traffic_read_detail(&device->traffic, name, value);
	}
	if (device)
		traffic_merge(&total, &device->traffic);
	for (size_t i = 0; (device = started_device(vm, kind, i)); i++)
		traffic_merge(&total, &device->traffic);
	return traffic_read_detail(&total, name, value);
}

/* Such as "run.mmio_reads" */
static bool read_exits(const struct vmm *vm, const char *name, uint64_t *value)
{
	struct exit_stats total = { 0 };

	if (strncmp(name, "run.", strlen("run.")) != 0)
		return false;
	for (unsigned int i = 0; vm->run.started && i < vm->vcpus.count; i++)
		exit_stats_merge(&total, &vm->vcpus.threads[i].exit_stats);
	return exit_stats_read(&total, name + strlen("run."), value);
}

static uint64_t interrupts_of(const struct virtio_device *device)
{
	return device ? device->traffic.events[EVENT_INTERRUPTS] : 0;
}

static uint64_t count_interrupts(const struct vmm *vm)
{
	uint64_t sum = 0;

	for (unsigned int i = 0; vm->run.started && i < vm->machine.nr_virtio; i++)
		sum += interrupts_of(vm->machine.virtio[i]);
	for (const struct device_kind *const *kind = device_kinds; *kind; kind++)
		sum += interrupts_of(hotplug_departed(&vm->hotplug, *kind));
	return sum;
}

/* Such as "interrupts.sent" and "i8042.resets" */
static bool read_machine(const struct vmm *vm, const char *name, uint64_t *value)
{
	if (strcmp(name, "interrupts.sent") == 0)
		*value = count_interrupts(vm);
	else if (strcmp(name, "interrupts.msi_changes") == 0)
		*value = vm->run.started ? vm->machine.nr_msi_changes : 0;
	else
		return vm->run.started && arch_read_counter(&vm->machine, name, value);
	return true;
}

static int read_unlisted(const struct vmm *vm, const char *name, uint64_t *value)
{
	int ret = -ENOENT;

	for (const struct device_kind *const *kind = device_kinds; ret == -ENOENT && *kind;
	     kind++) {
		if ((*kind)->read_unlisted)
			ret = (*kind)->read_unlisted(started_device(vm, *kind, 0), name, value);
	}
	return ret;
}

/* "disk.reads" is a sum, and "disk1.reads" is one disk's share of it. */
static int read_of_devices(const struct vmm *vm, const char *name, uint64_t *value)
{
	size_t length = strcspn(name, "."), index = 0;
	const struct device_kind *kind = device_name_parse(name, length, &index);
	const struct device_counter *counter = kind ? kind->counters : NULL;
	struct virtio_device *device;

	while (counter && counter->name && strcmp(strchr(counter->name, '.'), name + length) != 0)
		counter++;
	if (!counter || !counter->name) {
		if (kind && name[length] &&
		    read_detail(vm, kind, length != strlen(kind->name), index, name + length + 1,
				value))
			return 0;
		return read_unlisted(vm, name, value);
	}
	if (length == strlen(kind->name)) {
		*value = sum_of(vm, kind, counter);
		return 0;
	}
	device = started_device(vm, kind, index);
	if (!device)
		return -ENOENT;
	*value = counter->read(device);
	return 0;
}

int counter_read(struct vmm *vm, const char *name, uint64_t *value)
{
	const struct counter *counter = find_counter(name);
	struct readings readings = { 0 };

	if (!counter) {
		int ret = 0;

		pthread_rwlock_rdlock(&vm->hotplug.list_lock);
		if (!read_exits(vm, name, value) && !read_machine(vm, name, value))
			ret = read_of_devices(vm, name, value);
		pthread_rwlock_unlock(&vm->hotplug.list_lock);
		return ret;
	}
	if (vm->run.started)
		readings = take_readings(vm);
	*value = value_of(&readings, counter);
	return 0;
}

static uint64_t value_at(const struct vmm *vm, const struct readings *readings, size_t index)
{
	const struct device_counter *counter;
	const struct device_kind *kind = NULL;

	if (index < ARRAY_SIZE(counters))
		return value_of(readings, &counters[index]);
	counter = device_counter_at(index - ARRAY_SIZE(counters), &kind);
	return sum_of(vm, kind, counter);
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
	for (size_t i = 0; counter_name(i); i++) {
		const char *name = counter_name(i);
		size_t group = strcspn(name, ".");

		if (i > 0 && strncmp(name, counter_name(i - 1), group + 1) == 0) {
			fputc(',', out);
		} else {
			fprintf(out, "%s,\n  \"%.*s\": {", i ? "\n  }" : "", (int)group, name);
			if (strncmp(name, "pin.", group + 1) == 0)
				fprintf(out, "\n    \"backend\": \"%s\",",
					pin_pool_backend_name(vm->machine.pins));
		}
		fprintf(out, "\n    \"%s\": %" PRIu64, name + group + 1,
			value_at(vm, &readings, i));
	}
	fputs("\n  }\n}\n", out);
	if (fclose(out) != 0)
		return -ENOMEM;
	/* The guest has stopped, so its timer is free to limit the wait for a reader. */
	timer_set(&vm->timers.timeout, READER_PATIENCE_NS);
	return output_write(fd, json, size, vm->timers.timeout.fd);
}
