// SPDX-License-Identifier: Apache-2.0
/* /mmds and /mmds/config. */
#include "vmm/cli/firecracker/mmds.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "vmm/cli/firecracker/devices.h"
#include "vmm/cli/http/http.h"
#include "vmm/cli/mmds/service.h"

#define KEY		"mmds-config"
#define DEFAULT_ADDRESS "169.254.169.254"

/* RFC 3927 keeps the first and last 256 link-local addresses back. */
#define FIRST_ADDRESS 0xa9fe0100
#define LAST_ADDRESS  0xa9fefeff

static const struct field config_fields[] = {
	{ "network_interfaces", FIELD_TEXTS, REQUIRED },
	{ "version", FIELD_TEXT, .choices = "V1|V2" },
	{ "ipv4_address", FIELD_TEXT },
	{ "imds_compat", FIELD_BOOL },
	{ NULL },
};

static int change_data(struct request *request,
		       int (*change)(struct store *store, json_object *body, size_t limit))
{
	struct api *api = request->api;
	int ret = change(&api->mmds->store, request->body, api->max_metadata);

	if (ret == -ENODATA)
		return refuse(request, "the MMDS data store is not initialized\nPUT /mmds first");
	if (ret != -EFBIG)
		return ret < 0 ? refuse(request, "out of memory") : 0;
	request->refusal_status = HTTP_PAYLOAD_TOO_LARGE;
	return refuse(
		request,
		"the metadata would be larger than the limit of %zu bytes\nraise it with --mmds-size-limit",
		api->max_metadata);
}

static int put_data(struct request *request)
{
	return change_data(request, store_put);
}

static int patch_data(struct request *request)
{
	return change_data(request, store_patch);
}

static int get_data(struct request *request)
{
	struct mmds *mmds = request->api->mmds;
	FILE *out;

	if (!mmds->store.data)
		return reply_json(request, json_object_new_object());
	out = reply_stream(request, "application/json");
	return out && store_print(&mmds->store, "", STORE_JSON, out) == 0 ?
		       0 :
		       refuse(request, "out of memory");
}

static int check_interfaces(struct request *request)
{
	json_object *known = json_get(request->api->config, "network-interfaces");
	const json_object *ids = json_get(request->body, "network_interfaces");
	const char *id;

	if (!json_at(ids, 0))
		return refuse_field(
			request, "network_interfaces",
			"the list is empty\nname the interfaces that are to reach the service");
	for (size_t i = 0; (id = json_object_get_string(json_at(ids, i))); i++) {
		if (device_find(known, "iface_id", id) < 0)
			return refuse_field(request, "network_interfaces",
					    "there is no interface '%.64s'\nadd it first", id);
	}
	return 0;
}

static int check_address(struct request *request)
{
	const char *text = json_get_text(request->body, "ipv4_address");
	struct in_addr address;

	if (!text ||
	    (inet_pton(AF_INET, text, &address) == 1 && ntohl(address.s_addr) >= FIRST_ADDRESS &&
	     ntohl(address.s_addr) <= LAST_ADDRESS))
		return 0;
	return refuse_field(
		request, "ipv4_address",
		"'%.64s' is not a link-local address\nchoose from 169.254.1.0 to 169.254.254.255",
		text);
}

static int put_config(struct request *request)
{
	json_object *config = request->body;

	if (check_interfaces(request) || check_address(request))
		return REFUSED;
	json_set_text(config, "version", json_get_text(config, "version") ?: "V1");
	json_set_text(config, "ipv4_address",
		      json_get_text(config, "ipv4_address") ?: DEFAULT_ADDRESS);
	json_set_bool(config, "imds_compat", json_get_bool(config, "imds_compat"));
	return api_keep(request);
}

const char *mmds_address(const struct api *api, const char *id)
{
	const json_object *config = json_get(api->config, KEY);
	const char *listed;

	for (size_t i = 0;
	     (listed = json_object_get_string(json_at(json_get(config, "network_interfaces"), i)));
	     i++) {
		if (strcmp(listed, id) == 0)
			return json_get_text(config, "ipv4_address") ?: DEFAULT_ADDRESS;
	}
	return NULL;
}

void mmds_forget_interface(struct api *api, const char *id)
{
	json_object *ids = json_get(json_get(api->config, KEY), "network_interfaces");

	for (size_t i = ids ? json_object_array_length(ids) : 0; i--;) {
		if (strcmp(json_object_get_string(json_at(ids, i)), id) == 0)
			json_object_array_del_idx(ids, i, 1);
	}
	if (ids && !json_at(ids, 0))
		json_object_object_del(api->config, KEY);
}

bool mmds_attach(struct api *api)
{
	api->mmds = api->mmds ?: mmds_create();
	return api->mmds && vmm_set_metadata_callback(api->run->vm, mmds_serve, api->mmds) == 0;
}

static int configure(struct request *request)
{
	struct api *api = request->api;
	const json_object *config = json_get(api->config, KEY);

	api->mmds->needs_token = strcmp(json_get_text(config, "version") ?: "V1", "V2") == 0;
	api->mmds->only_imds = json_get_bool(config, "imds_compat");
	return mmds_attach(api) ? 0 : refuse(request, "%s", vmm_error());
}

static void close_service(struct api *api)
{
	mmds_destroy(api->mmds);
}

static const struct route routes[] = {
	{ "PUT", "/mmds/config", BEFORE_BOOT, put_config, config_fields, KEY },
	{ "GET", "/mmds", ANY_TIME, get_data },
	{ "PUT", "/mmds", ANY_TIME, put_data, any_json },
	{ "PATCH", "/mmds", ANY_TIME, patch_data, any_json },
	{ NULL },
};

const struct route_group mmds_routes = { routes, configure, close_service };
