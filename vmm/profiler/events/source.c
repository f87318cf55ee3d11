// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/events/source.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <time.h>

#define RING_SIZE	   (128 * KiB)
#define MAX_AUX_SIZE	   (8 * MiB)
#define MIN_AUX_SIZE	   (128 * KiB)
#define MAX_TOTAL_AUX_SIZE (256 * MiB)

const struct syscall_rule event_source_calls[] = {
	SYSCALL_IOCTL(PERF_EVENT_IOC_ENABLE),
	SYSCALL_IOCTL(PERF_EVENT_IOC_DISABLE),
	SYSCALLS_END,
};

static void prepare(struct perf_spec *event, unsigned int hertz)
{
	struct perf_event_attr *attr = &event->attr;

	if (!attr->sample_period) {
		attr->freq = 1;
		attr->sample_freq = hertz;
	}
	attr->disabled = 1;
	attr->use_clockid = 1;
	attr->clockid = CLOCK_MONOTONIC;
	attr->sample_id_all = 1;
	attr->sample_type = PERF_SAMPLE_TIME | (event->is_spe ? 0 : PERF_SAMPLE_PERIOD);
	attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
}

static int open_event(struct vcpu_event *vcpu, const struct perf_spec *event, pid_t thread,
		      struct error *err)
{
	*vcpu = (struct vcpu_event){ .gate = -1 };
	vcpu->fd = event->is_spe ? perf_spe_open(event, thread, &vcpu->gate, err) :
				   perf_open(event, thread, err);
	return vcpu->fd < 0 ? error_wrap(err, vcpu->fd, "cannot sample on %s", event->name) : 0;
}

static void close_event(struct vcpu_event *vcpu)
{
	close_fd(&vcpu->gate);
	perf_ring_unmap(&vcpu->ring);
	close_fd(&vcpu->fd);
}

int event_source_probe(const struct perf_spec *event, unsigned int hertz, struct error *err)
{
	struct perf_spec trial = *event;
	struct vcpu_event self;
	int ret;

	prepare(&trial, hertz);
	ret = open_event(&self, &trial, 0, err);
	close_event(&self);
	return ret;
}

int event_source_map(struct event_source *source, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; i < source->nr_vcpus; i++)
		perf_ring_unmap(&source->vcpus[i].ring);
	for (size_t i = 0; ret == 0 && i < source->nr_vcpus; i++)
		ret = perf_ring_map(&source->vcpus[i].ring, source->vcpus[i].fd, RING_SIZE,
				    source->aux_size);
	if (ret == 0)
		return 0;
	error_format_code(err, ret, "cannot map the buffers of %s", source->event.name);
	return error_hint(err, ret, "raise ulimit -l, or the sysctl kernel.perf_event_mlock_kb");
}

/* The vCPUs get equal buffers, as large as the user may lock. */
static int create_rings(struct event_source *source, struct error *err)
{
	size_t *size = &source->aux_size;
	int ret;

	*size = source->event.is_spe ? MAX_AUX_SIZE : 0;
	while (*size > MIN_AUX_SIZE && *size * source->nr_vcpus > MAX_TOTAL_AUX_SIZE)
		*size /= 2;
	while ((ret = event_source_map(source, err)) < 0 && *size > MIN_AUX_SIZE)
		*size /= 2;
	return ret;
}

static void control_all(const struct event_source *source, unsigned long request)
{
	for (size_t i = 0; i < source->nr_vcpus; i++)
		ioctl(source->vcpus[i].fd, request, 0);
}

int event_source_open(struct event_source *source, const struct perf_spec *event,
		      unsigned int hertz, const pid_t *threads, size_t nr_vcpus, struct error *err)
{
	int ret = 0;

	*source = (struct event_source){ *event, calloc(nr_vcpus, sizeof(*source->vcpus)) };
	if (!source->vcpus)
		return error_no_memory(err);
	prepare(&source->event, hertz);
	for (size_t i = 0; ret == 0 && i < nr_vcpus; i++) {
		source->nr_vcpus++;
		ret = open_event(&source->vcpus[i], &source->event, threads[i], err);
		if (ret == 0 && !event->is_spe)
			ret = counter_connect(source, source->vcpus[i].fd, threads[i], err);
	}
	ret = ret ?: create_rings(source, err);
	if (ret < 0)
		event_source_close(source);
	return ret;
}

void event_source_start(struct event_source *source)
{
	control_all(source, PERF_EVENT_IOC_ENABLE);
}

void event_source_stop(struct event_source *source)
{
	source->is_stopped = true;
	control_all(source, PERF_EVENT_IOC_DISABLE);
}

/* The part of the vCPUs' time for which the event had a PMU, in percent. */
static unsigned int coverage(const struct event_source *source)
{
	double enabled = 0, running = 0;

	for (size_t i = 0; i < source->nr_vcpus; i++) {
		struct {
			uint64_t count, enabled_ns, running_ns;
		} times;

		if (read(source->vcpus[i].fd, &times, sizeof(times)) == sizeof(times)) {
			enabled += (double)times.enabled_ns;
			running += (double)times.running_ns;
		}
	}
	return enabled > 0 ? (unsigned int)(100 * running / enabled + 0.5) : 100;
}

void event_source_report(struct event_source *source, struct profile *profile)
{
	unsigned int percent = coverage(source);

	for (uint32_t i = 0; i < source->nr_vcpus; i++) {
		profile->lost += source->vcpus[i].decoder.damaged;
		/* Overflows that are still waiting for their stack will get none. */
		if (!source->event.is_spe && counter_weigh(source, i, UINT64_MAX))
			profile->lost++;
	}
	profile->lost += source->lost;
	profile->throttled += source->throttled;
	if (percent < 100)
		profile_note(
			profile,
			"the event ran for only %u%% of the vCPUs' time: it shared the PMU, or "
			"they ran on another kind of core",
			percent);
	if (source->overruns)
		profile_note(profile,
			     "records were lost %" PRIu64 " times, when SPE's buffer was full; "
			     "use a longer period or a filter",
			     source->overruns);
	if (source->collisions)
		profile_note(profile,
			     "SPE dropped samples that collided, in %" PRIu64 " parts of its "
			     "buffer; use a longer period",
			     source->collisions);
}

void event_source_close(struct event_source *source)
{
	for (size_t i = 0; i < source->nr_vcpus; i++)
		close_event(&source->vcpus[i]);
	free(source->vcpus);
	*source = (struct event_source){ 0 };
}
