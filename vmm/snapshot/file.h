/* SPDX-License-Identifier: Apache-2.0 */
/* Reading the file that holds a snapshot, or the two. docs/snapshots.md has the format. */
#ifndef VMM_SNAPSHOT_FILE_H
#define VMM_SNAPSHOT_FILE_H

#include "base/memory_image.h"
#include "base/state.h"

#define SNAPSHOT_VERSION 2
/* Of the contents in their file, and of each disk among them */
#define SNAPSHOT_ALIGNMENT (2 * MiB)

/* The memory has a file of its own that holds nothing else. Version 1 has no flags. */
#define SNAPSHOT_RAW_MEMORY 1

/* As it is on the disk, in every version, so that any release can tell which it has. */
struct snapshot_header {
	char magic[8];
	uint32_t version;
	uint16_t architecture; /* as in an ELF header */
	uint16_t flags;
	uint64_t state_size;
	/* The contents are the memory, unless that is raw, and then the disks that are kept. */
	uint64_t contents_offset; /* 0 if there are none, or they have a file of their own */
	uint64_t contents_size;
	uint8_t id[16];
	uint32_t state_checksum;
	uint32_t checksum; /* of all the above */
};

/* Of the file that begins with @header */
uint64_t snapshot_file_size(const struct snapshot_header *header);
/* Fill in the magic, the version and the checksums. */
void snapshot_seal(struct snapshot_header *header, const void *state);

struct snapshot_reader {
	struct snapshot_header header;
	int fd;
	uint8_t *state;
	struct memory_image memory;
};

#define SNAPSHOT_READER_INIT ((struct snapshot_reader){ .fd = -1, .memory.part.fd = -1 })

/* Read and check all but the memory. Messages call the file "it". Close it even after a failure. */
int snapshot_open(struct snapshot_reader *reader, const char *path, struct error *err);
/* @path is NULL if the memory is expected in the same file. */
int snapshot_open_memory(struct snapshot_reader *reader, const char *path, uint64_t size,
			 struct error *err);
/* The @size bytes of a kept disk, at an @offset that counts the memory wherever that is. */
struct file_part snapshot_kept(const struct snapshot_reader *reader, uint64_t offset,
			       uint64_t size);
/* Once the memory's file can no longer change: is it still the one that was opened? */
int snapshot_check_end(const struct snapshot_reader *reader, struct error *err);
void snapshot_close(struct snapshot_reader *reader);

#endif
