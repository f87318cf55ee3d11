// SPDX-License-Identifier: Apache-2.0
/* Reads the job that the library has put into the initramfs, or has sent. */
#include <fcntl.h>
#include <poll.h>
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

static void receive_all(int socket, char *bytes, size_t size)
{
	struct pollfd readable = { socket, POLLIN, 0 };

	while (size) {
		ssize_t got = poll(&readable, 1, -1) < 0 ? -1 : read(socket, bytes, size);

		if (got <= 0)
			_exit(1);
		bytes += got;
		size -= (size_t)got;
	}
}

const struct job_header *job_receive(int socket)
{
	static struct job_header header;
	size_t size;

	receive_all(socket, (char *)&header, sizeof(header));
	size = header.size - sizeof(header);
	records = malloc(size + 1);
	if (!records)
		fail("the guest has no memory for the arguments\nraise --memory");
	receive_all(socket, records, size);
	end = records + size;
	return &header;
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

void job_set_variables(void)
{
	for (struct record record = { 0 }; job_next(&record);) {
		if (record.type == JOB_VARIABLE && putenv(record.first) != 0)
			fail("the guest has no memory for the environment\nraise --memory");
	}
}
