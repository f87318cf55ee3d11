/* SPDX-License-Identifier: Apache-2.0 */
/* The guest's console and the file of --stats. Either may be a pipe that nobody reads. */
#ifndef VMM_OUTPUT_H
#define VMM_OUTPUT_H

#include "base/claim.h"

struct vmm;

struct output {
	int fd; /* or -1 */
	struct claim *claim;
	bool is_inherited; /* whoever opened it has chosen whether to empty it */
};

struct outputs {
	struct output console, stats;
	struct claim *command; /* on its standard output */
};

#define OUTPUTS_INIT                             \
	{                                        \
		.console.fd = -1, .stats.fd = -1 \
	}

/* What the files hold stays until outputs_empty(), so that a failed start destroys nothing. */
int outputs_open(struct vmm *vm, struct error *err);
/* Standard output is the command's if there is one, and otherwise the default for the console. */
int outputs_claim_stream(struct vmm *vm, struct error *err);
int outputs_empty(struct vmm *vm, struct error *err);
/* If the start has failed, the files that it created are removed. */
void outputs_close(struct outputs *outputs, bool has_started);

/* At the stop. A failure makes the VM end in an error. */
void outputs_write_stats(struct vmm *vm);

/*
 * Write all of @data, waiting for room only until the event @give_up is signalled. Returns 0,
 * -EAGAIN if it gave up, or another negative errno.
 */
int output_write(int fd, const void *data, size_t size, int give_up);

#endif
