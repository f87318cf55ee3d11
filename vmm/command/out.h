/* SPDX-License-Identifier: Apache-2.0 */
/* Where a command's files go: into --out, or else a new directory that is made if there are any. */
#ifndef VMM_COMMAND_OUT_H
#define VMM_COMMAND_OUT_H

#include <limits.h>

#include "base/error.h"
#include "vmm/command/init/protocol.h"

struct vmm;

struct command_out {
	char working_directory[PATH_MAX];
	enum work_fate work;
	char mount_point[PATH_MAX]; /* --out, made absolute; or empty */
	char name[PATH_MAX];	    /* as the user is to be told it; or empty if there is none */
};

/* Create @path, which is --out, and its parents, unless they exist. */
int command_out_make_directory(const char *path, struct error *err);

/* Fill @out and the members of @header that concern it, and add the share that it needs. */
int command_out_create(struct vmm *vm, struct command_out *out, struct job_header *header,
		       struct error *err);

#endif
