// SPDX-License-Identifier: Apache-2.0
/* /entropy. */
#include "vmm/cli/firecracker/devices.h"

static const struct field entropy_fields[] = {
	{ "rate_limiter", FIELD_OBJECT, .members = limiter_fields },
	{ NULL },
};

static void print_limits(FILE *out, const struct api *api, const json_object *entropy)
{
	const json_object *limiter = json_get(entropy, "rate_limiter");

	fprintf(out, "bytes=%s,ops=%s", bucket_rate(json_get(limiter, "bandwidth")).text,
		bucket_rate(json_get(limiter, "ops")).text);
}

static int configure(struct request *request)
{
	const json_object *entropy = json_get(request->api->config, "entropy");

	return entropy ? device_set_option(request, "rng-limit", entropy, print_limits) : 0;
}

static const struct route routes[] = {
	{ "PUT", "/entropy", BEFORE_BOOT, api_keep, entropy_fields, "entropy" },
	{ NULL },
};

const struct route_group entropy_routes = { routes, configure, .is_in_snapshots = true };
