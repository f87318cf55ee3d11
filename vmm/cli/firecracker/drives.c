// SPDX-License-Identifier: Apache-2.0
/* /drives. They are kept in the order in which the guest finds them: the root comes first. */
#include <string.h>

#include "vmm/cli/firecracker/devices.h"
#include "vmm/cli/settings.h"

#define PARTUUID_CHARACTERS "0123456789abcdefABCDEF-/PRTNO="

static const struct field drive_fields[] = {
	{ "drive_id", FIELD_TEXT, REQUIRED },
	{ "socket", FIELD_TEXT,
	  .unsupported = "give path_on_host: there are no vhost-user drives" },
	{ "path_on_host", FIELD_TEXT, REQUIRED },
	{ "is_root_device", FIELD_BOOL, REQUIRED },
	{ "is_read_only", FIELD_BOOL },
	{ "partuuid", FIELD_TEXT },
	{ "cache_type", FIELD_TEXT, .choices = "Unsafe|Writeback" },
	{ "io_engine", FIELD_TEXT, .choices = "Sync|Async" },
	{ "rate_limiter", FIELD_OBJECT, .members = limiter_fields },
	{ NULL },
};

static const struct field drive_changes[] = {
	{ "drive_id", FIELD_TEXT, REQUIRED },
	{ "path_on_host", FIELD_TEXT },
	{ "rate_limiter", FIELD_OBJECT, .members = limiter_fields },
	{ NULL },
};

static bool is_root(const json_object *drive)
{
	return json_get_bool(drive, "is_root_device");
}

static int check_root(struct request *request, json_object *drives)
{
	const char *partuuid = json_get_text(request->body, "partuuid") ?: "";
	const json_object *first = json_at(drives, 0);

	if (!is_root(request->body))
		return 0;
	if (partuuid[strspn(partuuid, PARTUUID_CHARACTERS)])
		return refuse_field(request, "partuuid", "'%.64s' is not a partition's UUID",
				    partuuid);
	if (is_root(first) && strcmp(json_get_text(first, "drive_id"), request->id) != 0)
		return refuse_field(request, "is_root_device",
				    "the drive '%.64s' is the root already",
				    json_get_text(first, "drive_id"));
	return 0;
}

static void move_to_front(json_object *list, size_t index)
{
	json_object *item = json_object_get(json_at(list, index));

	for (; index; index--)
		json_object_array_put_idx(list, index, json_object_get(json_at(list, index - 1)));
	json_object_array_put_idx(list, 0, item);
}

static int put_drive(struct request *request)
{
	json_object *drive = request->body, *config = request->api->config;
	bool read_only = json_get_bool(drive, "is_read_only");
	int ret = device_check_id(request, "drive_id");

	ret = ret ?: check_root(request, json_get(config, "drives"));
	ret = ret ?: api_check_file(request, "path_on_host", !read_only);
	ret = ret ?: device_keep(request, "drive_id");
	if (ret)
		return ret;
	json_set_bool(drive, "is_read_only", read_only);
	if (!json_get(drive, "cache_type"))
		json_set_text(drive, "cache_type", "Writeback");
	if (is_root(drive)) {
		json_object *drives = json_get(config, "drives");

		move_to_front(drives, (size_t)device_find(drives, "drive_id", request->id));
	}
	return 0;
}

static int patch_drive(struct request *request)
{
	json_object *drives = json_get(request->api->config, "drives");
	int index = device_find(drives, "drive_id", request->id);
	json_object *drive = json_at(drives, (size_t)index);
	const char *path = json_get_text(request->body, "path_on_host");
	char device[16];

	if (device_check_id(request, "drive_id"))
		return REFUSED;
	if (!drive)
		return refuse(request, "there is no drive '%.64s'\nGET /vm/config lists them",
			      request->id);
	snprintf(device, sizeof(device), "disk%d", index);
	if (api_check_file(request, "path_on_host", !json_get_bool(drive, "is_read_only")))
		return REFUSED;
	if (path && vmm_update_device(request->vm, device, "file", path) < 0)
		return refuse_field(request, "path_on_host", "%s", vmm_error());
	if (path)
		json_set_text(drive, "path_on_host", path);
	return limiter_update(request, "rate_limiter", device, "", drive);
}

static int add_drive(struct request *request, const json_object *drive)
{
	const char *partuuid = json_get_text(drive, "partuuid") ?: "";
	const char *engine = json_get_text(drive, "io_engine");
	struct device_keys keys = { 0 };
	/* Longer than the library allows, so that it refuses a name that is cut short here */
	char root[128];

	snprintf(root, sizeof(root), "%s%s", *partuuid ? "PARTUUID=" : "", partuuid);
	device_keys_add(&keys, "file", json_get_text(drive, "path_on_host"));
	/* A guest may write anything to its drive, even what looks like another format. */
	device_keys_add(&keys, "raw", "true");
	device_keys_add(&keys, "ro", json_get_text(drive, "is_read_only"));
	device_keys_add(&keys, "cache", json_get_text(drive, "cache_type"));
	if (is_root(drive))
		device_keys_add(&keys, "root", root);
	if (engine)
		device_keys_add(&keys, "io", strcmp(engine, "Async") == 0 ? "uring" : "threads");
	device_keys_add_limiter(&keys, json_get(drive, "rate_limiter"), "");
	return device_add(request, "disk", &keys);
}

static int configure(struct request *request)
{
	const json_object *drives = json_get(request->api->config, "drives"), *drive;
	int ret = 0;

	for (size_t i = 0; ret == 0 && (drive = json_at(drives, i)); i++)
		ret = add_drive(request, drive);
	return ret;
}

static void describe(const struct request *request, json_object *config)
{
	if (!json_get(config, "drives") && !run_setting(request->api->run, "disk"))
		json_set(config, "drives", json_object_new_array());
}

static const struct route routes[] = {
	{ "PUT", "/drives/{drive_id}", BEFORE_BOOT, put_drive, drive_fields, "drives" },
	{ "PATCH", "/drives/{drive_id}", AFTER_BOOT, patch_drive, drive_changes },
	{ NULL },
};

const struct route_group drive_routes = { routes, configure, .describe = describe,
					  .is_in_snapshots = true };
