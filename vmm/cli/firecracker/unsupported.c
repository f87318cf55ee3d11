// SPDX-License-Identifier: Apache-2.0
/* Firecracker's routes that we lack. Each is refused by its name, with what to do instead. */
#include "vmm/cli/firecracker/api.h"

static int lacks(struct request *request, const char *what, const char *instead)
{
	return refuse(request, "%s %s is not supported: there is no %s\n%s", request->route->method,
		      request->route->path, what, instead);
}

static int no_pmem(struct request *request)
{
	return lacks(request, "persistent memory", "use a drive");
}

static int no_hotplug(struct request *request)
{
	return lacks(request, "memory hotplug", "boot with more memory, and a balloon");
}

static int no_hinting(struct request *request)
{
	return lacks(request, "free page hinting", "use the balloon's free_page_reporting");
}

static int no_serial(struct request *request)
{
	return lacks(request, "setting for the serial port", "use --console FILE");
}

static const struct route routes[] = {
	{ "PUT", "/pmem/{id}", ANY_TIME, no_pmem, any_json, "pmem" },
	{ "PATCH", "/pmem/{id}", ANY_TIME, no_pmem, any_json },
	{ "GET", "/hotplug/memory", ANY_TIME, no_hotplug },
	{ "PUT", "/hotplug/memory", ANY_TIME, no_hotplug, any_json, "memory-hotplug" },
	{ "PATCH", "/hotplug/memory", ANY_TIME, no_hotplug, any_json },
	{ "GET", "/balloon/hinting/status", ANY_TIME, no_hinting },
	{ "PATCH", "/balloon/hinting/start", ANY_TIME, no_hinting, any_json },
	{ "PATCH", "/balloon/hinting/stop", ANY_TIME, no_hinting },
	{ "PUT", "/serial", ANY_TIME, no_serial, any_json },
	{ NULL },
};

const struct route_group unsupported_routes = { routes };
