/* SPDX-License-Identifier: Apache-2.0 */
/* Reading whole files. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/error.h"

struct file_data {
	uint8_t *bytes;
	size_t size;
	bool mapped;
};

/* Load @path, which may be a pipe. It is an error if it is empty or exceeds @max_size. */
int file_load(struct file_data *file, const char *path, uint64_t max_size, struct error *err);
/* Make @size writable bytes, which cost nothing until they are touched. */
int file_allocate(struct file_data *file, size_t size, struct error *err);
/* Keep the first @size bytes, at least one, of what file_allocate() made. */
void file_shrink(struct file_data *file, size_t size);
/* Harmless on a zeroed struct. */
void file_unload(struct file_data *file);

#define auto_unload __attribute__((cleanup(file_unload)))

/* Read the first line of the sysfs-like file at the formatted path. Returns 0 or -errno. */
int file_read_line(char *line, size_t size, const char *fmt, ...) printf_like(3, 4);

/* All @size bytes at @offset. These return 0 or -errno, which is -ENODATA if the file ends first.
 */
int file_read_at(int fd, void *bytes, size_t size, uint64_t offset);
int file_write_at(int fd, const void *bytes, size_t size, uint64_t offset);

#endif
