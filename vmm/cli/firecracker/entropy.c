// SPDX-License-Identifier: Apache-2.0
/* /entropy. */
#include "vmm/cli/firecracker/devices.h"

static const struct field entropy_fields[] = {
	{ "rate_limiter", FIELD_OBJECT, .members = limiter_fields },
	{ NULL },
};

static int configure(struct request *request)
{
	const json_object *entropy = json_get(request->api->config, "entropy");
	struct device_keys keys = { 0 };

	if (!entropy)
		return 0;
	device_keys_add_limiter(&keys, json_get(entropy, "rate_limiter"), "");
	return device_add(request, "rng", &keys);
}

static const struct route routes[] = {
	{ "PUT", "/entropy", BEFORE_BOOT, api_keep, entropy_fields, "entropy" },
	{ NULL },
};

const struct route_group entropy_routes = { routes, configure, .is_in_snapshots = true };
