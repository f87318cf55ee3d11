/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A disk that never makes its caller wait. It carries each request out as a series of system
 * calls, on io_uring or on worker threads. The caller serialises all use of one disk.
 */
#ifndef DEVICES_DISK_DISK_H
#define DEVICES_DISK_DISK_H

#include "base/iov.h"
#include "base/sparse.h"
#include "devices/disk/call.h"
#include "devices/disk/image.h"

/* The most requests that may have been added and not yet taken back. */
#define DISK_DEPTH 256

enum disk_action {
	DISK_READ,
	DISK_WRITE,
	DISK_FLUSH,
	DISK_DISCARD,
	DISK_ZERO,
	DISK_ZERO_OR_UNMAP,
};

struct disk_request {
	enum disk_action action;
	uint64_t offset, size; /* inside the disk; they advance with the work */
	struct iov *data;      /* to read or write, else NULL; used up likewise */
	bool then_flush;
	int result; /* at the end: 0 or a negative errno */

	/* The disk's own */
	struct disk_call call;
	struct iovec part;
	unsigned int nr_refusals;
};

struct disk;

int disk_open(struct disk **disk, const struct disk_config *config, const struct logger *log,
	      struct error *err);
/* Before the first request. */
int disk_start_threads(struct disk *disk, struct error *err);
/* It must be idle, as after disk_abandon(). Harmless on NULL. */
void disk_close(struct disk *disk);

/* An image on its way into a disk, or out of it. */
struct disk_medium {
	struct disk_image image;
	char *path;
};

/*
 * Replacing the image takes three steps, and only the quick one in the middle must be serialised
 * with other use. The disk must be idle for it, and @medium then holds what the disk had.
 */
int disk_medium_open(const struct disk *disk, struct disk_medium *medium, const char *path,
		     struct error *err);
int disk_exchange(struct disk *disk, struct disk_medium *medium, struct error *err);
void disk_medium_close(const struct disk *disk, struct disk_medium *medium);

const struct disk_image *disk_image(const struct disk *disk);
const char *disk_path(const struct disk *disk);
/* Make what has been written stable, and wait for that. It must be idle. */
int disk_sync(struct disk *disk, struct error *err);
/* The same in two steps, of which only the quick second one must be serialised with other use. */
int disk_begin_sync(const struct disk *disk);
int disk_end_sync(struct disk *disk, int result, struct error *err);
/* For the checksum of its contents. The disk makes it forget what is written. */
struct digest_cache *disk_digests(struct disk *disk);
/* Whether a flush has failed. */
bool disk_has_lost_data(const struct disk *disk);
/* Readable when it is time to call disk_collect(). */
int disk_event(const struct disk *disk);

/* A read-only disk takes only reads. */
void disk_add(struct disk *disk, struct disk_request *request);
/* Hand back the requests that have ended. */
void disk_collect(struct disk *disk, void (*done)(void *opaque, struct disk_request *request),
		  void *opaque);
/*
 * Set going what the two functions above have prepared. Returns 0, or, if the host has just refused
 * a call for lack of resources, the nanoseconds after which to call this again.
 */
must_check uint64_t disk_submit(struct disk *disk);
/* Forget every request. After false some calls are still in flight: call it again on the event. */
bool disk_abandon(struct disk *disk);

#endif
