/* SPDX-License-Identifier: Apache-2.0 */
/* What the machine offers a device. None of it shows KVM, so a test can stand in for it. */
#ifndef DEVICES_HOST_H
#define DEVICES_HOST_H

#include <stdatomic.h>

#include "base/log.h"
#include "base/loop.h"
#include "base/memory.h"

struct msi_message {
	uint64_t address;
	uint32_t data;
	uint32_t requester; /* the PCI function that sends it */
};

/* The part of guest RAM that comes and goes. The guest reaches only the slots that are present. */
struct hotplug_memory {
	struct guest_range range; /* empty if there is none */
	uint64_t slot_size;
	atomic_bool *is_present; /* for each slot */
};

/* Memory of a device's own, which the guest sees beyond its RAM. */
struct device_window {
	struct guest_range range; /* aligned to 2 MiB */
	void *host;
	bool read_only;
};

struct device_host {
	const struct guest_memory *memory; /* filled in before the guest runs */
	struct loop *loop;
	const struct logger *log;

	/* Signal @fd on a write to @address: any write, or one of 4 bytes that equal *@match. */
	int (*set_doorbell)(void *opaque, uint64_t address, const uint32_t *match, int fd, bool on);
	/* Make @fd send an MSI, and return a number for it. NULL if the machine has no MSIs. */
	int (*add_msi)(void *opaque, int fd, struct error *err);
	int (*set_msi)(void *opaque, uint32_t number, struct msi_message message);
	/* Give the host back the whole, unpinned pages in this part of guest RAM. */
	void (*discard)(void *opaque, struct guest_range range);
	void *opaque;

	/* The descriptor of this MSI has been closed, and its number is free. May be NULL. */
	void (*remove_msi)(void *opaque, uint32_t number);
	/* Show @window to the guest. If its start is 0, the machine chooses that. */
	int (*add_window)(void *opaque, struct device_window *window, struct error *err);
	void (*remove_window)(void *opaque, const struct device_window *window);
	struct hotplug_memory hotplug;
	/* Make a slot of @hotplug present or absent. */
	int (*set_slot)(void *opaque, size_t slot, bool present, struct error *err);

	bool is_restored; /* the devices' state will come from a snapshot */
	bool is_timed;	  /* the devices measure how long their requests take */
};

/* Whether the guest has been given the @size bytes at @gpa, which lie in one region of RAM. */
static inline bool device_host_is_present(const struct device_host *host, uint64_t gpa,
					  uint64_t size)
{
	const struct hotplug_memory *hotplug = &host->hotplug;
	uint64_t offset = gpa - hotplug->range.start;

	if (offset >= hotplug->range.size)
		return true;
	for (uint64_t slot = offset / hotplug->slot_size; slot * hotplug->slot_size < offset + size;
	     slot++) {
		if (!hotplug->is_present[slot])
			return false;
	}
	return true;
}

#endif
