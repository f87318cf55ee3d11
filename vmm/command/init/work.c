// SPDX-License-Identifier: Apache-2.0
/*
 * The command's work is the upper directory of a layer, less what is only there for the layer's
 * sake: the directories on the way to a change, the marks for deleted files, and init's own mount
 * points. Pipes, sockets and devices hold nothing, and are left out too.
 */
#include "vmm/command/init/files.h"

/* The inodes that were in the layer before the command started */
static ino_t *furniture;
static size_t nr_furniture;

/* NOLINTBEGIN(misc-no-recursion): each level takes a descriptor, and those run out first. */
static bool note_furniture(int parent, const char *name)
{
	auto_closedir DIR *listing = fdopendir(open_directory(parent, name));
	struct stat status;

	while ((name = next_entry(listing, &status))) {
		ino_t *longer = reallocarray(furniture, nr_furniture + 1, sizeof(*furniture));

		if (!longer)
			return false;
		furniture = longer;
		furniture[nr_furniture++] = status.st_ino;
		if (S_ISDIR(status.st_mode) && !note_furniture(dirfd(listing), name))
			return false;
	}
	return true;
}

static bool is_furniture(const struct stat *status)
{
	for (size_t i = 0; i < nr_furniture; i++) {
		if (furniture[i] == status->st_ino)
			return true;
	}
	return false;
}

bool is_work(int parent, int original_parent, const char *name, const struct stat *status)
{
	auto_close int directory = -1, original = -1;

	if (!S_ISDIR(status->st_mode))
		return (S_ISREG(status->st_mode) || S_ISLNK(status->st_mode)) &&
		       !is_furniture(status);
	original = open_directory(original_parent, name);
	if (original < 0 && !is_furniture(status))
		return true;
	directory = open_directory(parent, name);
	return holds_work(directory, original);
}

/* One that cannot be listed counts, so that saving it fails aloud. */
bool holds_work(int directory, int original)
{
	auto_closedir DIR *listing = fdopendir(open_directory(directory, "."));
	struct stat status;

	for (const char *name; (name = next_entry(listing, &status));) {
		if (is_work(directory, original, name, &status))
			return true;
	}
	return !listing;
}
/* NOLINTEND(misc-no-recursion) */

bool work_begin(int directory)
{
	return note_furniture(directory, ".");
}
