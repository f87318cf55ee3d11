// SPDX-License-Identifier: Apache-2.0
/* The profile of this process's own VM. */
#include "vmm/cli/profile/profiler.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/report.h"
#include "vmm/cli/settings.h"

#define NEEDS_PROFILE " is for a profile, and none is asked for\nadd --profile FILE"

/* How long a VM that has ended waits for `vmm profile` to take the last samples */
#define CLIENT_WAIT_MS 3000

const char *profiler_kernel(const struct run *run)
{
	json_object *source = run->api ? json_get(run->api->config, "boot-source") : NULL;

	return run_setting(run, "kernel") ?: json_get_text(source, "kernel_image_path");
}

/* For a VM that has started. Until then, the options may leave it to the kernel's file. */
static bool has_builtin_init(const struct run *run)
{
	return vmm_get_command_status(run->vm) != -ENOENT;
}

void profiler_add_trees(const struct run *run, struct places *places)
{
	char resolved[PATH_MAX];
	const char *dir, *guest;

	if (vmm_get_state(run->vm) != VMM_STATE_NEW && !has_builtin_init(run))
		return;
	for (size_t i = 0; vmm_get_share(run->vm, i, &dir, &guest) == 0; i++) {
		if (realpath(dir, resolved))
			places_add_tree(places, guest ?: resolved, resolved);
	}
	places_add_tree(places, "", run_setting(run, "root") ?: "/");
}

static bool set_event(struct profile_job *job, const struct run *run, const char *text)
{
	uint64_t has_spe = 0;

	if (!job_set_event(job, text))
		return false;
	/* The module refuses this too, but only once the machine is built. */
	vmm_get_option(run->vm, "spe", &has_spe);
	if (has_spe && job->event.is_spe) {
		error_format(&job->error, "cannot sample on %s: " PERF_SPE_IS_THE_GUESTS, text);
		return false;
	}
	return true;
}

static bool describe_job(struct profile_job *job, const struct run *run, const char *path)
{
	const char *frequency = run_setting(run, "profile-frequency");
	const char *event = run_setting(run, "profile-event");

	if (frequency && !job_set_frequency(job, "profile-frequency", frequency))
		return false;
	if (event && !set_event(job, run, event))
		return false;
	for (const struct setting *setting = run->settings; setting; setting = setting->next) {
		if (strcmp(setting->name, "symbols") == 0 && !job_add_symbols(job, setting->value))
			return false;
	}
	job->places.command = run->command;
	job->places.directory = run->profiler->directory;
	places_add_kernel(&job->places, profiler_kernel(run));
	profiler_add_trees(run, &job->places);
	job->places.gate = event_create(&job->error);
	job->places.has_gate = job->places.gate >= 0;
	return job->places.has_gate && job_open(job, path);
}

/* The sandbox lets no process be started later. */
static const char *start_job(struct run *run)
{
	struct profiler *profiler = run->profiler;
	auto_close int ours = -1, theirs = -1;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return "cannot create a socket for the profiler\nraise ulimit -n";
	ours = pair[0];
	theirs = pair[1];
	if (!job_start(&profiler->job, (struct analyzer_plan){ .stream = theirs,
							       .user = run_setting(run, "user") }))
		return profiler->job.error.text;
	if (recorder_start(profiler->recorder,
			   job_is_on_signal(&profiler->job) ? 0 : profiler->job.hertz, false) < 0)
		return vmm_error();
	recorder_connect(profiler->recorder, &run->loop, take_fd(&ours));
	/* To open the events can take longer than a clone needs for its whole job. */
	if (profiler->job.has_event && vmm_pause(run->vm, 0) < 0)
		return vmm_error();
	return NULL;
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
	if (!path && run_setting(run, "profile-event"))
		return "--profile-event" NEEDS_PROFILE;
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
	if (!path)
		return NULL;
	return describe_job(&profiler->job, run, path) ? start_job(run) : profiler->job.error.text;
}

static int open_events(struct vmm *vm, struct profile_job *job)
{
	auto_free pid_t *threads = NULL;
	size_t count = 0;
	uint64_t thread;

	while (vmm_get_vcpu(vm, count, VMM_VCPU_THREAD, &thread) == 0) {
		pid_t *more = reallocarray(threads, count + 1, sizeof(*threads));

		if (!more)
			return error_no_memory(&job->error);
		threads = more;
		threads[count++] = (pid_t)thread;
	}
	return event_opener_open(&job->analyzer.events, threads, count, &job->error);
}

int profiler_begin(struct run *run)
{
	struct profile_job *job = run->profiler ? &run->profiler->job : NULL;
	int ret;

	if (job && job->places.has_gate && vmm_get_state(run->vm) != VMM_STATE_NEW &&
	    has_builtin_init(run))
		event_signal(job->places.gate);
	if (!job || !job->has_event)
		return 0;
	ret = open_events(run->vm, job);
	/* A --timeout can have ended the guest already. Its profile is empty. */
	if (ret == 0 || ret == -ESRCH) {
		vmm_resume(run->vm);
		return 0;
	}
	analyzer_free(&job->analyzer);
	destination_close(&job->destination, false);
	return fail("%s", job->error.text);
}

int profiler_finish(struct run *run)
{
	struct profiler *profiler = run->profiler;
	bool written;

	if (!profiler || vmm_get_state(run->vm) == VMM_STATE_NEW)
		return 0;
	if (!profiler->job.destination.path) {
		recorder_finish(profiler->recorder, CLIENT_WAIT_MS);
		return 0;
	}
	analyzer_stop(&profiler->job.analyzer);
	recorder_finish(profiler->recorder, -1);
	written = job_finish(&profiler->job);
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
