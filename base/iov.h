/* SPDX-License-Identifier: Apache-2.0 */
/* Scatter-gather lists. */
#ifndef BASE_IOV_H
#define BASE_IOV_H

#include <sys/uio.h>

#include "base/util.h"

/* A view of an array of pieces, none of them empty. Taking from it edits that array. */
struct iov {
	struct iovec *pieces;
	size_t count;
	size_t size; /* of all the pieces */
};

/* These work at the front of @iov, and drop what they used. If it is too short, they do nothing. */
bool iov_take(struct iov *iov, void *to, size_t size);
bool iov_put(struct iov *iov, const void *from, size_t size);
bool iov_skip(struct iov *iov, size_t size);

/* Keep at most the first @size bytes. */
void iov_truncate(struct iov *iov, size_t size);

#endif
