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

	int input;	       /* our copy of a stdin that is a file, or -1 */
	uint64_t input_offset; /* where the command has left that, or UINT64_MAX */
};

/*
 * Describe @fds, which may be -1, in @header. If the guest can open stdin by its path, @input gets
 * that path, and is otherwise made empty. It is NULL for a guest that cannot see the host's files.
 */
void streams_describe(struct command_streams *streams, const int fds[NR_STREAMS],
		      struct job_header *header, char input[PATH_MAX]);
/* Once nothing copies stdin: let its next reader go on where the command has stopped. */
void streams_release_input(struct command_streams *streams);

#endif
