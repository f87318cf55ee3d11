// SPDX-License-Identifier: Apache-2.0
/*
 * Profiles of a running VM. The request's connection becomes the stream of vmm/profiler/stream.h,
 * so it is the client that reads files and parses the guest's tables, and the profile ends with it.
 */
#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/profile/profiler.h"
#include "vmm/profiler/stream.h"

/* A client that has asked for nothing in this time can be replaced. */
#define LATE_NS (30 * NS_PER_SEC)

static const struct field start_fields[] = {
	{ "frequency", FIELD_NUMBER, OPTIONAL, 1, VMM_SAMPLE_MAX_HERTZ },
	{ "on_signal", FIELD_BOOL },
	{ NULL },
};

static void connect_analyzer(struct api *api, int fd)
{
	recorder_connect(api->run->profiler->recorder, &api->run->loop, fd);
}

static json_object *list_trees(const struct run *run)
{
	json_object *trees = json_object_new_array();
	struct places places = { 0 };

	profiler_add_trees(run, &places);
	for (size_t i = 0; i < places.nr_trees; i++) {
		json_object *tree = json_append(trees, json_object_new_object());

		json_set_text(tree, "guest", *places.trees[i].guest ? places.trees[i].guest : "/");
		json_set_text(tree, "host", places.trees[i].host);
	}
	places_free(&places);
	return trees;
}

static int start_profile(struct request *request)
{
	const struct run *run = request->api->run;
	struct profiler *profiler = run->profiler;
	uint64_t hertz = json_get_number(request->body, "frequency") ?: DEFAULT_HERTZ;
	json_object *reply, *command;

	if (profiler->job.destination.path)
		return refuse(request, "the VM is being profiled already, for its --profile\n"
				       "that file is written when the VM ends");
	if (recorder_unserved_ns(profiler->recorder) < LATE_NS)
		return refuse(request, "the VM is being profiled already\n"
				       "try again when that has ended");
	if (json_get_bool(request->body, "on_signal"))
		hertz = 0;
	if (refuse_if_failed(request,
			     recorder_start(profiler->recorder, (unsigned int)hertz, true)))
		return REFUSED;

	reply = json_object_new_object();
	json_set_number(reply, "stream", STREAM_VERSION);
	json_set_text(reply, "directory", profiler->directory);
	json_set_text(reply, "kernel", profiler_kernel(run));
	command = json_set(reply, "command", json_object_new_array());
	for (const char *const *word = run->command; word && *word; word++)
		json_append(command, json_new_text(*word));
	json_set(reply, "trees", list_trees(run));
	if (reply_json(request, reply))
		return REFUSED;
	request->reply.take_over = connect_analyzer;
	return 0;
}

static const struct route routes[] = {
	{ "PUT", "/profile", AFTER_BOOT, start_profile, start_fields },
	{ NULL },
};

const struct route_group profile_routes = { routes };
