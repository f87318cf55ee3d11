// SPDX-License-Identifier: Apache-2.0
/* /network-interfaces. */
#include <ctype.h>
#include <errno.h>
#include <net/if.h>
#include <string.h>

#include "vmm/cli/firecracker/devices.h"
#include "vmm/cli/firecracker/mmds.h"
#include "vmm/cli/settings.h"

#define KEY "network-interfaces"

static const struct field interface_fields[] = {
	{ "iface_id", FIELD_TEXT, REQUIRED },
	{ "host_dev_name", FIELD_TEXT, REQUIRED },
	{ "guest_mac", FIELD_TEXT },
	{ "mtu", FIELD_NUMBER, .min = 68, .max = UINT16_MAX },
	{ "rx_rate_limiter", FIELD_OBJECT, .members = limiter_fields },
	{ "tx_rate_limiter", FIELD_OBJECT, .members = limiter_fields },
	{ NULL },
};

static const struct field interface_changes[] = {
	{ "iface_id", FIELD_TEXT, REQUIRED },
	{ "rx_rate_limiter", FIELD_OBJECT, .members = limiter_fields },
	{ "tx_rate_limiter", FIELD_OBJECT, .members = limiter_fields },
	{ NULL },
};

static int check_mac(struct request *request)
{
	const char *mac = json_get_text(request->body, "guest_mac"), *at = mac;

	for (const char *shape = "xx:xx:xx:xx:xx:xx"; at && (*shape || *at); shape++, at++) {
		if (*shape == 'x' ? !isxdigit((unsigned char)*at) : *at != *shape)
			return refuse_field(request, "guest_mac",
					    "'%.64s' is not a MAC address\n"
					    "write it like 06:00:ac:10:00:02",
					    mac);
	}
	return 0;
}

static int check_tap(struct request *request)
{
	const char *name = json_get_text(request->body, "host_dev_name");

	if (!*name || strlen(name) >= IFNAMSIZ || strchr(name, '/'))
		return refuse_field(request, "host_dev_name",
				    "'%.64s' is not the name of a tap\n"
				    "give one of at most %d bytes, with no slash",
				    name, IFNAMSIZ - 1);
	if (!if_nametoindex(name) && errno == ENODEV)
		return refuse_field(request, "host_dev_name",
				    "the host has no interface %s\n"
				    "make it: sudo ip tuntap add %s mode tap user $USER",
				    name, name);
	return 0;
}

static int check_unshared(struct request *request, const char *field,
			  int (*compare)(const char *a, const char *b))
{
	const json_object *list = json_get(request->api->config, KEY), *other;
	const char *value = json_get_text(request->body, field);

	for (size_t i = 0; value && (other = json_at(list, i)); i++) {
		const char *id = json_get_text(other, "iface_id");

		if (strcmp(id, request->id) != 0 &&
		    compare(json_get_text(other, field) ?: "", value) == 0)
			return refuse_field(request, field, "the interface '%.64s' has %s already",
					    id, value);
	}
	return 0;
}

static int put_interface(struct request *request)
{
	int ret = device_check_id(request, "iface_id");

	ret = ret ?: check_mac(request);
	ret = ret ?: check_tap(request);
	ret = ret ?: check_unshared(request, "guest_mac", strcasecmp);
	ret = ret ?: check_unshared(request, "host_dev_name", strcmp);
	return ret ?: device_keep(request, "iface_id");
}

static int patch_interface(struct request *request)
{
	json_object *list = json_get(request->api->config, KEY);
	int index = device_find(list, "iface_id", request->id);
	json_object *interface = json_at(list, (size_t)index);
	char device[16];

	if (device_check_id(request, "iface_id"))
		return REFUSED;
	if (!interface)
		return refuse(request, "there is no interface '%.64s'\nGET /vm/config lists them",
			      request->id);
	snprintf(device, sizeof(device), "net%d", index);
	return limiter_update(request, "rx_rate_limiter", device, "rx-", interface) ?:
		       limiter_update(request, "tx_rate_limiter", device, "tx-", interface);
}

static int add_interface(struct request *request, const json_object *interface)
{
	struct device_keys keys = { 0 };

	device_keys_add(&keys, "tap", json_get_text(interface, "host_dev_name"));
	device_keys_add(&keys, "mac", json_get_text(interface, "guest_mac"));
	device_keys_add(&keys, "mtu", json_get_text(interface, "mtu"));
	device_keys_add(&keys, "metadata",
			mmds_address(request->api, json_get_text(interface, "iface_id")));
	device_keys_add_limiter(&keys, json_get(interface, "rx_rate_limiter"), "rx-");
	device_keys_add_limiter(&keys, json_get(interface, "tx_rate_limiter"), "tx-");
	return device_add(request, "net", &keys);
}

static int configure(struct request *request)
{
	const json_object *list = json_get(request->api->config, KEY), *interface;
	int ret = 0;

	for (size_t i = 0; ret == 0 && (interface = json_at(list, i)); i++)
		ret = add_interface(request, interface);
	return ret;
}

static void describe(const struct request *request, json_object *config)
{
	if (!json_get(config, KEY) && !run_setting(request->api->run, "net"))
		json_set(config, KEY, json_object_new_array());
}

static const struct route routes[] = {
	{ "PUT", "/" KEY "/{iface_id}", BEFORE_BOOT, put_interface, interface_fields, KEY },
	{ "PATCH", "/" KEY "/{iface_id}", AFTER_BOOT, patch_interface, interface_changes },
	{ NULL },
};

const struct route_group interface_routes = { routes, configure, .describe = describe };
