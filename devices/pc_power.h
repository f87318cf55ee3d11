/* SPDX-License-Identifier: Apache-2.0 */
/* The state of a PC's power, and the port through which ACPI turns it off. */
#ifndef DEVICES_PC_POWER_H
#define DEVICES_PC_POWER_H

#include <stdatomic.h>

#include "devices/bus.h"

#define ACPI_SLEEP_OFF 5 /* the SLP_TYP of state S5 */

enum pc_power_request {
	PC_POWER_ON,
	PC_POWER_RESET,
	PC_POWER_OFF,
};

/* Starts zeroed. The machine looks at it after each write to a port. */
struct pc_power {
	_Atomic enum pc_power_request request;
};

/* The sleep control and status register of hardware-reduced ACPI. */
extern const struct bus_ops acpi_sleep_ops;

#endif
