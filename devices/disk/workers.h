/* SPDX-License-Identifier: Apache-2.0 */
/* Threads that make a disk's calls where io_uring cannot. */
#ifndef DEVICES_DISK_WORKERS_H
#define DEVICES_DISK_WORKERS_H

#include "base/error.h"
#include "devices/disk/call.h"

#define DISK_MAX_WORKERS 4

struct disk_workers;

/* Start @count threads on @fd. The end of a call signals @event. Destroy them even on failure. */
int disk_workers_create(struct disk_workers **workers, int fd, unsigned int count, int event,
			struct error *err);
/* No call may be in flight. Harmless on NULL. */
void disk_workers_destroy(struct disk_workers *workers);

/* Between calls. */
void disk_workers_set_file(struct disk_workers *workers, int fd);
void disk_workers_submit(struct disk_workers *workers, struct disk_call *call);
/* Add the calls that have ended to @done. */
void disk_workers_collect(struct disk_workers *workers, struct disk_calls *done);

#endif
