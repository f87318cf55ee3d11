/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds a guest kernel's modules, in an installed tree or in the one that they were built in.
 * libkmod cannot: it needs depmod's binary indexes, which neither a build nor an unpacked package
 * has.
 */
#ifndef VMM_COMMAND_MODULES_H
#define VMM_COMMAND_MODULES_H

#include <limits.h>

#include "base/file.h"

struct module_file {
	char *path;
	bool visited;
};

struct module_tree {
	char directory[PATH_MAX]; /* empty if none was found */
	struct module_file *files;
	size_t nr_files;
	struct file_data builtin; /* modules.builtin, if it has one */
};

/*
 * Open the tree in or below @chosen or, if that is NULL, look for that of @release near the file
 * @kernel and in /lib/modules. Close it, even after a failure.
 */
int module_tree_open(struct module_tree *tree, const char *chosen, const char *kernel,
		     const char *release, struct error *err);
void module_tree_close(struct module_tree *tree);

struct module_sink {
	int (*add)(void *opaque, const char *name, const struct file_data *module,
		   struct error *err);
	void *opaque;
};

/*
 * Give @sink what the module @name depends on and then itself, decompressed, and each only once.
 * One that is built in needs nothing. Returns -ENOPKG, with no message, if the tree shows that the
 * kernel has no @name. Without modules.builtin it cannot show that.
 */
int module_tree_collect(struct module_tree *tree, const char *name, const struct module_sink *sink,
			struct error *err);

#endif
