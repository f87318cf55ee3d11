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

/* SPE's gate opens last and closes first, so that its time is all that should have been sampled. */
void event_source_start(struct event_source *source)
{
	for (size_t i = 0; i < source->nr_vcpus; i++) {
		ioctl(source->vcpus[i].fd, PERF_EVENT_IOC_ENABLE, 0);
		if (source->event.is_spe)
			ioctl(source->vcpus[i].gate, PERF_EVENT_IOC_ENABLE, 0);
	}
}

void event_source_stop(struct event_source *source)
{
	source->is_stopped = true;
	for (size_t i = 0; i < source->nr_vcpus; i++) {
		if (source->event.is_spe)
			ioctl(source->vcpus[i].gate, PERF_EVENT_IOC_DISABLE, 0);
		ioctl(source->vcpus[i].fd, PERF_EVENT_IOC_DISABLE, 0);
	}
}

/* Only the time that a vCPU's thread has spent on a CPU counts. */
struct times {
	uint64_t count, enabled_ns, running_ns;
};

static void add_times(struct times *total, int fd)
{
	struct times times;

	if (read(fd, &times, sizeof(times)) == sizeof(times)) {
		total->enabled_ns += times.enabled_ns;
		total->running_ns += times.running_ns;
	}
}

static unsigned int percent_of(uint64_t part, uint64_t whole)
{
	return part < whole ? (unsigned int)(100 * (double)part / (double)whole + 0.5) : 100;
}

static void report_missed_time(const struct event_source *source, struct profile *profile)
{
	struct times event = { 0 }, gate = { 0 };
	unsigned int ran, was_on;

	for (size_t i = 0; i < source->nr_vcpus; i++) {
		add_times(&event, source->vcpus[i].fd);
		if (source->event.is_spe)
			add_times(&gate, source->vcpus[i].gate);
	}
	ran = percent_of(event.running_ns, event.enabled_ns);
	was_on = percent_of(event.enabled_ns, gate.enabled_ns);
	if (ran < 100)
		profile_note(
			profile,
			"the event ran for only %u%% of the vCPUs' time: it shared the PMU, or "
			"they ran on another kind of core",
			ran);
	if (was_on < 100)
		profile_note(profile,
			     "SPE was off for %u%% of the vCPUs' time, while its records were "
			     "collected; give the profiler a free CPU",
			     100 - was_on);
}

void event_source_report(struct event_source *source, struct profile *profile)
{
	for (uint32_t i = 0; i < source->nr_vcpus; i++) {
		profile->lost += source->vcpus[i].decoder.damaged;
		/* Overflows that are still waiting for their stack will get none. */
		if (!source->event.is_spe && counter_weigh(source, i, UINT64_MAX))
			profile->lost++;
	}
	profile->lost += source->lost;
	profile->throttled += source->throttled;
	report_missed_time(source, profile);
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
