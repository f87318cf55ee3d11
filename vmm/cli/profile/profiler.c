// SPDX-License-Identifier: Apache-2.0
/* The profile of this process's own VM. */
#include "vmm/cli/profile/profiler.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/report.h"
#include "vmm/cli/settings.h"

#define NEEDS_PROFILE " is for a profile, and none is asked for\nadd --profile FILE"

const char *profiler_kernel(const struct run *run)
{
	json_object *source = run->api ? json_get(run->api->config, "boot-source") : NULL;

	return run_setting(run, "kernel") ?: json_get_text(source, "kernel_image_path");
}

static bool begin_job(struct profile_job *job, const struct run *run, const char *path)
{
	const char *frequency = run_setting(run, "profile-frequency");

	if (frequency && !job_set_frequency(job, "profile-frequency", frequency))
		return false;
	for (const struct setting *setting = run->settings; setting; setting = setting->next) {
		if (strcmp(setting->name, "symbols") == 0 && !job_add_symbols(job, setting->value))
			return false;
	}
	symbols_add_kernel(&job->symbols, profiler_kernel(run) ?: "");
	symbols_add_command(&job->symbols, run->command);
	return job_open(job, path);
}

const char *profiler_prepare(struct run *run)
{
	const char *path = run_setting(run, "profile");
	struct profiler *profiler;

	profiler_destroy(run);
	if (!path && run_setting(run, "symbols"))
		return "--symbols" NEEDS_PROFILE;
	if (!path && run_setting(run, "profile-frequency"))
		return "--profile-frequency" NEEDS_PROFILE;
	if (!path && !run->api)
		return NULL;
	profiler = run->profiler = calloc(1, sizeof(*profiler));
	if (!profiler)
		return "out of memory";
	job_init(&profiler->job);
	profiler->directory = getcwd(NULL, 0);
	profiler->recorder = recorder_create(run->vm);
	if (!profiler->recorder)
		return "out of memory";
	if (path && !begin_job(&profiler->job, run, path))
		return profiler->job.error.text;
	if (path && recorder_start(profiler->recorder, profiler->job.hertz, 0) < 0)
		return vmm_error();
	return NULL;
}

int profiler_finish(struct run *run)
{
	struct profiler *profiler = run->profiler;
	struct recording recording;
	bool written;

	if (!profiler || !profiler->job.destination.path || vmm_get_state(run->vm) == VMM_STATE_NEW)
		return 0;
	recorder_take(profiler->recorder, &recording, true);
	written = job_finish(&profiler->job, &recording);
	recording_free(&recording);
	/* The sandbox may let no file be removed. */
	destination_close(&profiler->job.destination, false);
	return written ? 0 : fail("%s", profiler->job.error.text);
}

void profiler_destroy(struct run *run)
{
	struct profiler *profiler = run->profiler;

	if (!profiler)
		return;
	job_free(&profiler->job);
	recorder_destroy(profiler->recorder);
	free(profiler->directory);
	free(profiler);
	run->profiler = NULL;
}
