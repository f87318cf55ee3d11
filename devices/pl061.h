/* SPDX-License-Identifier: Apache-2.0 */
/* Arm's PL061 GPIO controller, with a key on line 0 and nothing on the others. */
#ifndef DEVICES_PL061_H
#define DEVICES_PL061_H

#include <pthread.h>

#include "base/state.h"
#include "devices/bus.h"
#include "devices/irq.h"

#define PL061_SIZE     0x1000
#define PL061_KEY_LINE 0

/* A bit for each line */
struct pl061_state {
	uint8_t levels, edges; /* @edges are those that have not been cleared */
	uint8_t dir, is, ibe, iev, ie;
};

struct pl061 {
	pthread_mutex_t lock;
	struct pl061_state state;
	struct irq_line irq;
};

extern const struct bus_ops pl061_ops;

void pl061_init(struct pl061 *gpio, struct irq_line irq);
/* From any thread. The key stays down until the guest has read its line, however slow that is. */
void pl061_press_key(struct pl061 *gpio);
void pl061_snapshot(struct pl061 *gpio, struct state_io *io);

#endif
