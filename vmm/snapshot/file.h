/* SPDX-License-Identifier: Apache-2.0 */
/* The file that holds a snapshot, or the two. docs/snapshots.md has the format. */
#ifndef VMM_SNAPSHOT_FILE_H
#define VMM_SNAPSHOT_FILE_H

#include "base/atomic_file.h"
#include "base/memory_image.h"
#include "base/state.h"

#define SNAPSHOT_VERSION 1

/* As it is on the disk, in every version, so that any release can tell which it has. */
struct snapshot_header {
	char magic[8];
	uint32_t version;
	uint32_t architecture; /* as in an ELF header */
	uint64_t state_size;
	uint64_t memory_offset; /* 0 if that has a file of its own */
	uint64_t memory_size;
	uint8_t id[16];
	uint32_t state_checksum;
	uint32_t checksum; /* of all the above */
};

struct snapshot_reader {
	struct snapshot_header header;
	int fd;
	uint8_t *state;
	struct memory_image memory;
};

#define SNAPSHOT_READER_INIT ((struct snapshot_reader){ .fd = -1, .memory.fd = -1 })

/* Read and check all but the memory. Messages call the file "it". Close it even after a failure. */
int snapshot_open(struct snapshot_reader *reader, const char *path, struct error *err);
/* @path is NULL if the memory is expected in the same file. */
int snapshot_open_memory(struct snapshot_reader *reader, const char *path, struct error *err);
void snapshot_close(struct snapshot_reader *reader);

struct snapshot_writer {
	struct atomic_file state, memory; /* the second may stay closed */
};

/* @memory_path may be NULL or name the same file. Discard it in the end, even after a failure or
 * the commit. */
int snapshot_create(struct snapshot_writer *writer, const char *path, const char *memory_path,
		    struct error *err);
int snapshot_write(struct snapshot_writer *writer, uint32_t architecture,
		   const struct state_buffer *state, const struct guest_memory *memory,
		   struct error *err);
/* Wait for the storage, and replace what was there. The guest may run meanwhile. */
int snapshot_commit(struct snapshot_writer *writer, struct error *err);
void snapshot_discard(struct snapshot_writer *writer);

#endif
