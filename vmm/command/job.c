// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/job.h"

int init_job_begin(struct init_job *job, struct error *err)
{
	getrlimit(RLIMIT_NOFILE, &job->header.open_files);
	job->stream = open_memstream(&job->bytes, &job->size);
	if (!job->stream)
		return error_no_memory(err);
	fwrite(&job->header, sizeof(job->header), 1, job->stream);
	return 0;
}

int init_job_finish(struct init_job *job, struct error *err)
{
	bool whole = !ferror(job->stream);

	if (fclose(job->stream) != 0 || !whole)
		return error_no_memory(err);
	job->header.size = job->size;
	memcpy(job->bytes, &job->header, sizeof(job->header));
	return 0;
}

void init_job_add(struct init_job *job, enum job_record type, const char *first, const char *second)
{
	fprintf(job->stream, "%c%s%c%s%c", type, first, '\0', second ?: "", '\0');
}

void init_job_set_variable(struct init_job *job, const char *name, const char *value)
{
	if (value)
		fprintf(job->stream, "%c%s=%s%c%c", JOB_VARIABLE, name, value, '\0', '\0');
}

void init_job_pass_variable(struct init_job *job, const char *setting)
{
	if (strchr(setting, '='))
		init_job_add(job, JOB_VARIABLE, setting, NULL);
	else
		init_job_set_variable(job, setting, getenv(setting));
}

void init_job_pass_terminal(struct init_job *job)
{
	init_job_pass_variable(job, "COLORTERM");
	init_job_pass_variable(job, "NO_COLOR");
	init_job_pass_variable(job, "TERM");
}
