// SPDX-License-Identifier: Apache-2.0
/* See Documentation/driver-api/early-userspace/buffer-format.rst in Linux. */
#include "vmm/command/cpio.h"

#include <stdio.h>
#include <sys/stat.h>

#define HEADER_SIZE 110
#define ALIGNMENT   4

struct entry {
	const char *name;
	uint32_t mode;
	unsigned int major, minor;
	const void *data;
	size_t size;
};

static int add_entry(struct cpio *cpio, const struct entry *entry, struct error *err)
{
	size_t name_size = strlen(entry->name) + 1;
	size_t data_offset = align_up(HEADER_SIZE + name_size, ALIGNMENT);
	size_t size = data_offset + align_up(entry->size, ALIGNMENT);
	char *record;

	if (entry->size > UINT32_MAX)
		return error_set(err, -EFBIG, "%s is too large for an initramfs", entry->name);
	if (cpio->file.size + size > cpio->capacity) {
		size_t capacity = 2 * (cpio->file.size + size);
		uint8_t *bytes = realloc(cpio->file.bytes, capacity);

		if (!bytes)
			return error_no_memory(err);
		cpio->file.bytes = bytes;
		cpio->capacity = capacity;
	}
	record = memset(cpio->file.bytes + cpio->file.size, 0, size);
	/* inode, mode, owner, group, links, time, size, its device, the one it is, name, checksum
	 */
	snprintf(record, data_offset,
		 "070701%08X%08X%08X%08X%08X%08X%08zX%08X%08X%08X%08X%08zX%08X%s",
		 ++cpio->nr_entries, entry->mode, 0, 0, 1, 0, entry->size, 0, 0, entry->major,
		 entry->minor, name_size, 0, entry->name);
	if (entry->size)
		memcpy(record + data_offset, entry->data, entry->size);
	cpio->file.size += size;
	return 0;
}

int cpio_add(struct cpio *cpio, const char *name, uint32_t mode, const void *data, size_t size,
	     struct error *err)
{
	return add_entry(cpio, &(struct entry){ name, mode, .data = data, .size = size }, err);
}

int cpio_add_character_device(struct cpio *cpio, const char *name, unsigned int major,
			      unsigned int minor, struct error *err)
{
	return add_entry(cpio, &(struct entry){ name, S_IFCHR | 0600, major, minor }, err);
}

int cpio_finish(struct cpio *cpio, struct error *err)
{
	return add_entry(cpio, &(struct entry){ "TRAILER!!!" }, err);
}
