/* SPDX-License-Identifier: Apache-2.0 */
/* The two one-byte ports through which a guest resets a PC or turns it off. */
#ifndef DEVICES_PC_POWER_H
#define DEVICES_PC_POWER_H

#include <stdatomic.h>

#include "devices/bus.h"

#define I8042_RESET    0xfe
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

/* The command port of a keyboard controller that has nothing but its reset line. */
extern const struct bus_ops i8042_ops;
/* The sleep control and status register of hardware-reduced ACPI. */
extern const struct bus_ops acpi_sleep_ops;

#endif
