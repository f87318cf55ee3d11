// SPDX-License-Identifier: Apache-2.0
#include <stdlib.h>
#include <string.h>

#include "vmm/cli/profile/profiler.h"
#include "vmm/cli/report.h"
#include "vmm/profiler/recording_count.h"

#define job_fail(job, ...) (error_format(&(job)->error, __VA_ARGS__), false)

void job_init(struct profile_job *job)
{
	*job = (struct profile_job){ .hertz = DEFAULT_HERTZ };
	symbols_init(&job->symbols);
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

bool job_add_symbols(struct profile_job *job, const char *argument)
{
	if (symbols_add(&job->symbols, argument, &job->error) == 0)
		return true;
	error_prefix(&job->error, "cannot take symbols from %.512s", argument);
	return false;
}

bool job_open(struct profile_job *job, const char *path)
{
	return destination_open(&job->destination, path, &job->error) == 0;
}

static void warn_of_other_kernels(const struct symbols *symbols, const struct banners *banners)
{
	for (size_t i = 0; banners->count && i < symbols->count; i++) {
		uint64_t offset;

		if (!symbol_file_offset(&symbols->files[i], banners, &offset))
			report("warning: %s is not of the kernel that runs, so its names are not used\n"
			       "if it is, say how far KASLR has moved it: --symbols FILE,offset=HEX",
			       symbols->files[i].path);
	}
}

static void report_summary(const struct profile *profile)
{
	char text[PROFILE_SUMMARY_SIZE] = "";
	FILE *out = fmemopen(text, sizeof(text) - 1, "w");

	if (!out)
		return;
	profile_write_summary(profile, out);
	fclose(out);
	report("%s", text);
}

bool job_finish(struct profile_job *job, struct recording *recording)
{
	struct profile profile;
	int ret;

	symbols_name(&job->symbols, recording);
	if (profile_build(&profile, recording)) {
		ret = destination_write(&job->destination, &profile, &job->error);
		if (report_has_room()) {
			warn_of_other_kernels(&job->symbols, &recording->banners);
			report_summary(&profile);
		}
	} else {
		ret = error_no_memory(&job->error);
	}
	profile_free(&profile);
	return ret == 0;
}

void job_free(struct profile_job *job)
{
	destination_close(&job->destination, true);
	symbols_free(&job->symbols);
}
