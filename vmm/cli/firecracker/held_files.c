// SPDX-License-Identifier: Apache-2.0
/* Firecracker opens a file at the request that names it, so its clients may remove that at once. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "vmm/cli/firecracker/api.h"

/* More than one guest can use. Past this, the files of the oldest requests are closed. */
#define MAX_HELD 64

struct held_file {
	struct held_file *next;
	int fd;
	char path[];
};

static void close_from(struct held_file **link)
{
	while (*link) {
		struct held_file *file = *link;

		*link = file->next;
		close(file->fd);
		free(file);
	}
}

void held_files_add(struct api *api, const char *path, bool writable)
{
	auto_close int fd = open(path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
	struct held_file *file = fd < 0 ? NULL : malloc(sizeof(*file) + strlen(path) + 1);
	struct held_file **link = &api->held_files;

	if (!file)
		return;
	file->next = api->held_files;
	file->fd = take_fd(&fd);
	memcpy(file->path, path, strlen(path) + 1);
	api->held_files = file;
	for (int i = 0; *link && i < MAX_HELD; i++)
		link = &(*link)->next;
	close_from(link);
}

int held_files_find(const struct api *api, const char *path)
{
	if (!path || access(path, F_OK) == 0 || errno != ENOENT)
		return -1;
	for (const struct held_file *file = api->held_files; file; file = file->next) {
		if (strcmp(file->path, path) == 0)
			return file->fd;
	}
	return -1;
}

void held_files_close(struct api *api)
{
	close_from(&api->held_files);
}

static int name_by_descriptor(struct request *request, const char *field, const char *option)
{
	const json_object *boot = json_get(request->api->config, "boot-source");
	int fd = held_files_find(request->api, json_get_text(boot, field));
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	/* Without /proc, the boot had better name the file that it misses. */
	return fd < 0 || access(path, R_OK) < 0 ? 0 : api_set_option(request, field, option, path);
}

static int configure(struct request *request)
{
	return name_by_descriptor(request, "kernel_image_path", "kernel") ?:
		       name_by_descriptor(request, "initrd_path", "initrd");
}

static const struct route no_routes[] = { { NULL } };

const struct route_group held_file_routes = { no_routes, configure, held_files_close,
					      .is_in_snapshots = true };
