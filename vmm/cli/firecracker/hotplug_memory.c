// SPDX-License-Identifier: Apache-2.0
/* /hotplug/memory. */
#include "vmm/cli/firecracker/api.h"

#define KEY "memory-hotplug"

static const struct field memory_fields[] = {
	{ "total_size_mib", FIELD_NUMBER, REQUIRED, .min = 128, .max = INT32_MAX },
	{ "slot_size_mib", FIELD_NUMBER, .min = 128, .max = 1 << 20 },
	{ "block_size_mib", FIELD_NUMBER, .min = 2, .max = 1024 },
	{ NULL },
};

static const struct field size_change[] = {
	{ "requested_size_mib", FIELD_NUMBER, REQUIRED, .max = INT32_MAX },
	{ NULL },
};

static int configure(struct request *request)
{
	const json_object *memory = json_get(request->api->config, KEY);
	int ret = api_pass_field(request, memory, "total_size_mib", "hotmem");

	ret = ret ?: api_pass_field(request, memory, "slot_size_mib", "hotmem-slot");
	return ret ?: api_pass_field(request, memory, "block_size_mib", "hotmem-block");
}

static int put_memory(struct request *request)
{
	json_object *memory = request->body;
	const uint64_t slot = json_get_number(memory, "slot_size_mib") ?: 128;
	const uint64_t block = json_get_number(memory, "block_size_mib") ?: 2;

	if (block & (block - 1))
		return refuse_field(request, "block_size_mib", "it is not a power of two");
	if (slot % block)
		return refuse_field(request, "slot_size_mib", "it is not a multiple of a block");
	if (json_get_number(memory, "total_size_mib") % slot)
		return refuse_field(request, "total_size_mib", "it is not a multiple of a slot");
	json_set_number(memory, "slot_size_mib", slot);
	json_set_number(memory, "block_size_mib", block);
	return api_keep(request);
}

static int require_memory(struct request *request)
{
	if (api_option(request, "hotmem"))
		return 0;
	return refuse(request, "the guest has no memory to plug\n"
			       "give it some before it boots: PUT /hotplug/memory, or --hotmem");
}

static int patch_memory(struct request *request)
{
	return require_memory(request) ?:
		       api_pass_field(request, request->body, "requested_size_mib", "hotmem-size");
}

static int get_memory(struct request *request)
{
	json_object *status;

	if (api_refresh(request) || require_memory(request))
		return REFUSED;
	status = json_object_new_object();
	json_set_number(status, "total_size_mib", api_option(request, "hotmem") / MiB);
	json_set_number(status, "slot_size_mib", api_option(request, "hotmem-slot") / MiB);
	json_set_number(status, "block_size_mib", api_option(request, "hotmem-block") / MiB);
	json_set_number(status, "plugged_size_mib",
			api_counter(request->api, "hotmem.bytes") / MiB);
	json_set_number(status, "requested_size_mib",
			api_counter(request->api, "hotmem.target_bytes") / MiB);
	return reply_json(request, status);
}

static const struct route routes[] = {
	{ "GET", "/hotplug/memory", ANY_TIME, get_memory },
	{ "PUT", "/hotplug/memory", BEFORE_BOOT, put_memory, memory_fields, KEY },
	{ "PATCH", "/hotplug/memory", AFTER_BOOT, patch_memory, size_change },
	{ NULL },
};

const struct route_group hotplug_memory_routes = { routes, configure, .is_in_snapshots = true };
