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

extern const struct field bucket_fields[], limiter_fields[];
/* Of the body of a DELETE */
extern const struct field removal_fields[];

#define DEVICE_MAX_KEYS 16

struct rate_text {
	char text[72];
};

/* A token bucket as the library takes it. */
struct rate_text bucket_rate(const json_object *bucket);

/* The keys and values of one device, for vmm_add_device(). It starts zeroed. */
struct device_keys {
	const char *pairs[2 * DEVICE_MAX_KEYS + 1];
	size_t count;
	/* Room for the names and values of two limiters */
	struct name limit_names[4];
	struct rate_text rates[4];
	size_t nr_limits;
	char root[128], fd[16]; /* and for two values of a drive */
};

/* Add @key, unless @value is NULL. Neither is copied. */
void device_keys_add(struct device_keys *keys, const char *key, const char *value);
/* Add PREFIXbytes and PREFIXops, or as much of that as @limiter has. It may be NULL. */
void device_keys_add_limiter(struct device_keys *keys, const json_object *limiter,
			     const char *prefix);
/* Give request->vm a device of @kind. */
int device_add(struct request *request, const char *kind, const struct device_keys *keys);

/* The devices of one kind that have IDs. They come first among that kind, in the list's order. */
struct device_list {
	const char *key;      /* of the list, in the configuration */
	const char *id_key;   /* in each of its devices */
	const char *kind;     /* the library's name for them */
	const char *noun;     /* for messages */
	const char *root_key; /* the member that makes one the root, or NULL */
	void (*describe)(const struct api *api, const json_object *device,
			 struct device_keys *keys);
};

/*
 * Keep the body in the list. Before the boot it replaces a device with its ID. After the boot the
 * guest gets it at once.
 */
int device_put(struct request *request, const struct device_list *list);
/* Remove the device that the path names from the running guest. */
int device_delete(struct request *request, const struct device_list *list);
/* The device that the path names, and its @name in the library. NULL, and a fault, if there is
 * none. */
json_object *device_lookup(struct request *request, const struct device_list *list,
			   struct name *name);
/* Give request->vm, which is about to boot, all of them. */
int device_add_all(struct request *request, const struct device_list *list);
/* Refuse a body that is to be the root if another drive or pmem is, or if the guest has booted. */
int device_check_root(struct request *request, const struct device_list *list);

extern const struct device_list drive_list, pmem_list;

/* Give the running @device the buckets in the body's member @field, and note them in @kept. */
int limiter_update(struct request *request, const char *field, const char *device,
		   const char *prefix, json_object *kept);

#endif
