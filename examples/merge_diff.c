// SPDX-License-Identifier: Apache-2.0
/*
 * Merge the memory files of diff snapshots onto their base, oldest first:
 *
 *	cc merge_diff.c -o merge_diff
 *	./merge_diff BASE DIFF...
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static void copy(int base, int diff, off_t from, off_t end)
{
	static char buffer[1 << 20];

	while (from < end) {
		size_t size =
			end - from < (off_t)sizeof(buffer) ? (size_t)(end - from) : sizeof(buffer);
		ssize_t done = pread(diff, buffer, size, from);

		if (done > 0)
			done = pwrite(base, buffer, (size_t)done, from);
		if (done <= 0)
			err(1, "cannot copy");
		from += done;
	}
}

/* Pages of zeroes are data too. Only the holes have not changed. */
static void merge(int base, const char *path)
{
	int diff = open(path, O_RDONLY);
	off_t start, end = 0;

	if (diff < 0)
		err(1, "%s", path);
	if (lseek(diff, 0, SEEK_END) != lseek(base, 0, SEEK_END))
		errx(1, "%s is not the size of the base", path);
	while ((start = lseek(diff, end, SEEK_DATA)) >= 0) {
		end = lseek(diff, start, SEEK_HOLE);
		copy(base, diff, start, end);
	}
	if (errno != ENXIO)
		err(1, "%s", path);
	close(diff);
}

int main(int argc, char **argv)
{
	int base;

	if (argc < 3)
		errx(2, "usage: merge_diff BASE DIFF...");
	base = open(argv[1], O_WRONLY);
	if (base < 0)
		err(1, "%s", argv[1]);
	/* Clones and the example of a handler hold locks on the file that they run from. */
	if (fcntl(base, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0)
		err(1, "%s is in use, so merge onto a copy", argv[1]);
	for (int i = 2; i < argc; i++)
		merge(base, argv[i]);
	if (fsync(base) < 0)
		err(1, "%s", argv[1]);
	return 0;
}
