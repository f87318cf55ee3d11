// SPDX-License-Identifier: Apache-2.0
/* /drives. They are kept in the order in which the guest finds them: the root comes first. */
#include <string.h>
#include <sys/stat.h>

#include "vmm/cli/firecracker/devices.h"
#include "vmm/cli/settings.h"

#define PARTUUID_CHARACTERS "0123456789abcdefABCDEF-/PRTNO="

static const struct field drive_fields[] = {
	{ "drive_id", FIELD_TEXT, REQUIRED },
	{ "socket", FIELD_TEXT },
	{ "path_on_host", FIELD_TEXT },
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

static int check_root(struct request *request)
{
	const char *partuuid = json_get_text(request->body, "partuuid") ?: "";

	if (is_root(request->body) && partuuid[strspn(partuuid, PARTUUID_CHARACTERS)])
		return refuse_field(request, "partuuid", "'%.64s' is not a partition's UUID",
				    partuuid);
	return device_check_root(request, &drive_list);
}

/* The back end of a vhost-user drive has its file, and serves its requests. */
static int refuse_fields_of_files(struct request *request)
{
	static const char *const names[] = { "path_on_host", "is_read_only", "io_engine",
					     "rate_limiter" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (json_get(request->body, names[i]))
			return refuse_field(request, names[i],
					    "a drive with a socket cannot have it\n"
					    "leave it out, and set it in the back end");
	}
	return 0;
}

static int check_source(struct request *request)
{
	const char *socket = json_get_text(request->body, "socket");
	struct stat file;

	if (!socket && !json_get(request->body, "path_on_host"))
		return refuse_field(request, "path_on_host", "it is missing");
	if (!socket)
		return api_check_file(request, "path_on_host",
				      !json_get_bool(request->body, "is_read_only"));
	if (refuse_fields_of_files(request))
		return REFUSED;
	if (stat(socket, &file) < 0 || !S_ISSOCK(file.st_mode))
		return refuse_field(request, "socket",
				    "there is no socket %s\nstart the vhost-user back end first",
				    socket);
	return 0;
}

static void describe_drive(const struct api *api, const json_object *drive,
			   struct device_keys *keys)
{
	const char *partuuid = json_get_text(drive, "partuuid") ?: "";
	const char *engine = json_get_text(drive, "io_engine");
	const char *socket = json_get_text(drive, "socket");
	const char *path = json_get_text(drive, "path_on_host");
	int fd = held_files_find(api, path);

	/* It has more room than the library allows, which so refuses a name that is cut short here.
	 */
	snprintf(keys->root, sizeof(keys->root), "%s%s", *partuuid ? "PARTUUID=" : "", partuuid);
	snprintf(keys->fd, sizeof(keys->fd), "%d", fd);
	device_keys_add(keys, "file", socket ?: path);
	device_keys_add(keys, "vhost-user", socket ? "true" : NULL);
	device_keys_add(keys, "fd", fd < 0 ? NULL : keys->fd);
	/* A guest may write anything to its drive, even what looks like another format. */
	device_keys_add(keys, "raw", "true");
	device_keys_add(keys, "ro", json_get_text(drive, "is_read_only"));
	device_keys_add(keys, "cache", json_get_text(drive, "cache_type"));
	device_keys_add(keys, "root", is_root(drive) ? keys->root : NULL);
	if (engine)
		device_keys_add(keys, "io", strcmp(engine, "Async") == 0 ? "uring" : "threads");
	device_keys_add_limiter(keys, json_get(drive, "rate_limiter"), "");
}

const struct device_list drive_list = {
	"drives", "drive_id", "disk", "drive", "is_root_device", describe_drive,
};

static void move_to_front(json_object *list, size_t index)
{
	json_object *item = json_object_get(json_at(list, index));

	for (; index; index--)
		json_object_array_put_idx(list, index, json_object_get(json_at(list, index - 1)));
	json_object_array_put_idx(list, 0, item);
}

static int put_drive(struct request *request)
{
	json_object *drive = request->body, *drives;

	if (device_check_id(request, "drive_id") || check_root(request) || check_source(request))
		return REFUSED;
	if (!json_get(drive, "socket"))
		json_set_bool(drive, "is_read_only", json_get_bool(drive, "is_read_only"));
	if (!json_get(drive, "cache_type"))
		json_set_text(drive, "cache_type", "Writeback");
	if (device_put(request, &drive_list))
		return REFUSED;
	drives = json_get(request->api->config, "drives");
	if (is_root(drive))
		move_to_front(drives, (size_t)device_find(drives, "drive_id", request->id));
	return 0;
}

static int patch_drive(struct request *request)
{
	const char *path = json_get_text(request->body, "path_on_host"), *socket;
	json_object *drive;
	struct name name;

	if (device_check_id(request, "drive_id") ||
	    !(drive = device_lookup(request, &drive_list, &name)))
		return REFUSED;
	/* This asks the back end for the drive's size. */
	socket = json_get_text(drive, "socket");
	if (socket)
		return refuse_fields_of_files(request) ?:
			       refuse_if_failed(request, vmm_update_device(request->vm, name.text,
									   "file", socket));
	if (api_check_file(request, "path_on_host", !json_get_bool(drive, "is_read_only")))
		return REFUSED;
	if (path && vmm_update_device(request->vm, name.text, "file", path) < 0)
		return refuse_field(request, "path_on_host", "%s", vmm_error());
	if (path)
		json_set_text(drive, "path_on_host", path);
	return limiter_update(request, "rate_limiter", name.text, "", drive);
}

static int delete_drive(struct request *request)
{
	return device_delete(request, &drive_list);
}

static int configure(struct request *request)
{
	/* With PCI, Firecracker lets devices come and go. */
	if (request->api->has_pci && api_set_option(request, NULL, "hotplug", "true"))
		return REFUSED;
	return device_add_all(request, &drive_list);
}

static void describe(const struct request *request, json_object *config)
{
	if (!json_get(config, "drives") && !run_setting(request->api->run, "disk"))
		json_set(config, "drives", json_object_new_array());
}

static const struct route routes[] = {
	{ "PUT", "/drives/{drive_id}", ANY_TIME, put_drive, drive_fields, "drives" },
	{ "PATCH", "/drives/{drive_id}", AFTER_BOOT, patch_drive, drive_changes },
	{ "DELETE", "/drives/{drive_id}", AFTER_BOOT, delete_drive, removal_fields,
	  .may_lack_body = true },
	{ NULL },
};

const struct route_group drive_routes = { routes, configure, .describe = describe,
					  .is_in_snapshots = true };
