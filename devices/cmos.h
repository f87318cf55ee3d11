/* SPDX-License-Identifier: Apache-2.0 */
/* The PC's MC146818 clock and its RAM, without interrupts. It starts at the host's time, in UTC. */
#ifndef DEVICES_CMOS_H
#define DEVICES_CMOS_H

#include <pthread.h>

#include "base/state.h"
#include "devices/bus.h"

#define CMOS_SIZE    2
#define CMOS_CENTURY 0x32

struct cmos_state {
	uint8_t index;
	uint8_t bytes[128];
	int64_t offset; /* the guest's seconds less the host's */
};

struct cmos {
	pthread_mutex_t lock;
	struct cmos_state state;
};

extern const struct bus_ops cmos_ops;

void cmos_init(struct cmos *cmos);
/* The clock keeps its distance from the host's. The vCPUs stand still. */
void cmos_snapshot(struct cmos *cmos, struct state_io *io);

#endif
