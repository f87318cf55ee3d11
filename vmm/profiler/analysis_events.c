// SPDX-License-Identifier: Apache-2.0
/* What changes in the analysis when the samples are those of a hardware event. */
#include "vmm/profiler/analysis.h"

#define NO_THREAD UINT32_MAX

void analysis_expect_event(struct analysis *analysis, const struct perf_spec *event)
{
	struct profile *profile = &analysis->profile;

	snprintf(profile->event, sizeof(profile->event), "%s", event->name);
	profile->has_no_stacks = event->is_spe;
	if (event->attr.sample_period)
		profile->hertz = event->attr.freq ? (unsigned int)event->attr.sample_freq : 0;
}

bool analysis_weigh(struct analysis *analysis, const struct sample_record *record, uint64_t *weight)
{
	if (!*analysis->profile.event)
		return true;
	/* Beside SPE, the timer runs only to meet the guest's threads and their mappings. */
	if (!analysis->profile.has_no_stacks)
		*weight = counter_weigh(&analysis->events, record->vcpu, record->time_ns);
	return *weight;
}

static void count_record(void *opaque, const struct spe_sample *record)
{
	struct analysis *analysis = opaque;
	uint64_t start_ns = analysis->status.start_ns;
	struct profile_sample sample = {
		.time_ns = min_u64(max_u64(record->time_ns, start_ns) - start_ns,
				   analysis->status.duration_ns),
		.weight = record->weight,
		.vcpu = record->vcpu,
		.mode = record->is_kernel ? VMM_SAMPLE_MODE_KERNEL : VMM_SAMPLE_MODE_USER,
		.access = record->access,
	};
	char object[PROFILE_MAX_NAME + 1];
	uint32_t tid;

	/* 0 is the idle task, but also every task of a kernel that does not tell SPE of them. */
	analysis->has_thread_ids |= record->tid != 0;
	tid = analysis->has_thread_ids ? record->tid : NO_THREAD;
	if (sample.access.kind != ACCESS_NONE && sample.access.address)
		sample.access.object =
			analysis_name_data(analysis, tid, sample.access.address, object);
	analysis_count_point(analysis, sample, tid, record->pc);
}

void analysis_count_spe(struct analysis *analysis)
{
	if (analysis->events.event.is_spe)
		spe_drain(&analysis->events, count_record, analysis);
}

void analysis_end_event(struct analysis *analysis)
{
	struct profile *profile = &analysis->profile;

	event_source_stop(&analysis->events);
	analysis_count_spe(analysis);
	event_source_report(&analysis->events, profile);
	event_source_close(&analysis->events);
	if (profile->has_no_stacks && profile->nr_samples && !analysis->has_thread_ids &&
	    analysis->kernel.state == LINUX_UNDERSTOOD)
		profile_note(profile, "no record names its process: the guest's kernel needs "
				      "CONFIG_PID_IN_CONTEXTIDR");
}
