/* SPDX-License-Identifier: Apache-2.0 */
/* The metadata: one JSON value, with its members in order, that several threads use. */
#ifndef VMM_CLI_MMDS_STORE_H
#define VMM_CLI_MMDS_STORE_H

#include <pthread.h>
#include <stdio.h>

#include "vmm/cli/http/json.h"

struct store {
	pthread_mutex_t lock;
	json_object *data; /* NULL if it is null, or has not been put */
	bool has_been_put;
};

#define STORE_INIT                        \
	{                                 \
		PTHREAD_MUTEX_INITIALIZER \
	}

void store_free(struct store *store);

/*
 * One thread may write. These copy what they need, and return 0, -ENOMEM, or -EFBIG if the result
 * would be longer than @limit. A patch is that of RFC 7396, and gives -ENODATA before a put.
 */
int store_put(struct store *store, json_object *data, size_t limit);
int store_patch(struct store *store, json_object *patch, size_t limit);

enum store_format {
	STORE_JSON,
	STORE_IMDS, /* a string as it is, or the names of an object's members */
};

/* Write the value at a JSON pointer. Returns 0, -ENOENT, -ENOMEM, or -ENOTSUP for the format. */
int store_print(struct store *store, const char *pointer, enum store_format format, FILE *out);

#endif
