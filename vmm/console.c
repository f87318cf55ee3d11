// SPDX-License-Identifier: Apache-2.0
#include "vmm/console.h"

#include <limits.h>
#include <poll.h>

#include "vmm/vm.h"

/* Each vCPU leaves what one exit has brought, so only a huge guest could fill this. */
#define BACKLOG_SIZE (64 * KiB)
/* How soon a vCPU that waits for the reader notices that it is to stand still */
#define WAIT_MS 10

void console_init(struct console *console, struct rate limit)
{
	*console = (struct console){ PTHREAD_MUTEX_INITIALIZER };
	limiter_set(&console->limiter, LIMIT_BYTES, limit);
}

static void break_off(struct vmm *vm, int code)
{
	struct error err;

	vm->console.is_broken = true;
	vm->console.errors++;
	error_format_code(&err, code, "cannot write the guest's console");
	log_warning(&vm->log, "%s; the guest runs on without it", err.text);
}

static bool may_wait(const struct vmm *vm)
{
	return !vm->config.console_drops && !vm->run.holds && !run_state_is_stopping(&vm->run);
}

/* Returns how many of the bytes it has written. */
static size_t write_some(struct vmm *vm, const uint8_t *data, size_t size)
{
	struct pollfd room = { vm->outputs.console.fd, POLLOUT };
	size_t done = 0;

	while (done < size && !vm->console.is_broken) {
		const bool waits = may_wait(vm);
		ssize_t written;

		/* This comes for each byte, and is cheaper if it need not join a wait queue. */
		if (poll(&room, 1, 0) <= 0) {
			if (!waits)
				break;
			poll(&room, 1, WAIT_MS);
			continue;
		}
		/* A pipe that polls as writable takes this much without blocking. */
		written = write(room.fd, data + done, min_u64(size - done, PIPE_BUF));
		if (written >= 0)
			done += (size_t)written;
		else if (errno != EINTR && errno != EAGAIN)
			break_off(vm, last_errno());
		else if (!waits)
			break;
	}
	vm->console.bytes += done;
	return done;
}

/* Returns whether the backlog is empty now. */
static bool write_backlog(struct vmm *vm)
{
	struct console *console = &vm->console;
	size_t size = console->backlog_size, done;

	if (!size)
		return true;
	done = write_some(vm, console->backlog, size);
	memmove(console->backlog, console->backlog + done, size - done);
	console->backlog_size = size - done;
	return done == size;
}

static bool keep(struct vmm *vm, const uint8_t *data, size_t size)
{
	struct console *console = &vm->console;

	if (vm->config.console_drops || console->is_broken ||
	    size > BACKLOG_SIZE - console->backlog_size)
		return false;
	console->backlog = console->backlog ?: malloc(BACKLOG_SIZE);
	if (!console->backlog)
		return false;
	memcpy(console->backlog + console->backlog_size, data, size);
	console->backlog_size += size;
	return true;
}

static void pass_on(struct vmm *vm, const uint8_t *data, size_t size)
{
	struct console *console = &vm->console;
	size_t done;

	if (limiter_is_on(&console->limiter) &&
	    limiter_admit(&console->limiter, &console->ticket, size, clock_now_ns())) {
		console->limited_bytes += size;
		return;
	}
	done = write_backlog(vm) ? write_some(vm, data, size) : 0;
	if (done < size && !keep(vm, data + done, size - done))
		console->dropped_bytes += size - done;
}

void console_write(void *opaque, const void *data, size_t size)
{
	struct vmm *vm = opaque;

	if (vm->callbacks.console)
		vm->callbacks.console(vm->callbacks.console_opaque, data, size);
	if (vm->outputs.console.fd < 0)
		return;
	pthread_mutex_lock(&vm->console.lock);
	pass_on(vm, data, size);
	pthread_mutex_unlock(&vm->console.lock);
}

void console_catch_up(struct vmm *vm)
{
	if (!vm->console.backlog_size)
		return;
	pthread_mutex_lock(&vm->console.lock);
	write_backlog(vm);
	pthread_mutex_unlock(&vm->console.lock);
}

void console_finish(struct vmm *vm)
{
	struct console *console = &vm->console;

	console_catch_up(vm);
	console->dropped_bytes += atomic_exchange(&console->backlog_size, 0);
	free(console->backlog);
	console->backlog = NULL;
}
