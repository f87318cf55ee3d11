/* SPDX-License-Identifier: Apache-2.0 */
/* Writing the file of a snapshot, or the two. */
#ifndef VMM_SNAPSHOT_WRITER_H
#define VMM_SNAPSHOT_WRITER_H

#include "vmm/snapshot/file.h"
#include "vmm/snapshot/target.h"

struct snapshot_plan {
	const char *path;
	const char *memory_path; /* may be NULL, or name the same file */
	uint64_t memory_size;
	bool may_overwrite; /* a file that has other names, or that a diff is merged into */
	bool is_diff;
	bool skips_sync;
};

struct snapshot_writer {
	struct snapshot_plan plan;
	struct target state, memory; /* the second may stay closed */
	bool merges;		     /* the memory file has the base of the diff */
	bool leaves_links;	     /* a file's other names keep the old one, for a clone */
	struct snapshot_header header;
};

#define SNAPSHOT_WRITER_INIT \
	((struct snapshot_writer){ .state = TARGET_INIT, .memory = TARGET_INIT })

static inline bool snapshot_is_pair(const struct snapshot_writer *writer)
{
	return writer->memory.fd >= 0;
}

/* Discard it in the end, even after a failure or the commit. */
int snapshot_create(struct snapshot_writer *writer, const struct snapshot_plan *plan,
		    struct error *err);
/*
 * Make room for the state, and for the memory and the kept disks, which end at @end. The caller
 * then fills those, in the parts that it asks for.
 */
int snapshot_lay_out(struct snapshot_writer *writer, uint64_t state_size, uint64_t end,
		     struct error *err);
struct file_part snapshot_part(const struct snapshot_writer *writer, uint64_t offset,
			       uint64_t size);
/* This is the first step that changes a file which is written in place. It may add to @pages. */
int snapshot_write_memory(struct snapshot_writer *writer, const struct guest_memory *memory,
			  struct page_set *pages, struct error *err);
/* Add to @err what to do about @result, a failure to write. Returns @result. */
int snapshot_advise(int result, struct error *err);
/* Write @state, which has the size that was laid out, and put the files in their places. */
int snapshot_commit(struct snapshot_writer *writer, uint32_t architecture, const void *state,
		    struct error *err);
void snapshot_discard(struct snapshot_writer *writer);

#endif
