/* SPDX-License-Identifier: Apache-2.0 */
/* A PC's keyboard controller, with its reset line and a keyboard that can type Ctrl-Alt-Del. */
#ifndef DEVICES_I8042_H
#define DEVICES_I8042_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/state.h"
#include "devices/irq.h"
#include "devices/pc_power.h"

#define I8042_RESET 0xfe

struct i8042_state {
	uint8_t control;
	uint8_t command; /* that waits for its parameter, or 0 */
	uint8_t count;
	uint8_t output[16];
};

struct i8042 {
	pthread_mutex_t lock;
	struct i8042_state state;
	struct irq_line irq;
	struct pc_power *power;
	_Atomic uint64_t reads, writes, resets;
	_Atomic uint64_t empty_reads, unknown_commands, overruns;
};

/* Each is one port. */
extern const struct bus_ops i8042_data_ops, i8042_command_ops;

void i8042_init(struct i8042 *i8042, struct irq_line irq, struct pc_power *power);
/* From any thread. It does nothing unless a driver listens. */
void i8042_type_ctrl_alt_del(struct i8042 *i8042);
/* Store the counter that is called @name in *@value. False if there is none. From any thread. */
bool i8042_read_counter(const struct i8042 *i8042, const char *name, uint64_t *value);
void i8042_snapshot(struct i8042 *i8042, struct state_io *io);

#endif
