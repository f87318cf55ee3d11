// SPDX-License-Identifier: Apache-2.0
/* The VM as a whole: what it is, and whether it runs. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/settings.h"

/* As long as Firecracker waits: a busy host or a slow page handler can hold a vCPU for seconds. */
#define PAUSE_PATIENCE_MS 30000

static int get_instance(struct request *request)
{
	static const char *const states[] = {
		[VMM_STATE_NEW] = "Not started",
		[VMM_STATE_RUNNING] = "Running",
		[VMM_STATE_PAUSED] = "Paused",
		/* Clients know no such state, and the process is about to end. */
		[VMM_STATE_STOPPED] = "Paused",
	};
	json_object *info = json_object_new_object();

	json_set_text(info, "id", request->api->id);
	json_set_text(info, "state", states[vmm_get_state(request->vm)]);
	json_set_text(info, "vmm_version", vmm_version());
	json_set_text(info, "app_name", "vmm");
	return reply_json(request, info);
}

static int get_version(struct request *request)
{
	json_object *version = json_object_new_object();

	/* Semantic versioning ignores what follows the plus. */
	json_set_text(version, "firecracker_version", FIRECRACKER_VERSION "+vmm." VMM_VERSION);
	return reply_json(request, version);
}

static const struct field vm_fields[] = {
	{ "state", FIELD_TEXT, REQUIRED, .choices = "Paused|Resumed" },
	{ NULL },
};

static int patch_vm(struct request *request)
{
	bool pause = strcmp(json_get_text(request->body, "state"), "Paused") == 0;

	if (pause && refuse_if_failed(request, vmm_pause(request->vm, PAUSE_PATIENCE_MS)) == 0)
		return 0;
	/* A pause that is refused must not go ahead later. */
	return refuse_if_failed(request, vmm_resume(request->vm)) ?: pause ? REFUSED : 0;
}

/* The others are said in Firecracker's own terms, or are not part of the guest's description. */
static bool is_extension(const struct run *run, const struct setting *setting)
{
	static const char *const others[] = { "api-sock", "config-file", "balloon-size",
					      "balloon-stats" };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		if (strcmp(setting->name, others[i]) == 0)
			return false;
	}
	return !run->is_firecracker || strcmp(setting->name, "sandbox") != 0;
}

/* A name that was given several times has a list. */
static json_object *describe_options(const struct run *run)
{
	json_object *options = json_object_new_object();

	for (const struct setting *setting = run->settings; setting; setting = setting->next) {
		json_object *before = json_get(options, setting->name), *list;

		if (!is_extension(run, setting))
			continue;
		if (json_object_is_type(before, json_type_string)) {
			list = json_object_new_array();
			json_append(list, json_object_get(before));
			before = json_set(options, setting->name, list);
		}
		if (before)
			json_append(before, json_new_text(setting->value));
		else
			json_set_text(options, setting->name, setting->value);
	}
	return options;
}

/* In the shape of a configuration file */
static int get_config(struct request *request)
{
	const struct route_group *group;
	auto_json json_object *options = describe_options(request->api->run);
	json_object *config;

	if (api_refresh(request))
		return REFUSED;
	config = json_object_new_object();
	json_update(config, request->api->config);
	for (size_t i = 0; (group = route_group_at(i)); i++) {
		if (group->describe)
			group->describe(request, config);
	}
	if (options && json_object_object_length(options))
		json_set(config, "options", json_object_get(options));
	return reply_json(request, config);
}

static const struct field action_fields[] = {
	{ "action_type", FIELD_TEXT, REQUIRED,
	  .choices = "InstanceStart|SendCtrlAltDel|FlushMetrics" },
	{ NULL },
};

static int start_instance(struct request *request)
{
	int ret = api_require_kernel(request) ?: api_configure(request);

	return ret ?: refuse_if_failed(request, vmm_start(request->vm));
}

/* The built-in init does not watch the power button. */
static int ask_to_shut_down(struct vmm *vm)
{
	return vmm_get_command_status(vm) == -ENOENT ? vmm_request_shutdown(vm) :
						       vmm_signal_command(vm, SIGTERM);
}

static int put_action(struct request *request)
{
	const char *action = json_get_text(request->body, "action_type");
	bool start = strcmp(action, "InstanceStart") == 0;

	if (start == api_has_booted(request->api))
		return refuse(request, "%s is not supported %s starting the microVM", action,
			      start ? "after" : "before");
	if (start)
		return start_instance(request);
	if (strcmp(action, "SendCtrlAltDel") == 0)
		return refuse_if_failed(request, ask_to_shut_down(request->vm));
	return metrics_flush(request->api) ?
		       0 :
		       refuse(request, "the metrics' file takes no more\n"
				       "read from the pipe, or make room on the disk");
}

static const struct route routes[] = {
	{ "GET", "/", ANY_TIME, get_instance },
	{ "GET", "/version", ANY_TIME, get_version },
	{ "PATCH", "/vm", AFTER_BOOT, patch_vm, vm_fields },
	{ "GET", "/vm/config", ANY_TIME, get_config },
	{ "PUT", "/actions", ANY_TIME, put_action, action_fields },
	{ NULL },
};

const struct route_group instance_routes = { routes };
