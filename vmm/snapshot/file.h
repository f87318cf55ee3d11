/* SPDX-License-Identifier: Apache-2.0 */
/* The file that holds a snapshot, or the two. docs/snapshots.md has the format. */
#ifndef VMM_SNAPSHOT_FILE_H
#define VMM_SNAPSHOT_FILE_H

#include "base/atomic_file.h"
#include "base/memory_image.h"
#include "base/state.h"

#define SNAPSHOT_VERSION 2
/* Of the contents in their file, and of each disk among them */
#define SNAPSHOT_ALIGNMENT (2 * MiB)

/* As it is on the disk, in every version, so that any release can tell which it has. */
struct snapshot_header {
	char magic[8];
	uint32_t version;
	uint32_t architecture; /* as in an ELF header */
	uint64_t state_size;
	/* The contents are the memory, and then the disks that are kept. */
	uint64_t contents_offset; /* 0 if they have a file of their own */
	uint64_t contents_size;
	uint8_t id[16];
	uint32_t state_checksum;
	uint32_t checksum; /* of all the above */
};

struct snapshot_reader {
	struct snapshot_header header;
	int fd;
	uint8_t *state;
	struct memory_image memory; /* all the contents, until the caller knows better */
};

#define SNAPSHOT_READER_INIT ((struct snapshot_reader){ .fd = -1, .memory.part.fd = -1 })

/* Read and check all but the memory. Messages call the file "it". Close it even after a failure. */
int snapshot_open(struct snapshot_reader *reader, const char *path, struct error *err);
/* @path is NULL if the memory is expected in the same file. */
int snapshot_open_memory(struct snapshot_reader *reader, const char *path, struct error *err);
/* Once the memory's file can no longer change: is it still the one that was opened? */
int snapshot_check_end(const struct snapshot_reader *reader, struct error *err);
void snapshot_close(struct snapshot_reader *reader);

struct snapshot_writer {
	struct atomic_file state, memory; /* the second may stay closed */
	struct snapshot_header header;
};

/* @memory_path may be NULL or name the same file. Discard it in the end, even after a failure or
 * the commit. */
int snapshot_create(struct snapshot_writer *writer, const char *path, const char *memory_path,
		    struct error *err);
/* Make room. The caller then fills the contents, in the parts that it asks for. */
int snapshot_lay_out(struct snapshot_writer *writer, uint64_t state_size, uint64_t contents_size,
		     struct error *err);
struct file_part snapshot_part(const struct snapshot_writer *writer, uint64_t offset,
			       uint64_t size);
int snapshot_write_memory(const struct snapshot_writer *writer, const struct guest_memory *memory,
			  struct error *err);
/* Add to @err what to do about @result, a failure to write. Returns @result. */
int snapshot_advise(int result, struct error *err);
/* @state has the size that was laid out. */
int snapshot_write_state(struct snapshot_writer *writer, uint32_t architecture, const void *state,
			 struct error *err);
/* Wait for the storage, and replace what was there. */
int snapshot_commit(struct snapshot_writer *writer, struct error *err);
void snapshot_discard(struct snapshot_writer *writer);

#endif
