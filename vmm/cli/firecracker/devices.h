/* SPDX-License-Identifier: Apache-2.0 */
/* What the routes of devices share: lists of them by ID, and their rate limiters. */
#ifndef VMM_CLI_FIRECRACKER_DEVICES_H
#define VMM_CLI_FIRECRACKER_DEVICES_H

#include "vmm/cli/firecracker/api.h"
#include "vmm/cli/flags.h"

/* The position, in @list, of the device whose member @key is @id; or -1. */
int device_find(json_object *list, const char *key, const char *id);
/* Refuse a body whose member @key is not the ID in the path. */
int device_check_id(struct request *request, const char *key);
/* Keep the body in the route's list, in the place of the device with its ID or at the end. */
int device_keep(struct request *request, const char *key);

extern const struct field limiter_fields[];

#define DEVICE_MAX_KEYS 16

struct rate_text {
	char text[72];
};

/* The keys and values of one device, for vmm_add_device(). It starts zeroed. */
struct device_keys {
	const char *pairs[2 * DEVICE_MAX_KEYS + 1];
	size_t count;
	/* Room for the names and values of two limiters */
	struct name limit_names[4];
	struct rate_text rates[4];
	size_t nr_limits;
};

/* Add @key, unless @value is NULL. Neither is copied. */
void device_keys_add(struct device_keys *keys, const char *key, const char *value);
/* Add PREFIXbytes and PREFIXops, or as much of that as @limiter has. It may be NULL. */
void device_keys_add_limiter(struct device_keys *keys, const json_object *limiter,
			     const char *prefix);
/* Give request->vm a device of @kind. */
int device_add(struct request *request, const char *kind, const struct device_keys *keys);

/* Give the running @device the buckets in the body's member @field, and note them in @kept. */
int limiter_update(struct request *request, const char *field, const char *device,
		   const char *prefix, json_object *kept);

#endif
