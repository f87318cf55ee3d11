// SPDX-License-Identifier: Apache-2.0
/* /snapshot, and Firecracker's two routes below it. */
#include <stdlib.h>
#include <string.h>

#include "vmm/cli/firecracker/config_file.h"
#include "vmm/cli/firecracker/devices.h"
#include "vmm/cli/http/parse.h"
#include "vmm/cli/settings.h"
#include "vmm/cli/signals.h"

#define PATIENCE_MS 10000

static bool has_text(const json_object *object, const char *key, const char *text)
{
	return strcmp(json_get_text(object, key) ?: "", text) == 0;
}

/* The note is the configuration, so that the devices keep their IDs. */
static const char *make_note(struct request *request)
{
	const char *note = json_format(request->api->config, false);

	if (!note)
		refuse(request, "out of memory");
	return note;
}

static int save(struct request *request, const char *path, bool keep_disks)
{
	const char *note = make_note(request);

	if (!note)
		return REFUSED;
	return refuse_if_failed(request,
				(keep_disks ? vmm_save_snapshot : vmm_save_snapshot_without_disks)(
					request->vm, path, NULL, note, PATIENCE_MS));
}

static const struct field snapshot_fields[] = {
	{ "path", FIELD_TEXT, REQUIRED },
	{ "stop", FIELD_BOOL },
	{ "keep_disks", FIELD_BOOL },
	{ NULL },
};

static int put_snapshot(struct request *request)
{
	bool stop = json_get_bool(request->body, "stop");
	/* The disks of a VM that stops stay as they are. */
	bool keep_disks = json_get(request->body, "keep_disks") ?
				  json_get_bool(request->body, "keep_disks") :
				  !stop;
	bool was_running = vmm_get_state(request->vm) == VMM_STATE_RUNNING;
	int ret = stop ? refuse_if_failed(request, vmm_pause(request->vm, PATIENCE_MS)) : 0;

	ret = ret ?: save(request, json_get_text(request->body, "path"), keep_disks);
	if (stop && ret == 0)
		vmm_stop(request->vm);
	else if (stop && was_running)
		vmm_resume(request->vm);
	return ret;
}

static const struct field create_fields[] = {
	{ "snapshot_path", FIELD_TEXT, REQUIRED },
	{ "mem_file_path", FIELD_TEXT, REQUIRED },
	{ "snapshot_type", FIELD_TEXT, .choices = "Full|Diff" },
	{ "sync_snapshot_files", FIELD_BOOL },
	{ NULL },
};

/* Firecracker's clients copy the drives themselves, and expect the guest to use those that they
 * name. */
static int create(struct request *request)
{
	const json_object *body = request->body;
	const char *note = make_note(request);
	unsigned int flags = 0;

	if (!note)
		return REFUSED;
	if (has_text(body, "snapshot_type", "Diff"))
		flags |= VMM_SNAPSHOT_DIFF;
	if (json_get(body, "sync_snapshot_files") && !json_get_bool(body, "sync_snapshot_files"))
		flags |= VMM_SNAPSHOT_NO_SYNC;
	if (vmm_get_state(request->vm) == VMM_STATE_RUNNING)
		return refuse(
			request,
			"the microVM is running\npause it first: PATCH /vm {\"state\": \"Paused\"}");
	return refuse_if_failed(
		request, vmm_save_snapshot_pair(request->vm, json_get_text(body, "snapshot_path"),
						json_get_text(body, "mem_file_path"), note, flags,
						PATIENCE_MS));
}

static const struct field backend_fields[] = {
	{ "backend_type", FIELD_TEXT, REQUIRED, .choices = "File|Uffd" },
	{ "backend_path", FIELD_TEXT, REQUIRED },
	{ NULL },
};

static const struct field interface_fields[] = {
	{ "iface_id", FIELD_TEXT, REQUIRED },
	{ "host_dev_name", FIELD_TEXT, REQUIRED },
	{ NULL },
};

static const struct field vsock_fields[] = {
	{ "uds_path", FIELD_TEXT, REQUIRED },
	{ NULL },
};

static const struct field load_fields[] = {
	{ "snapshot_path", FIELD_TEXT, REQUIRED },
	{ "mem_file_path", FIELD_TEXT },
	{ "mem_backend", FIELD_OBJECT, .members = backend_fields },
	{ "resume_vm", FIELD_BOOL },
	{ "network_overrides", FIELD_OBJECTS, .members = interface_fields },
	{ "vsock_override", FIELD_OBJECT, .members = vsock_fields },
	{ "clock_realtime", FIELD_BOOL }, /* the clocks always move on */
	{ "enable_diff_snapshots", FIELD_BOOL },
	{ "track_dirty_pages", FIELD_BOOL },
	{ "huge_pages", FIELD_TEXT, .choices = "Snapshot|None|Transparent|2M" },
	{ NULL },
};

/* The members of a configuration that describe the guest's machine */
static const char *const machine_keys[] = {
	"machine-config", "drives",	 "network-interfaces", "vsock", "entropy",
	"balloon",	  "mmds-config", "cpu-config",	       "pmem",	"memory-hotplug",
};

static int require_unconfigured(struct request *request)
{
	const json_object *config = request->api->config;
	const char *found = json_get(config, "boot-source") ? "boot-source" : NULL;

	for (size_t i = 0; i < ARRAY_SIZE(machine_keys); i++)
		found = json_get(config, machine_keys[i]) ? machine_keys[i] : found;
	if (found)
		return refuse(
			request,
			"a snapshot cannot be loaded once %s has been configured\nload it into a fresh process",
			found);
	return 0;
}

static int override_taps(struct request *request, json_object *interfaces)
{
	json_object *overrides = json_get(request->body, "network_overrides");

	for (size_t i = 0; overrides && i < json_object_array_length(overrides); i++) {
		json_object *change = json_at(overrides, i);
		int index = device_find(interfaces, "iface_id", json_get_text(change, "iface_id"));

		if (index < 0)
			return refuse_field(request, "network_overrides",
					    "the snapshot has no interface '%.64s'",
					    json_get_text(change, "iface_id"));
		json_update(json_at(interfaces, (size_t)index), change);
	}
	return 0;
}

/* The kernel need not exist on this host, so this is no request. It only serves GET /vm/config. */
static int adopt_boot_source(struct request *request, const json_object *saved)
{
	static const char *const fields[] = { "kernel_image_path", "initrd_path", "boot_args" };
	auto_json json_object *boot = json_object_new_object();

	if (!saved)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (json_get_text(saved, fields[i]))
			json_set_text(boot, fields[i], json_get_text(saved, fields[i]));
	}
	return api_store(request, "boot-source", boot);
}

/* As a configuration file, since the note may be anything. One that is not ours is passed over. */
static int adopt_note(struct request *request, const char *note)
{
	auto_json json_object *saved = NULL, *machine = json_object_new_object();
	const char *text;

	if (note)
		parse_json(note, strlen(note), JSON_STRICT, &saved, &(struct fault){ 0 });
	for (size_t i = 0; i < ARRAY_SIZE(machine_keys); i++) {
		if (json_get(saved, machine_keys[i]))
			json_set(machine, machine_keys[i],
				 json_object_get(json_get(saved, machine_keys[i])));
	}
	if (override_taps(request, json_get(machine, "network-interfaces")))
		return REFUSED;
	if (json_object_is_type(json_get(machine, "vsock"), json_type_object))
		json_update(json_get(machine, "vsock"), json_get(request->body, "vsock_override"));
	text = json_format(machine, false);
	if (!text)
		return refuse(request, "out of memory");
	if (config_load(request->api, CONFIG_MACHINE, text, &request->fault))
		return fault_nest(&request->fault, "snapshot");
	return adopt_boot_source(request, json_get(saved, "boot-source"));
}

/*
 * A handler expects the pages that the snapshot had. From a file, huge pages mean a copy in the
 * place of a mapping, so a clone gets them only on request.
 */
static int choose_pages(struct request *request, bool has_handler)
{
	json_object *machine = json_get(request->api->config, "machine-config");
	bool is_inherited = !json_get(request->body, "huge_pages") ||
			    has_text(request->body, "huge_pages", "Snapshot");

	if (machine && !is_inherited)
		json_set_text(machine, "huge_pages", json_get_text(request->body, "huge_pages"));
	if (is_inherited ? has_handler && machine_wants_huge_pages(machine) :
			   machine_wants_huge_pages(request->body))
		return api_set_option(request, "huge_pages", "memory-backing", "hugetlb");
	return 0;
}

static int restore(struct request *request, const char *memory_path)
{
	json_object *body = request->body;
	const bool has_handler = has_text(json_get(body, "mem_backend"), "backend_type", "Uffd");
	int ret;

	request->api->is_restoring = true;
	ret = api_configure(request);
	request->api->is_restoring = false;

	ret = ret ?: api_pass_field(request, body, "snapshot_path", "restore");
	ret = ret   ?:
		      api_set_option(request, NULL,
				     has_handler ? "restore-handler" : "restore-memory",
				     memory_path);
	ret = ret ?: choose_pages(request, has_handler);
	if (ret == 0 && (json_get_bool(body, "track_dirty_pages") ||
			 json_get_bool(body, "enable_diff_snapshots")))
		ret = api_set_option(request, "track_dirty_pages", "track-dirty-pages", "true");
	ret = ret ?: api_pass_field(request, json_get(body, "vsock_override"), "uds_path", "vsock");
	catch_memory_faults(memory_path, has_handler);
	if (ret == 0 && !json_get_bool(body, "resume_vm"))
		ret = refuse_if_failed(request, vmm_pause(request->vm, -1));
	return ret ?: refuse_if_failed(request, vmm_start(request->vm));
}

static int load(struct request *request)
{
	const char *old_way = json_get_text(request->body, "mem_file_path");
	const char *new_way = json_get_text(json_get(request->body, "mem_backend"), "backend_path");
	char *note = NULL;
	int ret;

	if (!old_way == !new_way)
		return refuse(request, "exactly one of mem_backend and mem_file_path is needed");
	if (require_unconfigured(request))
		return REFUSED;
	ret = refuse_if_failed(
		request,
		vmm_read_snapshot_note(json_get_text(request->body, "snapshot_path"), &note));
	ret = ret ?: adopt_note(request, note);
	ret = ret ?: restore(request, old_way ?: new_way);
	free(note);
	for (size_t i = 0; ret && i < ARRAY_SIZE(machine_keys); i++)
		json_object_object_del(request->api->config, machine_keys[i]);
	if (ret)
		json_object_object_del(request->api->config, "boot-source");
	return ret;
}

static const struct route routes[] = {
	{ "PUT", "/snapshot", AFTER_BOOT, put_snapshot, snapshot_fields },
	{ "PUT", "/snapshot/create", AFTER_BOOT, create, create_fields },
	{ "PUT", "/snapshot/load", BEFORE_BOOT, load, load_fields },
	{ NULL },
};

const struct route_group snapshot_routes = { routes };
