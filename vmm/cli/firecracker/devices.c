// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/firecracker/devices.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Of all kinds together, which the boot checks. This only keeps a list from growing. */
#define MAX_DEVICES 31

#define MAX_REFILL_MS (INT64_MAX / 1000000)

int device_find(json_object *list, const char *key, const char *id)
{
	json_object *device;

	for (size_t i = 0; (device = json_at(list, i)); i++) {
		if (strcmp(json_get_text(device, key), id) == 0)
			return (int)i;
	}
	return -1;
}

int device_check_id(struct request *request, const char *key)
{
	const char *id = json_get_text(request->body, key);

	if (!*id)
		return refuse_field(request, key, "it is empty");
	if (strcmp(id, request->id) != 0)
		return refuse_field(request, key, "it is '%.64s', but the path has '%.64s'", id,
				    request->id);
	return 0;
}

/* In the place of the device with its ID, or at the end. */
static int keep(struct request *request, const char *key)
{
	json_object *config = request->api->config;
	json_object *list = json_get(config, request->route->key) ?:
				    json_set(config, request->route->key, json_object_new_array());
	int found = device_find(list, key, request->id);
	size_t index = found >= 0 || !list ? (size_t)found : json_object_array_length(list);

	if (list && index == MAX_DEVICES)
		return refuse(request, "a guest can have at most %d devices", MAX_DEVICES);
	if (!list || json_object_array_put_idx(list, index, request->body) < 0)
		return refuse(request, "out of memory");
	json_object_get(request->body);
	return 0;
}

void device_keys_add(struct device_keys *keys, const char *key, const char *value)
{
	if (!value)
		return;
	assert(keys->count < DEVICE_MAX_KEYS);
	keys->pairs[2 * keys->count] = key;
	keys->pairs[2 * keys->count++ + 1] = value;
}

int device_add(struct request *request, const char *kind, const struct device_keys *keys)
{
	return refuse_if_failed(request, vmm_add_device(request->vm, kind, keys->pairs));
}

static struct name name_at(const struct device_list *list, size_t index)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "%s%zu", list->kind, index);
	return name;
}

static int plug(struct request *request, const struct device_list *list)
{
	json_object *devices = json_get(request->api->config, list->key);
	const size_t index = devices ? json_object_array_length(devices) : 0;
	struct device_keys keys = { 0 };

	if (device_find(devices, list->id_key, request->id) >= 0)
		return refuse(request,
			      "the guest has the %s '%.64s' already\nPATCH it, or DELETE it first",
			      list->noun, request->id);
	if (keep(request, list->id_key))
		return REFUSED;
	list->describe(request->api, request->body, &keys);
	if (vmm_plug_device(request->vm, name_at(list, index).text, keys.pairs) == 0)
		return 0;
	json_object_array_del_idx(json_get(request->api->config, list->key), index, 1);
	return refuse(request, "%s", vmm_error());
}

static int require_hotplug(struct request *request)
{
	if (api_option(request, "hotplug"))
		return 0;
	return refuse(request,
		      "%s %s is not supported after starting the microVM, without hot-plug\n"
		      "start it with %s",
		      request->route->method, request->route->path,
		      request->api->run->is_firecracker ? "--enable-pci" : "--hotplug");
}

int device_put(struct request *request, const struct device_list *list)
{
	if (!api_has_booted(request->api))
		return keep(request, list->id_key);
	return require_hotplug(request) ?: plug(request, list);
}

json_object *device_lookup(struct request *request, const struct device_list *list,
			   struct name *name)
{
	json_object *devices = json_get(request->api->config, list->key);
	int index = device_find(devices, list->id_key, request->id);

	if (index < 0) {
		refuse(request, "there is no %s '%.64s'\nGET /vm/config lists them", list->noun,
		       request->id);
		return NULL;
	}
	*name = name_at(list, (size_t)index);
	return json_at(devices, (size_t)index);
}

const struct field removal_fields[] = {
	{ "force", FIELD_BOOL },
	{ NULL },
};

int device_delete(struct request *request, const struct device_list *list)
{
	json_object *devices = json_get(request->api->config, list->key), *device;
	struct name name;

	if (require_hotplug(request) || !(device = device_lookup(request, list, &name)))
		return REFUSED;
	if (list->root_key && json_get_bool(device, list->root_key))
		return refuse(request, "the %s '%.64s' is the guest's root, and has to stay",
			      list->noun, request->id);
	if (vmm_unplug_device(request->vm, name.text, json_get_bool(request->body, "force")) < 0)
		return refuse(request, "%s", vmm_error());
	json_object_array_del_idx(devices, (size_t)device_find(devices, list->id_key, request->id),
				  1);
	metrics_forget(request->api, list->key, request->id);
	return 0;
}

int device_add_all(struct request *request, const struct device_list *list)
{
	const json_object *devices = json_get(request->api->config, list->key), *device;
	int ret = 0;

	for (size_t i = 0; ret == 0 && (device = json_at(devices, i)); i++) {
		struct device_keys keys = { 0 };

		list->describe(request->api, device, &keys);
		ret = device_add(request, list->kind, &keys);
	}
	return ret;
}

static int check_other_roots(struct request *request, const struct device_list *own,
			     const struct device_list *list)
{
	const json_object *devices = json_get(request->api->config, list->key), *device;

	for (size_t i = 0; (device = json_at(devices, i)); i++) {
		const char *id = json_get_text(device, list->id_key);

		if (json_get_bool(device, list->root_key) &&
		    (list != own || strcmp(id, request->id) != 0))
			return refuse_field(request, own->root_key,
					    "the %s '%.64s' is the root already", list->noun, id);
	}
	return 0;
}

int device_check_root(struct request *request, const struct device_list *list)
{
	if (!json_get_bool(request->body, list->root_key))
		return 0;
	if (api_has_booted(request->api))
		return refuse_field(request, list->root_key,
				    "a root is not supported after starting the microVM");
	return check_other_roots(request, list, &drive_list) ?:
		       check_other_roots(request, list, &pmem_list);
}

/* The library takes all that these allow, so a bucket cannot fail a request that is half done. */
const struct field bucket_fields[] = {
	{ "size", FIELD_NUMBER, REQUIRED },
	{ "refill_time", FIELD_NUMBER, REQUIRED, .max = MAX_REFILL_MS },
	{ "one_time_burst", FIELD_NUMBER },
	{ NULL },
};

const struct field limiter_fields[] = {
	{ "bandwidth", FIELD_OBJECT, .members = bucket_fields },
	{ "ops", FIELD_OBJECT, .members = bucket_fields },
	{ NULL },
};

/* The library's names for limiter_fields */
static const char *const bucket_names[] = { "bytes", "ops" };

struct rate_text bucket_rate(const json_object *bucket)
{
	uint64_t size = json_get_number(bucket, "size"),
		 ms = json_get_number(bucket, "refill_time");
	struct rate_text rate = { "0" };

	if (size && ms)
		snprintf(rate.text, sizeof(rate.text), "%" PRIu64 "/%" PRIu64 "ms+%" PRIu64, size,
			 ms, json_get_number(bucket, "one_time_burst"));
	return rate;
}

void device_keys_add_limiter(struct device_keys *keys, const json_object *limiter,
			     const char *prefix)
{
	for (size_t i = 0; i < ARRAY_SIZE(bucket_names); i++) {
		const json_object *bucket = json_get(limiter, limiter_fields[i].name);
		size_t slot = keys->nr_limits;

		if (!bucket)
			continue;
		assert(slot < ARRAY_SIZE(keys->rates));
		snprintf(keys->limit_names[slot].text, sizeof(keys->limit_names[slot].text), "%s%s",
			 prefix, bucket_names[i]);
		keys->rates[slot] = bucket_rate(bucket);
		keys->nr_limits++;
		device_keys_add(keys, keys->limit_names[slot].text, keys->rates[slot].text);
	}
}

int limiter_update(struct request *request, const char *field, const char *device,
		   const char *prefix, json_object *kept)
{
	for (size_t i = 0; i < ARRAY_SIZE(bucket_names); i++) {
		const char *name = limiter_fields[i].name;
		json_object *bucket = json_get(json_get(request->body, field), name);
		char setting[16];

		if (!bucket)
			continue;
		snprintf(setting, sizeof(setting), "%s%s", prefix, bucket_names[i]);
		if (vmm_update_device(request->vm, device, setting, bucket_rate(bucket).text) < 0) {
			refuse_field(request, name, "%s", vmm_error());
			return fault_nest(&request->fault, field);
		}
		json_set(json_get(kept, field) ?: json_set(kept, field, json_object_new_object()),
			 name, json_object_get(bucket));
	}
	return 0;
}
