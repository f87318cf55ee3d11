/* SPDX-License-Identifier: Apache-2.0 */
/* A 16550A UART whose line is infinitely fast. */
#ifndef DEVICES_SERIAL_H
#define DEVICES_SERIAL_H

#include <pthread.h>

#include "base/state.h"
#include "devices/bus.h"
#include "devices/irq.h"

#define SERIAL_SIZE	  8
#define SERIAL_CLOCK_HZ	  1843200
#define SERIAL_QUEUE_SIZE 4096
#define SERIAL_MAX_BREAKS 16

/* Takes what the guest sends, on the vCPU's thread and with no lock held. It may block. */
struct serial_sink {
	void (*write)(void *opaque, const void *data, size_t size);
	void *opaque;
};

struct serial_state {
	uint8_t ier, fcr, lcr, mcr, scr, dll, dlm;
	bool thr_interrupt;
	bool loop_ready;
	uint8_t loop_byte;
	/* Input that the guest has not read */
	uint16_t head, count;
	uint8_t queue[SERIAL_QUEUE_SIZE];
	/* Ahead of that, pairs of a break, which reads as 0, and a key. No snapshot keeps them. */
	uint8_t nr_urgent;
	uint8_t urgent[2 * SERIAL_MAX_BREAKS];
};

struct serial {
	pthread_mutex_t lock;
	struct serial_state state;
	struct irq_line irq;
	struct serial_sink sink;
	_Atomic uint64_t nr_received; /* bytes of input that have been queued */
};

extern const struct bus_ops serial_ops;

/* The architecture sets serial->irq before the guest runs. */
void serial_init(struct serial *serial, struct serial_sink sink);

/* Queue input for the guest. Returns how much there was room for. */
size_t serial_receive(struct serial *serial, const uint8_t *data, size_t size);
/* Send a break and then @key, which Linux takes for SysRq. False if too many are waiting. */
bool serial_receive_break(struct serial *serial, uint8_t key);

void serial_snapshot(struct serial *serial, struct state_io *io);

#endif
