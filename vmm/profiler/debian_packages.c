// SPDX-License-Identifier: Apache-2.0
/* Which package a program has come from, by dpkg's lists, to say what to install for its names. */
#include <dirent.h>
#include <stdio.h>

#include "base/text.h"
#include "vmm/profiler/opener.h"

#define LISTS	      "/var/lib/dpkg/info"
#define MAX_LIST_SIZE (16 * MiB)
#define MAX_LISTS     16384
#define MAX_PATHS     (1 << 18)

/* A package may list /lib/NAME for what the kernel calls /usr/lib/NAME. */
static const char *without_usr(const char *path)
{
	return strncmp(path, "/usr/", 5) == 0 ? path + 4 : path;
}

static bool may_be_code(const char *path)
{
	return strstr(path, "bin/") || strstr(path, ".so") ||
	       (strncmp(path, "/lib", 4) == 0 && !strchr(basename(path), '.'));
}

static void read_list(struct table *packages, const char *root, const char *file_name)
{
	int length = (int)strcspn(file_name, ":");
	char path[sizeof(LISTS) + NAME_MAX + 1];
	auto_close int fd = -1;
	auto_free char *text = NULL;
	struct debug_package package;
	struct error unused;

	if (!file_name[length])
		length -= (int)strlen(".list");
	/* Debian's C library is one of the few whose debug files have a package of the older kind.
	 */
	snprintf(package.name, sizeof(package.name), "%.*s-%s", length < 64 ? length : 64,
		 file_name, strncmp(file_name, "libc6:", 6) == 0 ? "dbg" : "dbgsym");
	snprintf(path, sizeof(path), LISTS "/%s", file_name);
	fd = open_in_tree(root, path);
	if (fd < 0 || text_read_fd(&text, fd, MAX_LIST_SIZE, &unused) < 0)
		return;
	for (char *rest = text; rest && packages->count < MAX_PATHS;) {
		const char *file = without_usr(strsep(&rest, "\n"));
		int index = may_be_code(file) ? table_add(packages, file, strlen(file)) : -1;

		if (index >= 0)
			*(struct debug_package *)table_value(packages, (uint32_t)index) = package;
	}
}

void packages_read(struct table *packages, const char *root)
{
	auto_close int fd = open_directory_in_tree(root, LISTS);
	DIR *lists = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!lists)
		return;
	take_fd(&fd);
	for (int count = 0; count < MAX_LISTS && (entry = readdir(lists));) {
		if (strcmp(strrchr(entry->d_name, '.') ?: "", ".list") != 0)
			continue;
		read_list(packages, root, entry->d_name);
		count++;
	}
	closedir(lists);
}

struct debug_package packages_find(const struct table *packages, const char *path)
{
	const char *key = without_usr(path);
	int index = table_find(packages, key, strlen(key));

	if (index < 0)
		return (struct debug_package){ "" };
	return *(struct debug_package *)table_value(packages, (uint32_t)index);
}
