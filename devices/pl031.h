/* SPDX-License-Identifier: Apache-2.0 */
/* Arm's PL031 real-time clock, without its alarm. It starts at the host's time. */
#ifndef DEVICES_PL031_H
#define DEVICES_PL031_H

#include <stdatomic.h>

#include "base/state.h"
#include "devices/bus.h"

#define PL031_SIZE 0x1000

/* Starts zeroed. */
struct pl031 {
	_Atomic uint32_t offset; /* the guest's seconds less the host's */
	_Atomic uint32_t load;
};

extern const struct bus_ops pl031_ops;

/* The clock keeps its distance from the host's. */
void pl031_snapshot(struct pl031 *rtc, struct state_io *io);

#endif
