// SPDX-License-Identifier: Apache-2.0
/* The counters by name, and as the JSON of --stats, where "pin.calls" is "calls" inside "pin". */
#include <inttypes.h>
#include <stdio.h>

#include "devices/virtio/balloon.h"
#include "kvm/stats.h"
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
		uint64_t bytes;
	} balloon;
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
	COUNTER(pin, warm_hits),
	COUNTER(pin, remaps),
	COUNTER(pin, calls),
	COUNTER(pin, releases),
	COUNTER(pin, slides),
	COUNTER(pin, evictions),
	COUNTER(pin, refusals),
	COUNTER(pin, buffer_faults),
	COUNTER(pin, pauses),
	COUNTER(host_pin, bytes),
	COUNTER(host_pin, limit_bytes),
	COUNTER(pebs, bad_buffers),
	COUNTER(pebs, model_records),
	COUNTER(pebs, model_drops),
	COUNTER(pebs, model_interrupts),
	COUNTER(balloon, bytes),
	/* clang-format on */
};

static struct readings take_readings(struct vmm *vm)
{
	const struct pebs_stats *pebs = &vm->machine.pebs_stats;
	struct readings readings = {
		.pebs = { pebs->bad_buffers, pebs->model_records, pebs->model_drops,
			  pebs->model_interrupts },
	};

	readings.run.elapsed_ns = (vm->stop_ns ?: clock_now_ns()) - vm->start_ns;
	for (unsigned int i = 0; i < vm->nr_threads; i++)
		readings.run.exits += vm->threads[i].exits;
	if (vm->balloon)
		readings.balloon.bytes = virtio_balloon_size(vm->balloon);
	if (vm->machine.pins) {
		readings.pin = pin_pool_stats(vm->machine.pins);
		readings.pin.buffer_faults = arch_buffer_faults(&vm->machine);
		/* A host that lacks the statistic has no pauses. */
		kvm_stat_read(vm->machine.kvm.fd, "spe_pauses", &readings.pin.pauses);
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

bool counter_read(struct vmm *vm, const char *name, uint64_t *value)
{
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		if (strcmp(counters[i].name, name) == 0) {
			struct readings readings =
				vm->started ? take_readings(vm) : (struct readings){ 0 };

			*value = value_of(&readings, &counters[i]);
			return true;
		}
	}
	return false;
}

int counters_write_json(struct vmm *vm, int fd)
{
	struct readings readings = take_readings(vm);
	auto_free char *json = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&json, &size);

	if (!out)
		return -ENOMEM;
	fprintf(out, "{\n  \"stop_reason\": \"%s\"", vmm_stop_reason_name(vm->stop_reason));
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
	timer_set(&vm->timeout, READER_PATIENCE_NS);
	return output_write(fd, json, size, vm->timeout.fd);
}
