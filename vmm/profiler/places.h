/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where on the host names may come from: what --symbols names, and the directories that the guest
 * has as its own. The user chooses all of them, and the guest can reach no file beyond them.
 */
#ifndef VMM_PROFILER_PLACES_H
#define VMM_PROFILER_PLACES_H

#include "base/claim.h"
#include "vmm/profiler/build_id.h"

#define MAX_COMMAND_WORDS 128 /* the rest are not looked at */

/* One --symbols, or the kernel that the VM has booted */
struct place {
	char *name; /* as it was typed */
	char *path; /* absolute, if that could be found */
	int fd;	    /* -1 for a directory */
	bool is_booted;
	bool has_offset;
	uint64_t offset;
};

/* An ELF file that a place is, or has under it */
struct place_file {
	char *path;
	size_t place;
	struct build_id id;
};

/* The guest has the host's directory @host at @guest, which is "" for its root. */
struct place_tree {
	char *guest, *host;
};

/* Starts zeroed. */
struct places {
	struct place *all;
	struct place_file *files;
	struct place_tree *trees;
	struct claim **claims;
	size_t count, nr_files, nr_trees, nr_claims;
	/* COMMAND and where it was typed, which stay the caller's. Either may be NULL. */
	const char *const *command;
	const char *directory;
	/* An eventfd, if it is not yet known that the guest gets the trees. They count once it is
	 * set. */
	bool has_gate;
	int gate;
};

/* What --symbols names: FILE[,offset=N] or DIR. */
int places_add(struct places *places, const char *argument, struct error *err);
/* These two pass over what is not there. A relative path starts from places->directory. */
void places_add_kernel(struct places *places, const char *path);
void places_add_tree(struct places *places, const char *guest, const char *host);
void places_free(struct places *places);

/* A descriptor if @path is a regular file, or -1. Opening anything else can block, or do things. */
int open_regular(const char *path);

#endif
