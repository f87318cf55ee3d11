// SPDX-License-Identifier: Apache-2.0
/*
 * Profiles of a running VM. The client takes the samples as they come, so it has them even if the
 * VM ends first, and it does the reading of files and the writing.
 */
#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/profile/profiler.h"
#include "vmm/cli/profile/recording_json.h"

/* A client that has not come back after the first can be replaced; after the second it is gone. */
#define LATE_NS	    (5 * NS_PER_SEC)
#define PATIENCE_NS (60 * NS_PER_SEC)

static const struct field start_fields[] = {
	{ "frequency", FIELD_NUMBER, OPTIONAL, 1, VMM_SAMPLE_MAX_HERTZ },
	{ NULL },
};

static int start_profile(struct request *request)
{
	const struct run *run = request->api->run;
	struct profiler *profiler = run->profiler;
	uint64_t hertz = json_get_number(request->body, "frequency") ?: DEFAULT_HERTZ;
	json_object *reply, *command;

	if (profiler->job.destination.path)
		return refuse(request, "the VM is being profiled already, for its --profile\n"
				       "that file is written when the VM ends");
	if (recorder_unattended_ns(profiler->recorder) < LATE_NS)
		return refuse(request, "the VM is being profiled already\n"
				       "try again when that has ended");
	if (refuse_if_failed(request,
			     recorder_start(profiler->recorder, (unsigned int)hertz, PATIENCE_NS)))
		return REFUSED;

	reply = json_object_new_object();
	json_set_number(reply, "id", ++profiler->session);
	json_set_text(reply, "directory", profiler->directory);
	json_set_text(reply, "kernel", profiler_kernel(run));
	command = json_set(reply, "command", json_object_new_array());
	for (const char *const *word = run->command; word && *word; word++)
		json_append(command, json_new_text(*word));
	return reply_json(request, reply);
}

static const struct field take_fields[] = {
	{ "id", FIELD_NUMBER, REQUIRED, 1 },
	{ "stop", FIELD_BOOL },
	{ NULL },
};

static int take_samples(struct request *request)
{
	struct profiler *profiler = request->api->run->profiler;
	struct recording recording;
	json_object *reply;

	if (json_get_number(request->body, "id") != profiler->session ||
	    recorder_unattended_ns(profiler->recorder) == UINT64_MAX)
		return refuse(request, "that profile is not running\n"
				       "one whose samples are not taken in time is ended");
	recorder_take(profiler->recorder, &recording, json_get_bool(request->body, "stop"));
	reply = recording_to_json(&recording);
	recording_free(&recording);
	return reply_json(request, reply);
}

static const struct route routes[] = {
	{ "PUT", "/profile", AFTER_BOOT, start_profile, start_fields },
	{ "PATCH", "/profile", AFTER_BOOT, take_samples, take_fields },
	{ NULL },
};

const struct route_group profile_routes = { routes };
