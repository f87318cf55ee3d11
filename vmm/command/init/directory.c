// SPDX-License-Identifier: Apache-2.0
/* Opening, making and listing directories. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "vmm/command/init/files.h"

int open_directory(int parent, const char *name)
{
	return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

void make_parents(int directory, const char *path, mode_t mode)
{
	char parent[PATH_MAX];

	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
		mkdirat(directory, parent, mode);
	}
}

void close_listing(DIR **listing)
{
	if (*listing)
		closedir(*listing);
}

const char *next_entry(DIR *listing, struct stat *status)
{
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    fstatat(dirfd(listing), entry->d_name, status, AT_SYMLINK_NOFOLLOW) == 0)
			return entry->d_name;
	}
	return NULL;
}
