/* SPDX-License-Identifier: Apache-2.0 */
/* Arm's PL031 real-time clock, with its alarm. It starts at the host's time. */
#ifndef DEVICES_PL031_H
#define DEVICES_PL031_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/loop.h"
#include "base/state.h"
#include "devices/bus.h"
#include "devices/irq.h"

#define PL031_SIZE 0x1000

struct pl031 {
	pthread_mutex_t lock;
	uint32_t offset; /* the guest's seconds less the host's */
	uint32_t load, match;
	uint64_t due; /* the host's second in which the counter next equals @match */
	bool enabled, raised;
	struct irq_line irq;
	struct loop_source timer; /* the owner makes it with loop_add_timer(), and closes it */
	_Atomic uint64_t stray_reads, stray_writes; /* of what cannot be read, or written */
};

extern const struct bus_ops pl031_ops;

void pl031_init(struct pl031 *rtc, struct irq_line irq);
/* Store the counter that is called @name in *@value. False if there is none. From any thread. */
bool pl031_read_counter(const struct pl031 *rtc, const char *name, uint64_t *value);
/* The clock keeps its distance from the host's, so an alarm can come due in a snapshot. */
void pl031_snapshot(struct pl031 *rtc, struct state_io *io);

#endif
