/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The analyzer can open no file. A second process, the opener, does that for it: only in the
 * places that the user has given, and only ELF files. It runs no library on them.
 */
#ifndef VMM_PROFILER_OPENER_H
#define VMM_PROFILER_OPENER_H

#include <limits.h>

#include "vmm/profiler/linux/view.h"
#include "vmm/profiler/places.h"
#include "vmm/profiler/table.h"

#define NO_PLACE SIZE_MAX

enum opener_question {
	OPEN_MATCH, /* the files with the build ID; or without one, those that could be @path */
	OPEN_ANY,   /* all those of the directories, for a guest that is not understood */
	OPEN_PATH,  /* the one at @path in the trees; of a script, only its first line, as text */
	OPEN_DOWNLOAD, /* the debug file with the build ID, from debuginfod */
	OPEN_PACKAGE,  /* no file, but the Debian package that has the debug file of @path */
};

struct opener_request {
	uint32_t question;
	size_t next; /* starts as 0 */
	struct build_id id;
	char path[LINUX_MAX_PATH]; /* in the guest */
};

struct opener_answer {
	size_t next;
	size_t place;	     /* that has the file, or NO_PLACE */
	char text[PATH_MAX]; /* its path on the host, the package, or why there is no download */
};

/* The analyzer's side. Returns the next file for @request, or -1 if there are no more. */
int opener_ask(int socket, struct opener_request *request, struct opener_answer *answer);

/* The opener's side. It answers on a SOCK_SEQPACKET @socket until that is closed. */
void opener_serve(int socket, const struct places *places);

/* Open @path under @directory, which neither ".." nor a link leads out of. A plain file, or -1. */
int open_in_tree(const char *directory, const char *path);
/* The same for a directory */
int open_directory_in_tree(const char *directory, const char *path);

/* debuginfod.c: a descriptor, or less than 0. It asks only the servers of DEBUGINFOD_URLS. */
int debuginfod_open(const struct build_id *id, char text[PATH_MAX]);

/* debian_packages.c: add the paths that dpkg has installed under @root to a table of these. */
struct debug_package {
	char name[72];
};

void packages_read(struct table *packages, const char *root);
/* "" if no package has @path. */
struct debug_package packages_find(const struct table *packages, const char *path);

#endif
