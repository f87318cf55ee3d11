// SPDX-License-Identifier: Apache-2.0
/* What Firecracker's metrics say of requests, and which requests it calls deprecated. */
#include <string.h>

#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/http/http.h"

#define LATENCIES  "latencies_us"
#define DEPRECATED "deprecated_api"

/* A route has NAME_count in its method's group and, unless it is a GET, NAME_fails. */
static const struct counted_route {
	const char *method, *path, *name;
} counted_routes[] = {
	{ "GET", "/", "instance_info" },
	{ "GET", "/machine-config", "machine_cfg" },
	{ "GET", "/mmds", "mmds" },
	{ "GET", "/version", "vmm_version" },
	{ "GET", "/hotplug/memory", "hotplug_memory" },
	{ "PUT", "/actions", "actions" },
	{ "PUT", "/boot-source", "boot_source" },
	{ "PUT", "/drives/{drive_id}", "drive" },
	{ "PUT", "/logger", "logger" },
	{ "PUT", "/machine-config", "machine_cfg" },
	{ "PUT", "/cpu-config", "cpu_cfg" },
	{ "PUT", "/metrics", "metrics" },
	{ "PUT", "/network-interfaces/{iface_id}", "network" },
	{ "PUT", "/mmds", "mmds" },
	{ "PUT", "/mmds/config", "mmds" },
	{ "PUT", "/vsock", "vsock" },
	{ "PUT", "/pmem/{id}", "pmem" },
	{ "PUT", "/serial", "serial" },
	{ "PUT", "/hotplug/memory", "hotplug_memory" },
	{ "PATCH", "/drives/{drive_id}", "drive" },
	{ "PATCH", "/network-interfaces/{iface_id}", "network" },
	{ "PATCH", "/machine-config", "machine_cfg" },
	{ "PATCH", "/mmds", "mmds" },
	{ "PATCH", "/pmem/{id}", "pmem" },
	{ "PATCH", "/hotplug/memory", "hotplug_memory" },
};

/* A request to @path whose @field is there, or has @value unless that is NULL. */
struct pattern {
	const char *path, *field, *value;
};

static const struct pattern deprecated[] = {
	{ "/machine-config", "cpu_template" },
	{ "/mmds/config", "version", "V1" },
	{ "/snapshot/load", "mem_file_path" },
	{ "/snapshot/load", "enable_diff_snapshots", "true" },
	{ "/vsock", "vsock_id" },
};

/* The first that matches counts. */
static const struct {
	struct pattern pattern;
	const char *name;
} timed[] = {
	{ { "/snapshot/create", "snapshot_type", "Diff" }, "diff_create_snapshot" },
	{ { "/snapshot/create", "snapshot_path" }, "full_create_snapshot" },
	{ { "/snapshot/load", "snapshot_path" }, "load_snapshot" },
	{ { "/vm", "state", "Paused" }, "pause_vm" },
	{ { "/vm", "state", "Resumed" }, "resume_vm" },
};

static bool matches(const struct request *request, const struct pattern *pattern)
{
	const char *value;

	if (strcmp(request->route->path, pattern->path) != 0)
		return false;
	value = json_get_text(request->body, pattern->field);
	return value && (!pattern->value || strcmp(value, pattern->value) == 0);
}

static json_object *group_in(json_object *groups, const char *name)
{
	return json_get(groups, name) ?: json_set(groups, name, json_object_new_object());
}

static void add(json_object *groups, const char *group, const char *name, uint64_t amount)
{
	json_object *figures = group_in(groups, group);

	json_set_number(figures, name, json_get_number(figures, name) + amount);
}

static void count(json_object *groups, const struct counted_route *route, uint64_t requests,
		  uint64_t failures)
{
	const bool is_get = strcmp(route->method, "GET") == 0;
	const char *group =
		strcmp(route->method, "PUT") == 0 ? "put_api_requests" : "patch_api_requests";
	char name[32];

	snprintf(name, sizeof(name), "%s_count", route->name);
	add(groups, is_get ? "get_api_requests" : group, name, requests);
	snprintf(name, sizeof(name), "%s_fails", route->name);
	if (!is_get)
		add(groups, group, name, failures);
}

/* Firecracker times a request in its API's thread and again in its VMM's. Here they are one. */
static void set_latency(json_object *groups, const char *name, uint64_t us)
{
	char inner[32];

	snprintf(inner, sizeof(inner), "vmm_%s", name);
	json_set_number(group_in(groups, LATENCIES), name, us);
	json_set_number(group_in(groups, LATENCIES), inner, us);
}

void requests_note(struct request *request, uint64_t ns)
{
	const bool has_failed = request->reply.status >= HTTP_BAD_REQUEST;
	json_object *tallies = request->api->tallies;

	for (size_t i = 0; request->route && i < ARRAY_SIZE(counted_routes); i++) {
		if (strcmp(counted_routes[i].method, request->route->method) == 0 &&
		    strcmp(counted_routes[i].path, request->route->path) == 0)
			count(tallies, &counted_routes[i], 1, has_failed);
	}
	if (!request->route || has_failed)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(deprecated); i++)
		request->reply.is_deprecated |= matches(request, &deprecated[i]);
	if (request->reply.is_deprecated)
		add(tallies, DEPRECATED, "deprecated_http_api_calls", 1);
	for (size_t i = 0; i < ARRAY_SIZE(timed); i++) {
		if (matches(request, &timed[i].pattern)) {
			set_latency(tallies, timed[i].name, (ns + 999) / 1000);
			break;
		}
	}
}

void requests_describe(const struct api *api, json_object *totals, json_object *levels)
{
	for (size_t i = 0; i < ARRAY_SIZE(counted_routes); i++)
		count(totals, &counted_routes[i], 0, 0);
	add(totals, DEPRECATED, "deprecated_http_api_calls", 0);
	for (size_t i = 0; i < ARRAY_SIZE(timed); i++)
		set_latency(levels, timed[i].name, 0);

	json_object_object_foreach (api->tallies, group, figures) {
		json_update(group_in(strcmp(group, LATENCIES) == 0 ? levels : totals, group),
			    figures);
	}
}
