// SPDX-License-Identifier: Apache-2.0
#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/claim.h"
#include "base/units.h"

static int map_file(struct file_data *file, int fd, size_t size)
{
	void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes == MAP_FAILED)
		return last_errno();
	*file = (struct file_data){ .bytes = bytes, .size = size, .mapped = true };
	return 0;
}

static int read_stream(struct file_data *file, int fd, uint64_t max_size)
{
	size_t capacity = 0;

	while (file->size <= max_size) {
		ssize_t got;

		if (file->size == capacity) {
			uint8_t *bytes;

			capacity = min_u64(max_u64(2 * capacity, MiB), max_size + 1);
			bytes = realloc(file->bytes, capacity);
			if (!bytes)
				return -ENOMEM;
			file->bytes = bytes;
		}
		got = TEMP_FAILURE_RETRY(read(fd, file->bytes + file->size, capacity - file->size));
		if (got <= 0)
			return got < 0 ? last_errno() : 0;
		file->size += (size_t)got;
	}
	return -EFBIG;
}

int file_load(struct file_data *file, const char *path, uint64_t max_size, struct error *err)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;
	int ret;

	*file = (struct file_data){ 0 };
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(err, "cannot open %s", path);
	ret = claim_check_read(fd, path, err);
	if (ret < 0)
		return ret;

	if (!S_ISREG(status.st_mode) || status.st_size == 0)
		ret = read_stream(file, fd, max_size);
	else if ((uint64_t)status.st_size > max_size)
		ret = -EFBIG;
	else
		ret = map_file(file, fd, (size_t)status.st_size);
	if (ret == 0 && file->size)
		return 0;

	file_unload(file);
	if (ret == 0)
		return error_set(err, -ENODATA, "%s is empty", path);
	if (ret == -EFBIG)
		return error_set(err, ret, "%s is larger than %s", path, size_text(max_size).text);
	return error_code(err, ret, "cannot read %s", path);
}

int file_allocate(struct file_data *file, size_t size, struct error *err)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (bytes == MAP_FAILED)
		return error_no_memory(err);
	madvise(bytes, size, MADV_HUGEPAGE);
	*file = (struct file_data){ .bytes = bytes, .size = size, .mapped = true };
	return 0;
}

void file_shrink(struct file_data *file, size_t size)
{
	size_t kept = align_up(size, (uint64_t)getpagesize());

	if (kept < file->size)
		munmap(file->bytes + kept, file->size - kept);
	file->size = size;
}

void file_unload(struct file_data *file)
{
	if (file->mapped)
		munmap(file->bytes, file->size);
	else
		free(file->bytes);
	*file = (struct file_data){ 0 };
}

int file_read_line(char *line, size_t size, const char *fmt, ...)
{
	auto_close int fd = -1;
	char path[PATH_MAX];
	va_list args;
	ssize_t got;

	va_start(args, fmt);
	vsnprintf(path, sizeof(path), fmt, args);
	va_end(args);

	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return last_errno();
	got = read(fd, line, size - 1);
	if (got < 0)
		return last_errno();
	line[got] = '\0';
	line[strcspn(line, "\n")] = '\0';
	return 0;
}

int file_read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (uint8_t *)bytes + done, size - done, (off_t)(offset + done)));

		if (got <= 0)
			return got < 0 ? last_errno() : -ENODATA;
		done += (size_t)got;
	}
	return 0;
}

int file_write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = TEMP_FAILURE_RETRY(pwrite(fd, (const uint8_t *)bytes + done,
							size - done, (off_t)(offset + done)));

		if (put <= 0)
			return put < 0 ? last_errno() : -EIO;
		done += (size_t)put;
	}
	return 0;
}
