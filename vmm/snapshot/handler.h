/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Watching the process that provides a clone's memory. Once it is gone, an access to a page that it
 * has not provided would wait for ever, or, if we closed the userfaultfd too, would find zeroes. So
 * a thread stops the VM, and then takes the handler's place and makes each such access fail.
 *
 * Some handlers close the connection at once, and some leave the work to a child, so neither the
 * connection nor the process tells by itself. The handler is gone if the connection is closed and
 * either the process has ended or faults go unread for long.
 */
#ifndef VMM_SNAPSHOT_HANDLER_H
#define VMM_SNAPSHOT_HANDLER_H

#include "vmm/vm.h"

struct fault_handler {
	struct vmm *vm;
	const char *path;
	int userfault, connection;
	int process;	/* a pidfd, or -1 if the host cannot give one */
	int new_faults; /* an epoll descriptor that tells whether there have been any */
	int empty_file;

	pthread_t thread;
	bool has_thread;
	int ending; /* an event */
	bool is_lost;
};

/* This comes before a change of user. It makes nothing if it fails. */
int handler_create(struct fault_handler **handler, struct vmm *vm, const char *path,
		   struct error *err);
/* Harmless on NULL. The VM has stopped, or has never run. */
void handler_destroy(struct fault_handler *handler);

/* As machine->serve_memory. It watches the handler until handler_end_start(). */
int handler_serve(void *handler, struct guest_memory *memory, struct error *err);
/* Loading the machine has given @result. Returns that, unless the handler was lost meanwhile. */
int handler_end_start(struct fault_handler *handler, int result, struct error *err);
/* Watch it from among the VM's other threads. */
int handler_start_watch(struct fault_handler *handler, struct error *err);

#endif
