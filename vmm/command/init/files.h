/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the built-in init that keep the command's files share. */
#ifndef VMM_COMMAND_INIT_FILES_H
#define VMM_COMMAND_INIT_FILES_H

#include <dirent.h>
#include <sys/stat.h>

#include "vmm/command/init/init.h"

/* In the directory on the host, no file of the command's gets this name. */
#define KERNEL_SYMBOLS "kallsyms"

static inline bool time_is_before(struct timespec a, struct timespec b)
{
	return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

/* directory.c */
int open_directory(int parent, const char *name);
void close_listing(DIR **listing);
#define auto_closedir __attribute__((cleanup(close_listing)))
/* Returns NULL at the end, and for a @listing of NULL. */
const char *next_entry(DIR *listing, struct stat *status);

/* work.c: which of the files in a layer are the command's */
/* Those that are in @directory now are not. Returns false with no memory. */
bool work_begin(int directory);
/* An original is the host's directory beneath that of the layer, or -1. */
bool is_work(int parent, int original_parent, const char *name, const struct stat *status);
bool holds_work(int directory, int original);

/* save.c */
struct save_target {
	int top;
	struct timespec since; /* what has changed below @top since then is of this run */
	const char *old_name;  /* of the directory in @top for older files, or NULL */
};

struct save_request {
	const struct save_target *target;
	enum save_effort effort;
	int from;	     /* -1 stands for an empty directory */
	int original;	     /* as for is_work() */
	int to;		     /* the target's top, or a directory in it */
	const char *pattern; /* if it is not NULL, only the regular files that it matches */
};

/* The copies that earlier passes have made of one directory. It starts zeroed. */
struct ledger {
	void *by_name;
	struct kept *first;
};

/* Returns false if anything is missing from the copy. */
bool save_tree(struct ledger *ledger, struct save_request request);
/* Free @name at the top. Symbols from an earlier run follow its other files, if any have moved. */
void save_remove_symbols(const struct save_target *target, const char *name);

#endif
