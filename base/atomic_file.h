/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Replacing a file all at once. Until the commit nothing has changed under its name, and whoever
 * has the old file open or mapped keeps it.
 */
#ifndef BASE_ATOMIC_FILE_H
#define BASE_ATOMIC_FILE_H

#include <limits.h>

#include "base/error.h"

struct atomic_file {
	int fd;		  /* for the new contents */
	const char *path; /* as it was given, for messages */
	int directory;
	char name[NAME_MAX + 1];
	char temporary[32];
	bool has_temporary; /* otherwise it has no name yet, and a crash leaves nothing */
	bool skips_sync;    /* its owner may set this, and a crash of the host may then lose both */
};

#define ATOMIC_FILE_INIT ((struct atomic_file){ .fd = -1, .directory = -1 })

/* The new file is for its owner alone. If @path is a symbolic link, its target is replaced. */
int atomic_file_open(struct atomic_file *file, const char *path, struct error *err);
/* Whether the two would end up as one. */
bool atomic_file_is_same(const struct atomic_file *a, const struct atomic_file *b);
/* All that needs space or can take long, so that several files can then be committed together. */
int atomic_file_prepare(struct atomic_file *file, struct error *err);
int atomic_file_commit(struct atomic_file *file, struct error *err);
/* Discard it unless it has been committed. Harmless after a failure to open. */
void atomic_file_close(struct atomic_file *file);

#endif
