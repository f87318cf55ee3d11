// SPDX-License-Identifier: Apache-2.0
#include <stdlib.h>
#include <string.h>

#include "vmm/cli/events.h"
#include "vmm/cli/profile/profiler.h"
#include "vmm/cli/report.h"

#define job_fail(job, ...) (error_format(&(job)->error, __VA_ARGS__), false)

void job_init(struct profile_job *job)
{
	*job = (struct profile_job){ .hertz = DEFAULT_HERTZ };
}

bool job_set_frequency(struct profile_job *job, const char *flag, const char *text)
{
	char *rest;
	long hertz = strtol(text, &rest, 10);

	rest += strspn(rest, " ");
	rest += strncasecmp(rest, "Hz", 2) == 0 ? 2 : 0;
	if (rest[strspn(rest, " ")] || hertz < 1 || hertz > VMM_SAMPLE_MAX_HERTZ)
		return job_fail(job,
				"--%s: '%.64s' is not a whole number from 1 to %d\n"
				"give the samples to take of each vCPU in a second, such as %d",
				flag, text, VMM_SAMPLE_MAX_HERTZ, DEFAULT_HERTZ);
	job->hertz = (unsigned int)hertz;
	return true;
}

bool job_set_event(struct profile_job *job, const char *text)
{
	job->has_event = true;
	return event_parse_for_profile(&job->event, text, PERF_PMU_ROOT, &job->error) == 0 &&
	       event_source_probe(&job->event, job->hertz, &job->error) == 0;
}

bool job_is_on_signal(const struct profile_job *job)
{
	return job->has_event && !job->event.is_spe;
}

bool job_add_symbols(struct profile_job *job, const char *argument)
{
	if (places_add(&job->places, argument, &job->error) == 0)
		return true;
	error_prefix(&job->error, "cannot take symbols from %.512s", argument);
	return false;
}

bool job_open(struct profile_job *job, const char *path)
{
	return destination_open(&job->destination, path, &job->error) == 0;
}

bool job_start(struct profile_job *job, struct analyzer_plan plan)
{
	plan.places = &job->places;
	plan.write = job->destination.write;
	plan.hertz = job->hertz;
	plan.event = job->has_event ? &job->event : NULL;
	return analyzer_start(&job->analyzer, &plan, &job->error) == 0;
}

bool job_finish(struct profile_job *job)
{
	int ret = analyzer_finish(&job->analyzer, &job->destination, &job->error);

	analyzer_free(&job->analyzer);
	if (*job->analyzer.summary && report_has_room())
		report("%s", job->analyzer.summary);
	return ret == 0;
}

void job_free(struct profile_job *job)
{
	analyzer_free(&job->analyzer);
	destination_close(&job->destination, true);
	places_free(&job->places);
}
