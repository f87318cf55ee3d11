/* SPDX-License-Identifier: Apache-2.0 */
/* One system call on a disk's image, for the ring or a worker thread to make. */
#ifndef DEVICES_DISK_CALL_H
#define DEVICES_DISK_CALL_H

#include <sys/queue.h>
#include <sys/uio.h>

#include "base/util.h"

enum disk_call_kind {
	CALL_READ,
	CALL_WRITE,
	CALL_SYNC,
	CALL_PUNCH_HOLE,
	CALL_ZERO_RANGE,
	CALL_DISCARD, /* of a block device, which only a worker can do */
};

struct disk_call {
	enum disk_call_kind kind;
	uint64_t offset, size;
	const struct iovec *pieces; /* to read or write */
	unsigned int nr_pieces;
	int result; /* the bytes transferred, 0, or a negative errno */
	STAILQ_ENTRY(disk_call) link;
};

STAILQ_HEAD(disk_calls, disk_call);

/* NULL if there is none. */
static inline struct disk_call *disk_calls_take(struct disk_calls *calls)
{
	struct disk_call *call = STAILQ_FIRST(calls);

	if (call)
		STAILQ_REMOVE_HEAD(calls, link);
	return call;
}

#endif
