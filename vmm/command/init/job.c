// SPDX-License-Identifier: Apache-2.0
/* Reads the job that the library has put into the initramfs. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "vmm/command/init/init.h"

static char *records, *end;

const struct job_header *job_load(void)
{
	auto_close int fd = open("/" JOB_FILE, O_RDONLY | O_CLOEXEC);
	void *job = MAP_FAILED;
	struct stat status;

	if (fd >= 0 && fstat(fd, &status) == 0)
		job = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd,
			   0);
	if (job == MAP_FAILED)
		fail("the guest could not unpack its initramfs\nraise --memory");
	records = (char *)job + sizeof(struct job_header);
	end = (char *)job + status.st_size;
	return job;
}

bool job_next(struct record *record)
{
	char *next = record->second ? strchr(record->second, '\0') + 1 : records;

	if (next >= end)
		return false;
	record->type = (enum job_record)next[0];
	record->first = next + 1;
	record->second = strchr(record->first, '\0') + 1;
	return true;
}

const char *job_find(enum job_record type)
{
	for (struct record record = { 0 }; job_next(&record);) {
		if (record.type == type)
			return record.first;
	}
	return NULL;
}
