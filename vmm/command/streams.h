/* SPDX-License-Identifier: Apache-2.0 */
/* Finds out what the caller's three streams are, so that the command can be given their like. */
#ifndef VMM_COMMAND_STREAMS_H
#define VMM_COMMAND_STREAMS_H

#include <limits.h>

#include "vmm/command/init/protocol.h"
#include "vmm/command/stream_copy.h"

struct command_streams {
	/* By port */
	int files[PORT_CONTROL]; /* the caller's, or -1 */
	enum copy_direction directions[PORT_CONTROL];

	int input; /* our copy of a stdin that the guest opens by its path, or -1 */
};

/* Describe @fds, which may be -1, in @header. @input gets that path, or is made empty. */
void streams_describe(struct command_streams *streams, const int fds[NR_STREAMS],
		      struct job_header *header, char input[PATH_MAX]);
/* The next reader of stdin goes on where the command has stopped. */
void streams_set_input_offset(struct command_streams *streams, uint64_t offset);

#endif
