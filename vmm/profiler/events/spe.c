// SPDX-License-Identifier: Apache-2.0
/* The guest's records in the host's SPE buffers, one for each vCPU. */
#include <sys/ioctl.h>

#include "base/loop.h"
#include "vmm/profiler/events/source.h"

/* The fields of PERF_RECORD_AUX */
enum {
	AUX_OFFSET,
	AUX_SIZE,
	AUX_FLAGS,
	AUX_TIME
};

struct drain {
	struct event_source *source;
	uint32_t vcpu;
	uint64_t time_ns;
	spe_sample_handler *handler;
	void *opaque;
};

static void take_record(void *opaque, const struct spe_record *record)
{
	const struct drain *drain = opaque;
	const struct perf_spec *event = &drain->source->event;
	const struct spe_sample sample = {
		.time_ns = drain->time_ns,
		.weight = event->attr.sample_period,
		.pc = record->pc,
		.vcpu = drain->vcpu,
		.tid = record->context_el1,
		.is_kernel = record->el != 0,
		.access = spe_access(record, event->midr),
	};

	drain->handler(drain->opaque, &sample);
}

static void take_bytes(void *opaque, const uint8_t *bytes, size_t size)
{
	struct drain *drain = opaque;

	spe_decode(&drain->source->vcpus[drain->vcpu].decoder, bytes, size, take_record, drain);
}

/* If a PERF_RECORD_AUX was lost, the next one takes its bytes along. */
static void read_parts(struct drain *drain, uint64_t until_ns)
{
	struct event_source *source = drain->source;
	struct vcpu_event *vcpu = &source->vcpus[drain->vcpu];
	struct perf_record record;

	/* The limit keeps a vCPU that writes faster than we read from starving the others. */
	while (perf_ring_peek(&vcpu->ring, &record) && drain->time_ns <= until_ns) {
		uint64_t flags = record.words[AUX_FLAGS];

		perf_ring_drop(&vcpu->ring, &record);
		if (record.header.type != PERF_RECORD_AUX)
			continue;
		drain->time_ns = record.words[AUX_TIME];
		perf_ring_read_aux(&vcpu->ring, record.words[AUX_OFFSET] + record.words[AUX_SIZE],
				   take_bytes, drain);
		if (flags & PERF_AUX_FLAG_PARTIAL)
			spe_decoder_restart(&vcpu->decoder);
		source->overruns += (flags & PERF_AUX_FLAG_TRUNCATED) != 0;
		source->collisions += (flags & PERF_AUX_FLAG_COLLISION) != 0;
	}
}

void spe_drain(struct event_source *source, spe_sample_handler *handler, void *opaque)
{
	for (uint32_t i = 0; i < source->nr_vcpus; i++) {
		struct drain drain = { source, i, 0, handler, opaque };
		struct vcpu_event *vcpu = &source->vcpus[i];

		if (source->is_stopped) {
			read_parts(&drain, UINT64_MAX);
			drain.time_ns = clock_now_ns();
			perf_ring_read_aux(&vcpu->ring, UINT64_MAX, take_bytes, &drain);
			continue;
		}
		/*
		 * The driver hands records over when the event stops, which a busy vCPU's may not
		 * for long. It also stays stopped after a full buffer, until it is enabled again.
		 * PERF_EVENT_IOC_PERIOD would leave no gap, but it restarts the interval, so a vCPU
		 * that runs less than one between two calls would never be sampled.
		 */
		read_parts(&drain, clock_now_ns());
		ioctl(vcpu->fd, PERF_EVENT_IOC_DISABLE, 0);
		ioctl(vcpu->fd, PERF_EVENT_IOC_ENABLE, 0);
		read_parts(&drain, clock_now_ns());
	}
}
