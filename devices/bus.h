/* SPDX-License-Identifier: Apache-2.0 */
/* Routes the guest's accesses to devices. Filled before the guest runs, then only read. */
#ifndef DEVICES_BUS_H
#define DEVICES_BUS_H

#include "base/error.h"

#define BUS_MAX_DEVICES 32

/* Called on any vCPU's thread, with an access of 1 to 8 bytes that lies inside the device. */
struct bus_ops {
	uint64_t (*read)(void *device, uint64_t offset, unsigned int size);
	void (*write)(void *device, uint64_t offset, unsigned int size, uint64_t value);
};

struct bus_device {
	uint64_t base;
	uint64_t size;
	const struct bus_ops *ops;
	void *device;
};

/* Starts zeroed. */
struct bus {
	struct bus_device devices[BUS_MAX_DEVICES];
	size_t nr_devices;
};

int bus_add(struct bus *bus, struct bus_device device, struct error *err);

/* Where there is no device, reads give all ones and writes are dropped. */
void bus_access(const struct bus *bus, uint64_t address, void *data, unsigned int size,
		bool is_write);

#endif
