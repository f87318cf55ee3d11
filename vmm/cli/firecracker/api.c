// SPDX-License-Identifier: Apache-2.0
/* The API's life, and the step from a configuration to a VM. */
#include "vmm/cli/firecracker/api.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "vmm/cli/firecracker/logger.h"
#include "vmm/cli/firecracker/mmds.h"
#include "vmm/cli/http/server.h"
#include "vmm/cli/report.h"
#include "vmm/cli/settings.h"

int api_create(struct run *run)
{
	struct api *api = malloc(sizeof(*api));

	if (!api)
		return fail("out of memory");
	*api = (struct api){ .run = run,
			     .id = "anonymous-instance",
			     .max_body = SERVER_MAX_BODY,
			     .max_metadata = SERVER_MAX_BODY,
			     .tallies = json_object_new_object(),
			     .config = json_object_new_object() };
	run->api = api;
	if (!api->config || !api->tallies || !mmds_attach(api))
		return fail("cannot set up the API: %s", strerror(errno));
	return 0;
}

int api_listen(struct api *api, const char *path)
{
	api->server = server_open(api, path);
	return api->server ? 0 : STATUS_FAILURE;
}

/* Launchers wait for these words. */
void api_greet(struct api *api)
{
	if (api->has_greeted || !api->run->is_firecracker)
		return;
	api->has_greeted = true;
	logger_write(LOGGER_INFO, MODULE_VM, "Running Firecracker v%s, as vmm %s implements it",
		     FIRECRACKER_VERSION, vmm_version());
	if (!api->server)
		return;
	logger_write(LOGGER_INFO, MODULE_API, "Listening on API socket (\"%s\").",
		     run_setting(api->run, "api-sock"));
	logger_write(LOGGER_INFO, MODULE_API, "API server started.");
}

void api_destroy(struct api *api)
{
	const struct route_group *group;

	if (!api)
		return;
	server_close(api->server);
	for (size_t i = 0; (group = route_group_at(i)); i++) {
		if (group->close)
			group->close(api);
	}
	for (size_t i = 0; i < NR_CONFIG_KINDS; i++)
		claim_release(api->file_claims[i]);
	json_object_put(api->config);
	json_object_put(api->tallies);
	free(api);
}

bool api_has_booted(const struct api *api)
{
	return vmm_get_state(api->run->vm) != VMM_STATE_NEW;
}

int api_store(struct request *request, const char *key, json_object *value)
{
	if (!json_set(request->api->config, key, json_object_get(value)))
		return refuse(request, "out of memory");
	return 0;
}

int api_keep(struct request *request)
{
	return api_store(request, request->route->key, request->body);
}

static int set_options(struct request *request)
{
	struct run *run = request->api->run;
	const struct route_group *group;
	int ret = refuse_if_failed(request, run_renew_vm(run));

	request->vm = run->vm;
	for (size_t i = 0; ret == 0 && (group = route_group_at(i)); i++)
		ret = group->configure && !(group->is_in_snapshots && request->api->is_restoring) ?
			      group->configure(request) :
			      0;
	if (ret == 0 && request->api->add_devices)
		ret = request->api->add_devices(request);
	return ret ?: refuse_if_failed(request, run_apply_settings(run));
}

int api_refresh(struct request *request)
{
	return api_has_booted(request->api) ? 0 : set_options(request);
}

int api_configure(struct request *request)
{
	const char *problem;
	struct error err;

	if (set_options(request))
		return REFUSED;
	problem = run_prepare(request->api->run, &err);
	return problem ? refuse(request, "%s", problem) : 0;
}

int api_require_kernel(struct request *request)
{
	const struct run *run = request->api->run;

	if (run->is_firecracker && !json_get(request->api->config, "boot-source") &&
	    !run_setting(run, "kernel"))
		return refuse(request, "there is no kernel to run\nname one in boot-source");
	return 0;
}

int api_prepare_boot(struct api *api)
{
	struct request request = { .api = api };

	if (api_require_kernel(&request) || set_options(&request))
		return fail("%s", request.fault.text);
	return 0;
}

int api_await_boot(struct api *api)
{
	struct error err;

	while (!api_has_booted(api)) {
		if (loop_dispatch_one(&api->run->loop, -1, &err) < 0)
			return fail("%s", err.text);
	}
	return 0;
}

void api_note_state(struct api *api)
{
	enum vmm_stop_reason reason;

	if (!api || !api_has_booted(api))
		return;
	held_files_close(api);
	api_greet(api);
	reason = vmm_get_stop_reason(api->run->vm);
	if (reason == VMM_STOP_NONE)
		logger_write(LOGGER_INFO, MODULE_VM,
			     "Successfully started microvm: the guest has started");
	else
		logger_write(LOGGER_INFO, MODULE_VM, "the guest has stopped: %s",
			     vmm_stop_reason_name(reason));
	metrics_flush(api);
}
