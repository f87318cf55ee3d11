/* SPDX-License-Identifier: Apache-2.0 */
/* Where a command's files go: into --out, or else a new directory that is made if there are any. */
#ifndef VMM_COMMAND_OUT_H
#define VMM_COMMAND_OUT_H

#include <limits.h>

#include "base/error.h"
#include "vmm/command/init/protocol.h"

struct vmm;

struct command_out {
	char working_directory[PATH_MAX]; /* in the guest */
	enum work_fate work;
	char mount_point[PATH_MAX]; /* of --out in the guest, or empty */
	char name[PATH_MAX];	    /* as the user is to be told it; or empty if there is none */
	char spare_name[64];	    /* of the new directory, or of that in --out for older files */
};

/* Create @path, which is --out, and its parents, unless they exist. */
int command_out_make_directory(const char *path, struct error *err);

/*
 * Fill @out and the members of @header that concern it, and add the share that it needs. @root is
 * the real path of --root, or NULL.
 */
int command_out_create(struct vmm *vm, struct command_out *out, const char *root,
		       struct job_header *header, struct error *err);

#endif
