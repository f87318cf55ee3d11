/* SPDX-License-Identifier: Apache-2.0 */
/* virtio-balloon, with free page reporting and hinting: the guest gives memory back to the host. */
#ifndef DEVICES_VIRTIO_BALLOON_H
#define DEVICES_VIRTIO_BALLOON_H

#include "devices/virtio/kind.h"

/* One more than the highest VIRTIO_BALLOON_S_* of Linux 6.12 */
#define BALLOON_NR_STATS 16

struct balloon_options {
	bool deflate_on_oom, reporting, hinting;
	uint64_t stats_period_ns; /* 0 for no statistics */
};

enum balloon_hint {
	BALLOON_HINT_STOP, /* the guest may use the pages that it has named again */
	BALLOON_HINT_RUN,  /* it names its free pages, and then that follows by itself */
	BALLOON_HINT_HOLD, /* it names them, and holds them until the stop */
};

struct balloon_spec {
	uint64_t size;
	enum balloon_hint hint;
	struct balloon_options options;
};

/* Its values are a struct balloon_spec. */
extern const struct device_kind balloon_kind;

int virtio_balloon_create(struct virtio_device **device, const struct device_host *host,
			  struct balloon_options options, struct error *err);

/* Ask the guest to do without @bytes. This and the rest may be called from any thread. */
void virtio_balloon_set_target(struct virtio_device *device, uint64_t bytes);
/* What the guest says that it has given up. */
uint64_t virtio_balloon_size(struct virtio_device *device);
uint64_t virtio_balloon_target(struct virtio_device *device);
/* For a balloon that has statistics. @ns is not 0. */
void virtio_balloon_set_period(struct virtio_device *device, uint64_t ns);
/* The last value of a VIRTIO_BALLOON_S_*. False if the guest has given none. */
bool virtio_balloon_stat(struct virtio_device *device, unsigned int tag, uint64_t *value);
int virtio_balloon_hint(struct virtio_device *device, enum balloon_hint hint, struct error *err);
/* The last ID of a command that the host, or else the guest, has given. False if there is none. */
bool virtio_balloon_hint_state(struct virtio_device *device, bool of_host, uint64_t *id);

#endif
