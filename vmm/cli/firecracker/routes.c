// SPDX-License-Identifier: Apache-2.0
/* The table of routes, and the checks that all of them share. */
#include <string.h>

#include "base/loop.h"
#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/firecracker/logger.h"
#include "vmm/cli/http/http.h"
#include "vmm/cli/http/parse.h"
#include "vmm/cli/http/server.h"

#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* clang-format off */
#define GROUPS(X) \
	X(logger_routes) \
	X(metrics_routes) \
	X(instance_routes) \
	X(stat_routes) \
	X(profile_routes) \
	X(debug_routes) \
	X(task_routes) \
	X(exec_routes) \
	X(machine_routes) \
	X(cpu_config_routes) \
	X(held_file_routes) \
	X(hotplug_memory_routes) \
	X(serial_routes) \
	X(drive_routes) \
	X(pmem_routes) \
	X(interface_routes) \
	X(mmds_routes) \
	X(vsock_routes) \
	X(entropy_routes) \
	X(balloon_routes) \
	X(profiling_routes) \
	X(prometheus_routes) \
	X(snapshot_routes) \
	/* the end */
/* clang-format on */

#define DECLARE(group) extern const struct route_group group;
#define ADDRESS(group) &(group),

GROUPS(DECLARE)

const struct route_group *route_group_at(size_t index)
{
	static const struct route_group *const groups[] = { GROUPS(ADDRESS) };

	return index < ARRAY_SIZE(groups) ? groups[index] : NULL;
}

const struct route *route_at(size_t index)
{
	const struct route_group *group;

	for (size_t i = 0; (group = route_group_at(i)); i++) {
		for (const struct route *route = group->routes; route->method; route++) {
			if (index-- == 0)
				return route;
		}
	}
	return NULL;
}

int routes_call(struct request *request)
{
	const struct route *route = request->route;
	bool booted = api_has_booted(request->api);

	request->vm = request->api->run->vm;
	if (route->fields && schema_check(route->fields, request->body, &request->fault))
		return REFUSED;
	if (route->time == (booted ? BEFORE_BOOT : AFTER_BOOT))
		return refuse(request, "%s %s is not supported %s starting the microVM",
			      route->method, route->path, booted ? "after" : "before");
	return route->handle(request);
}

static bool matches(const struct route *route, const char *path, const char **id)
{
	size_t fixed = strcspn(route->path, "{");

	*id = NULL;
	if (!route->path[fixed])
		return strcmp(path, route->path) == 0;
	if (strncmp(path, route->path, fixed) != 0 || strchr(path + fixed, '/'))
		return false;
	*id = path + fixed;
	return true;
}

static int find_route(struct request *request, const char *method, const char *path)
{
	char others[64] = "";

	for (size_t i = 0; (request->route = route_at(i)); i++) {
		if (!matches(request->route, path, &request->id))
			continue;
		if (strcmp(request->route->method, method) == 0)
			return 0;
		snprintf(others + strlen(others), sizeof(others) - strlen(others), "%s%s",
			 *others ? " or " : "\nuse ", request->route->method);
	}
	return refuse(request, "there is no route %s %s%s", method, path, others);
}

int routes_submit(struct api *api, const char *path, json_object *body, struct fault *fault)
{
	struct request request = { .api = api, .body = body };
	int ret = find_route(&request, "PUT", path) ?: routes_call(&request);

	*fault = request.fault;
	return ret;
}

/* Copy the path in @target, without spare slashes at either end. */
static const char *path_of(const char *target, char path[SERVER_MAX_TARGET + 1])
{
	const char *start = http_path(target);
	size_t size;

	while (start[0] == '/' && start[1] == '/')
		start++;
	size = strlen(start);
	if (size > 1 && start[size - 1] == '/')
		size--;
	snprintf(path, SERVER_MAX_TARGET + 1, "%.*s", (int)size, start);
	return size ? path : "/";
}

static int read_request(struct request *request, const struct http_message *http)
{
	const struct route *route = request->route;

	if (request->id && request->id[strspn(request->id, ID_CHARACTERS)])
		return refuse(request, "an ID can have only letters, digits and underscores");
	if (!http->body && route->may_lack_body) {
		request->body = json_object_new_object();
		return request->body ? 0 : refuse(request, "out of memory");
	}
	if (!http->body != !route->fields)
		return refuse(request, "%s %s %s", route->method, route->path,
			      http->body ? "takes no body" : "needs a body in JSON");
	return http->body ? parse_json(http->body, http->body_size, JSON_STRICT, &request->body,
				       &request->fault) :
			    0;
}

/* Not the body, which can hold a guest's secrets. */
static void log_request(const struct http_message *http, const struct request *request)
{
	if (request->reply.status == HTTP_BAD_REQUEST)
		logger_write(LOGGER_ERROR, MODULE_API, "%s %s: %s", http->method, http->target,
			     request->fault.text);
	else
		logger_write(strcmp(http->method, "GET") == 0 ? LOGGER_DEBUG : LOGGER_INFO,
			     MODULE_API, "%s %s: %d", http->method, http->target,
			     request->reply.status);
}

void routes_answer(struct api *api, const struct http_message *http, struct reply *reply)
{
	const uint64_t begin_ns = clock_now_ns();
	struct request request = { .api = api };
	char path[SERVER_MAX_TARGET + 1];
	int ret;

	ret = find_route(&request, http->method, path_of(http->target, path));
	ret = ret ?: read_request(&request, http);
	reply_finish(&request, ret ?: routes_call(&request));
	requests_note(&request, clock_now_ns() - begin_ns);
	log_request(http, &request);
	json_object_put(request.body);
	*reply = request.reply;
}
