/* SPDX-License-Identifier: Apache-2.0 */
/* Profiles as the command makes them: of its own VM, and of one behind a socket. */
#ifndef VMM_CLI_PROFILE_PROFILER_H
#define VMM_CLI_PROFILE_PROFILER_H

#include "vmm/cli/run.h"
#include "vmm/profiler/analyzer.h"
#include "vmm/profiler/recorder.h"

/* job.c: what both kinds do before and after the samples are taken. */
struct profile_job {
	unsigned int hertz;
	bool has_event;
	struct perf_spec event;
	struct places places;
	struct destination destination;
	struct analyzer analyzer;
	struct error error; /* once a function below has returned false */
};

void job_init(struct profile_job *job);
/* @flag is the name that the user gave @text under. */
bool job_set_frequency(struct profile_job *job, const char *flag, const char *text);
/* After the frequency. It fails if this host cannot sample on that event. */
bool job_set_event(struct profile_job *job, const char *text);
/* Whether the VM samples at a counter's signal, and not on its timer */
bool job_is_on_signal(const struct profile_job *job);
bool job_add_symbols(struct profile_job *job, const char *argument);
bool job_open(struct profile_job *job, const char *path);
/* Start the analyzer. @plan needs only its stream, its user and whether it begins with a survey. */
bool job_start(struct profile_job *job, struct analyzer_plan plan);
/* After analyzer_stop(): write the file and report the top functions, even if the file fails. */
bool job_finish(struct profile_job *job);
/* A file that it has created and not written is removed. */
void job_free(struct profile_job *job);

/* profiler.c: run->profiler exists for a VM with --profile or an API. */
struct profiler {
	struct recorder *recorder;
	struct profile_job job; /* of --profile */
	char *directory;	/* the one that the VM was started in */
};

/* When run->vm is about to start. Returns NULL, or a message. */
const char *profiler_prepare(struct run *run);
/* When it has started: give the opener the guest's trees, open any event, and let the guest run.
 * Returns 0, or reports and returns a status. */
int profiler_begin(struct run *run);
/* Write the file of --profile, if the VM has run. Returns 0, or reports and returns a status. */
int profiler_finish(struct run *run);
/* After vmm_destroy() */
void profiler_destroy(struct run *run);

/* The path of the kernel as it was given, or NULL. */
const char *profiler_kernel(const struct run *run);
/* Add the directories of the host's that the guest has, or may come to have, as its own. */
void profiler_add_trees(const struct run *run, struct places *places);

#endif
