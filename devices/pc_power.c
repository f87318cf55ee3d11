// SPDX-License-Identifier: Apache-2.0
#include "devices/pc_power.h"

#define SLP_TYP GENMASK(4, 2)
#define SLP_EN	BIT(5)

static uint64_t acpi_sleep_read(void *device, uint64_t offset, unsigned int size)
{
	return 0;
}

static void acpi_sleep_write(void *device, uint64_t offset, unsigned int size, uint64_t value)
{
	struct pc_power *power = device;

	if ((value & SLP_EN) && FIELD_GET(SLP_TYP, value) == ACPI_SLEEP_OFF)
		power->request = PC_POWER_OFF;
}

const struct bus_ops acpi_sleep_ops = { acpi_sleep_read, acpi_sleep_write };
