/* SPDX-License-Identifier: Apache-2.0 */
/* The main thread while a guest runs. */
#ifndef VMM_CLI_WATCH_H
#define VMM_CLI_WATCH_H

#include "vmm/cli/run.h"

/* What differs between a guest with a console and one that runs a command. */
struct watcher {
	const int *signals; /* those that go to @on_signal; the list ends with 0 */
	void (*on_signal)(void *opaque, int signal);
	/* Called before each wait. It returns the longest wait in milliseconds, or -1 for no limit.
	 */
	int (*prepare)(void *opaque);
	void *opaque;
};

/* Serve run->loop until the VM stops, then restore the terminal. Returns 0 or an exit status. */
int watch_until_stopped(struct run *run, const struct watcher *watcher);

/* watch_vm.c: start the VM, look after it until it stops, and return the exit status. */
int watch_vm(struct run *run);
/* The exit status for why the VM has stopped, which it reports if need be. */
int stop_status(const struct run *run);

/* watch_command.c: the part of watch_vm() for a VM that has started with the built-in init. */
int watch_command(struct run *run);

#endif
