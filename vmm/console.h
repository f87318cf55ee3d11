/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the guest writes to its serial port, on its way to the console's file.
 *
 * If the reader has no room, the bytes are dropped or the vCPU waits, as the options say. A vCPU
 * that waits can still be paused: it leaves its bytes in a backlog, and goes on waiting when it is
 * resumed.
 */
#ifndef VMM_CONSOLE_H
#define VMM_CONSOLE_H

#include <pthread.h>
#include <stdatomic.h>

#include "devices/limiter.h"

struct vmm;

struct console {
	pthread_mutex_t lock;
	struct limiter limiter;
	struct limiter_ticket ticket;
	bool is_broken;
	uint8_t *backlog; /* NULL until it is first needed */
	_Atomic size_t backlog_size;

	/* Of the guest's bytes: those written, those with no room, and those over the limit */
	_Atomic uint64_t bytes, dropped_bytes, limited_bytes;
	_Atomic uint64_t errors;
};

void console_init(struct console *console, struct rate limit);
/* A serial sink, whose @opaque is the VM. */
void console_write(void *opaque, const void *data, size_t size);
/* A vCPU calls this before it enters the guest, to write what a pause has left. */
void console_catch_up(struct vmm *vm);
/* The vCPUs have ended. Write what there is room for, and drop the rest. */
void console_finish(struct vmm *vm);

#endif
