/* SPDX-License-Identifier: Apache-2.0 */
/* A process that runs a VM, as `vmm run` or in Firecracker's place. */
#ifndef VMM_CLI_RUN_H
#define VMM_CLI_RUN_H

#include "base/loop.h"
#include "vmm/vmm.h"

struct run {
	struct vmm *vm;
	struct setting *settings; /* the library's options, in the order given */
	const char *const *command;
	struct api *api;	   /* may be NULL */
	struct profiler *profiler; /* likewise */
	struct gdb_server *gdb;	   /* likewise */
	struct claim *dump_claim;
	struct loop loop; /* all that the main thread waits for */
	bool is_firecracker;
	int fatal_signal; /* to die of at the end */
};

/* Give a zeroed @run its loop and a fresh VM. Returns GO_ON or an exit status. */
int run_begin(struct run *run);
/* Set up what the command does for a VM that is about to start. Returns NULL, or a message. */
const char *run_prepare(struct run *run, struct error *err);
/* Start the VM, or let the API do that. Returns 0 or an exit status. */
int run_start(struct run *run);
/* Free all of @run, and die of its signal or return @status. */
int run_finish(struct run *run, int status);

#endif
