/* SPDX-License-Identifier: Apache-2.0 */
/* What the machine offers a device. None of it shows KVM, so a test can stand in for it. */
#ifndef DEVICES_HOST_H
#define DEVICES_HOST_H

#include "base/log.h"
#include "base/loop.h"
#include "base/memory.h"

struct msi_message {
	uint64_t address;
	uint32_t data;
	uint32_t requester; /* the PCI function that sends it */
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
};

#endif
