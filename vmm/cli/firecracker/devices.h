/* SPDX-License-Identifier: Apache-2.0 */
/* What the routes of devices share: lists of them by ID, and their rate limiters. */
#ifndef VMM_CLI_FIRECRACKER_DEVICES_H
#define VMM_CLI_FIRECRACKER_DEVICES_H

#include "vmm/cli/firecracker/api.h"

/* The position, in @list, of the device whose member @key is @id; or -1. */
int device_find(json_object *list, const char *key, const char *id);
/* Refuse a body whose member @key is not the ID in the path. */
int device_check_id(struct request *request, const char *key);
/* Keep the body in the route's list, in the place of the device with its ID or at the end. */
int device_keep(struct request *request, const char *key);

extern const struct field limiter_fields[];

struct rate {
	char text[72];
};

/* A token bucket, which may be NULL, as the library takes it. */
struct rate bucket_rate(const json_object *bucket);
/* Write ",PREFIXbytes=RATE,PREFIXops=RATE", or as much of that as @limiter has. */
void limiter_print(FILE *out, const json_object *limiter, const char *prefix);
/* Give the running @device the buckets in the body's member @field, and note them in @kept. */
int limiter_update(struct request *request, const char *field, const char *device,
		   const char *prefix, json_object *kept);

/* Set @option to what @print writes about @device. */
int device_set_option(struct request *request, const char *option, const json_object *device,
		      void (*print)(FILE *out, const struct api *api, const json_object *device));

#endif
