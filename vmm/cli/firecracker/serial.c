// SPDX-License-Identifier: Apache-2.0
/* /serial. */
#include "vmm/cli/firecracker/devices.h"

static const struct field serial_fields[] = {
	{ "serial_out_path", FIELD_TEXT },
	{ "rate_limiter", FIELD_OBJECT, .members = bucket_fields },
	{ NULL },
};

static int configure_serial(struct request *request, const json_object *serial)
{
	const json_object *bucket = json_get(serial, "rate_limiter");
	int ret = api_pass_field(request, serial, "serial_out_path", "console");

	if (ret || !bucket)
		return ret;
	return api_set_option(request, "rate_limiter", "console-limit", bucket_rate(bucket).text);
}

static int put_serial(struct request *request)
{
	return configure_serial(request, request->body) ?: api_keep(request);
}

static int configure(struct request *request)
{
	return configure_serial(request, json_get(request->api->config, "serial"));
}

/* It is the process's business, and Firecracker's description of a VM has no such member. */
static void describe(const struct request *request, json_object *config)
{
	if (config)
		json_object_object_del(config, "serial");
}

static const struct route routes[] = {
	{ "PUT", "/serial", BEFORE_BOOT, put_serial, serial_fields, "serial" },
	{ NULL },
};

const struct route_group serial_routes = { routes, configure, .describe = describe };
