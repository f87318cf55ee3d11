// SPDX-License-Identifier: Apache-2.0
#include "devices/bus.h"

#include <inttypes.h>

int bus_add(struct bus *bus, struct bus_device device, struct error *err)
{
	for (size_t i = 0; i < bus->nr_devices; i++) {
		const struct bus_device *other = &bus->devices[i];

		if (device.base < other->base + other->size &&
		    other->base < device.base + device.size)
			return error_set(err, -EEXIST, "there is a device at %#" PRIx64 " already",
					 other->base);
	}
	if (bus->nr_devices == BUS_MAX_DEVICES)
		return error_set(err, -ENOSPC, "a bus holds at most %d devices", BUS_MAX_DEVICES);
	bus->devices[bus->nr_devices++] = device;
	return 0;
}

static const struct bus_device *find(const struct bus *bus, uint64_t address, unsigned int size)
{
	for (size_t i = 0; i < bus->nr_devices; i++) {
		const struct bus_device *device = &bus->devices[i];
		uint64_t offset = address - device->base;

		if (offset < device->size && size <= device->size - offset)
			return device;
	}
	return NULL;
}

void bus_access(const struct bus *bus, uint64_t address, void *data, unsigned int size,
		bool is_write)
{
	const struct bus_device *target = find(bus, address, size);
	uint64_t value = UINT64_MAX;

	if (size == 0 || size > sizeof(value))
		return;
	if (!is_write) {
		if (target)
			value = target->ops->read(target->device, address - target->base, size);
		memcpy(data, &value, size);
	} else if (target) {
		target->ops->write(target->device, address - target->base, size,
				   load_le(data, size));
	}
}
