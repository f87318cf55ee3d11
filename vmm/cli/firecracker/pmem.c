// SPDX-License-Identifier: Apache-2.0
/* /pmem. */
#include "vmm/cli/firecracker/devices.h"
#include "vmm/cli/settings.h"

static const struct field pmem_fields[] = {
	{ "id", FIELD_TEXT, REQUIRED },
	{ "path_on_host", FIELD_TEXT, REQUIRED },
	{ "root_device", FIELD_BOOL },
	{ "read_only", FIELD_BOOL },
	{ "rate_limiter", FIELD_OBJECT, .members = limiter_fields },
	{ NULL },
};

static const struct field pmem_changes[] = {
	{ "id", FIELD_TEXT, REQUIRED },
	{ "rate_limiter", FIELD_OBJECT, .members = limiter_fields },
	{ NULL },
};

static void describe_pmem(const struct api *api, const json_object *pmem, struct device_keys *keys)
{
	device_keys_add(keys, "file", json_get_text(pmem, "path_on_host"));
	device_keys_add(keys, "ro", json_get_text(pmem, "read_only"));
	device_keys_add(keys, "root", json_get_text(pmem, "root_device"));
	device_keys_add_limiter(keys, json_get(pmem, "rate_limiter"), "");
}

const struct device_list pmem_list = { "pmem", "id", "pmem", "pmem", "root_device", describe_pmem };

static int put_pmem(struct request *request)
{
	json_object *pmem = request->body;
	const bool read_only = json_get_bool(pmem, "read_only");

	if (device_check_id(request, "id") || device_check_root(request, &pmem_list) ||
	    api_check_file(request, "path_on_host", !read_only))
		return REFUSED;
	json_set_bool(pmem, "read_only", read_only);
	json_set_bool(pmem, "root_device", json_get_bool(pmem, "root_device"));
	return device_put(request, &pmem_list);
}

static int patch_pmem(struct request *request)
{
	json_object *pmem;
	struct name name;

	if (device_check_id(request, "id") || !(pmem = device_lookup(request, &pmem_list, &name)))
		return REFUSED;
	return limiter_update(request, "rate_limiter", name.text, "", pmem);
}

static int delete_pmem(struct request *request)
{
	return device_delete(request, &pmem_list);
}

static int configure(struct request *request)
{
	return device_add_all(request, &pmem_list);
}

static void describe(const struct request *request, json_object *config)
{
	if (!json_get(config, "pmem") && !run_setting(request->api->run, "pmem"))
		json_set(config, "pmem", json_object_new_array());
}

static const struct route routes[] = {
	{ "PUT", "/pmem/{id}", ANY_TIME, put_pmem, pmem_fields, "pmem" },
	{ "PATCH", "/pmem/{id}", AFTER_BOOT, patch_pmem, pmem_changes },
	{ "DELETE", "/pmem/{id}", AFTER_BOOT, delete_pmem, removal_fields, .may_lack_body = true },
	{ NULL },
};

const struct route_group pmem_routes = { routes, configure, .describe = describe,
					 .is_in_snapshots = true };
