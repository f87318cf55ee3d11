// SPDX-License-Identifier: Apache-2.0
#include "scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "fuzz.h"

/* Relative, and so short enough for a socket's name */
static char directory[] = "scratch-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static void remove_directory(void)
{
	nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

struct scratch_path scratch_path(const char *name)
{
	struct scratch_path path;
	static bool exists;

	if (!exists)
		fuzz_require(mkdtemp(directory) && atexit(remove_directory) == 0);
	exists = true;
	snprintf(path.text, sizeof(path.text), "%s/%s", directory, name);
	return path;
}

void scratch_create(const char *name, const char *text)
{
	struct scratch_path path = scratch_path(name);
	auto_close int fd =
		text ? open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;

	fuzz_require(text ? write(fd, text, strlen(text)) >= 0 : mkdir(path.text, 0700) == 0);
}

unsigned int count_descriptors(void)
{
	struct pollfd fds[64];
	unsigned int count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		fds[i] = (struct pollfd){ .fd = (int)i };
	TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), 0));
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		count += !(fds[i].revents & POLLNVAL);
	return count;
}
