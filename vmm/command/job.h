/* SPDX-License-Identifier: Apache-2.0 */
/* Writes a job, which tells the built-in init what to run. init/protocol.h has the format. */
#ifndef VMM_COMMAND_JOB_H
#define VMM_COMMAND_JOB_H

#include <stdio.h>

#include "base/error.h"
#include "vmm/command/init/protocol.h"

struct init_job {
	struct job_header header; /* it may change until init_job_finish() */
	FILE *stream;
	char *bytes; /* the caller frees them, even after a failure */
	size_t size;
};

/* The job gets this process's limit on open files. A lack of memory shows in init_job_finish(). */
int init_job_begin(struct init_job *job, struct error *err);
int init_job_finish(struct init_job *job, struct error *err);

/* @second may be NULL. */
void init_job_add(struct init_job *job, enum job_record type, const char *first,
		  const char *second);
/* A @value of NULL adds nothing. */
void init_job_set_variable(struct init_job *job, const char *name, const char *value);
/* @setting is NAME=VALUE, or NAME for the value that this process has. */
void init_job_pass_variable(struct init_job *job, const char *setting);
/* Pass those that describe this process's terminal. */
void init_job_pass_terminal(struct init_job *job);

#endif
