// SPDX-License-Identifier: Apache-2.0
/* The VM as a whole: what it is, and whether it runs. */
#include <string.h>

#include "api/api.h"

/* Within the 500 ms that clients give a request */
#define PAUSE_PATIENCE_MS 400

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

	json_set_text(version, "firecracker_version", vmm_version());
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

static const struct route routes[] = {
	{ "GET", "/", ANY_TIME, get_instance },
	{ "GET", "/version", ANY_TIME, get_version },
	{ "PATCH", "/vm", AFTER_BOOT, patch_vm, vm_fields },
	{ NULL },
};

const struct route_group instance_routes = { routes };
