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

	if (strncmp(name, "/dev/tap", strlen("/dev/tap")) == 0 && strlen(name) < IFNAMSIZ)
		return access(name, R_OK | W_OK) == 0 ?
			       0 :
			       refuse_field(request, "host_dev_name",
					    "cannot open the macvtap %s: %s", name,
					    strerror(errno));
	if (!*name || strlen(name) >= IFNAMSIZ || strchr(name, '/'))
		return refuse_field(request, "host_dev_name",
				    "'%.64s' is not the name of a tap\n"
				    "give one of at most %d bytes, or a macvtap's /dev/tapN",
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

/* No interface can have an address that is all zeros or multicast. */
static bool is_usable(const char *mac)
{
	return mac && mac[strspn(mac, "0:")] && strtoul(mac, NULL, 16) % 2 == 0;
}

static void describe_interface(const struct api *api, const json_object *interface,
			       struct device_keys *keys)
{
	const char *mac = json_get_text(interface, "guest_mac");

	device_keys_add(keys, "tap", json_get_text(interface, "host_dev_name"));
	device_keys_add(keys, "mac", is_usable(mac) ? mac : NULL);
	device_keys_add(keys, "mtu", json_get_text(interface, "mtu"));
	device_keys_add(keys, "metadata", mmds_address(api, json_get_text(interface, "iface_id")));
	device_keys_add_limiter(keys, json_get(interface, "rx_rate_limiter"), "rx-");
	device_keys_add_limiter(keys, json_get(interface, "tx_rate_limiter"), "tx-");
}

static const struct device_list interface_list = {
	KEY, "iface_id", "net", "interface", NULL, describe_interface,
};

static int put_interface(struct request *request)
{
	const char *mac = json_get_text(request->body, "guest_mac");
	int ret = device_check_id(request, "iface_id");

	ret = ret ?: check_mac(request);
	/* In the sandbox, only a VM that can take another tap may look for one. */
	if (ret == 0 && (!api_has_booted(request->api) || api_option(request, "hotplug")))
		ret = check_tap(request);
	if (ret == 0 && is_usable(mac))
		ret = check_unshared(request, "guest_mac", strcasecmp);
	ret = ret ?: check_unshared(request, "host_dev_name", strcmp);
	ret = ret ?: device_put(request, &interface_list);
	if (ret == 0 && mac && !is_usable(mac))
		run_log(request->api->run, VMM_LOG_WARNING,
			"a guest_mac is all zeros or multicast, so that interface gets another");
	return ret;
}

static int patch_interface(struct request *request)
{
	json_object *interface;
	struct name name;

	if (device_check_id(request, "iface_id") ||
	    !(interface = device_lookup(request, &interface_list, &name)))
		return REFUSED;
	return limiter_update(request, "rx_rate_limiter", name.text, "rx-", interface) ?:
		       limiter_update(request, "tx_rate_limiter", name.text, "tx-", interface);
}

static int delete_interface(struct request *request)
{
	if (device_delete(request, &interface_list))
		return REFUSED;
	mmds_forget_interface(request->api, request->id);
	return 0;
}

static int configure(struct request *request)
{
	return device_add_all(request, &interface_list);
}

static void describe(const struct request *request, json_object *config)
{
	if (!json_get(config, KEY) && !run_setting(request->api->run, "net"))
		json_set(config, KEY, json_object_new_array());
}

static const struct route routes[] = {
	{ "PUT", "/" KEY "/{iface_id}", ANY_TIME, put_interface, interface_fields, KEY },
	{ "PATCH", "/" KEY "/{iface_id}", AFTER_BOOT, patch_interface, interface_changes },
	{ "DELETE", "/" KEY "/{iface_id}", AFTER_BOOT, delete_interface, removal_fields,
	  .may_lack_body = true },
	{ NULL },
};

const struct route_group interface_routes = { routes, configure, .describe = describe };
