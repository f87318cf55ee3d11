// SPDX-License-Identifier: Apache-2.0
/*
 * A page-fault handler: it gives one clone its memory from a file, a page at a time, and ends with
 * that clone. A platform's handler would fetch the pages from its own store.
 *
 *	cc page_handler.c -o page_handler -ljson-c
 *	./page_handler handler.sock memory &
 *	vmm run --restore state --restore-handler handler.sock
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <json-c/json.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define MAX_REGIONS 16

static struct region {
	uint64_t address, size, offset, page_size;
	char *is_removed; /* for each page: the balloon has taken it, and it is zeroes from now on
			   */
	char *page;
} regions[MAX_REGIONS];
static size_t nr_regions;
static int file, userfault;
static unsigned long nr_copied, nr_zeroed;

/* A lock that starts beyond the first byte tells vmm to replace the file and not to write to it. */
static void open_file(const char *path)
{
	struct flock lock = { .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = 1 };

	file = open(path, O_RDONLY);
	if (file < 0 || fcntl(file, F_OFD_SETLK, &lock) < 0)
		err(1, "%s", path);
}

/* The socket gets its name only when it listens, so a launcher can wait for that name. */
static int accept_clone(const char *path)
{
	struct sockaddr_un address = { AF_UNIX };
	int listener = socket(AF_UNIX, SOCK_STREAM, 0), connection;

	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s~", path) >=
	    (int)sizeof(address.sun_path))
		errx(1, "%s is too long for a socket", path);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener, 1) < 0 || link(address.sun_path, path) < 0) {
		unlink(address.sun_path);
		err(1, "%s", path);
	}
	unlink(address.sun_path);
	connection = accept(listener, NULL, NULL);
	if (connection < 0)
		err(1, "%s", path);
	unlink(path);
	close(listener);
	return connection;
}

static uint64_t number(const json_object *object, const char *key)
{
	return json_object_get_uint64(json_object_object_get(object, key));
}

static void add_region(const json_object *json)
{
	struct region *region = &regions[nr_regions++];

	*region = (struct region){ number(json, "base_host_virt_addr"), number(json, "size"),
				   number(json, "offset"), number(json, "page_size") };
	if (!region->page_size ||
	    region->offset + region->size > (uint64_t)lseek(file, 0, SEEK_END))
		errx(1, "the file is not this guest's memory");
	region->is_removed = calloc(region->size / region->page_size, 1);
	region->page = malloc(region->page_size);
	if (!region->is_removed || !region->page)
		errx(1, "out of memory");
}

/* The only message has a list of the regions in JSON, and the userfaultfd. */
static void shake_hands(int connection)
{
	char text[4096] = "";
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control;
	struct iovec body = { text, sizeof(text) - 1 };
	struct msghdr message = { .msg_iov = &body,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	json_object *list;

	if (recvmsg(connection, &message, 0) <= 0 || !CMSG_FIRSTHDR(&message))
		errx(1, "the clone has sent no userfaultfd");
	memcpy(&userfault, control.bytes + CMSG_LEN(0), sizeof(userfault));
	list = json_tokener_parse(text);
	if (!json_object_is_type(list, json_type_array) ||
	    json_object_array_length(list) > MAX_REGIONS)
		errx(1, "the clone has sent no list of regions");
	for (size_t i = 0; i < json_object_array_length(list); i++)
		add_region(json_object_array_get_idx(list, i));
	json_object_put(list);
}

static void provide(const struct region *region, uint64_t index)
{
	const uint64_t start = index * region->page_size;
	struct uffdio_copy copy = { region->address + start, (uintptr_t)region->page,
				    region->page_size };

	if (region->is_removed[index])
		memset(region->page, 0, region->page_size);
	else if (pread(file, region->page, region->page_size, (off_t)(region->offset + start)) !=
		 (ssize_t)region->page_size)
		errx(1, "cannot read the file");
	if (ioctl(userfault, UFFDIO_COPY, &copy) == 0) {
		++*(region->is_removed[index] ? &nr_zeroed : &nr_copied);
		return;
	}
	/*
	 * EAGAIN says that a removal is waiting to be read, which comes next. EEXIST says that two
	 * threads wanted the page. Either way the thread tries again. Else the clone is ending.
	 */
	if (errno != EAGAIN && errno != EEXIST && errno != ESRCH && errno != ENOENT)
		err(1, "cannot provide a page");
	ioctl(userfault, UFFDIO_WAKE, &(struct uffdio_range){ copy.dst, copy.len });
}

static void handle(const struct uffd_msg *message, const struct region *region)
{
	const uint64_t end = region->address + region->size;

	if (message->event == UFFD_EVENT_PAGEFAULT) {
		uint64_t offset = message->arg.pagefault.address - region->address;

		if (offset < region->size)
			provide(region, offset / region->page_size);
	} else if (message->event == UFFD_EVENT_REMOVE) {
		uint64_t at = message->arg.remove.start;

		for (at = at < region->address ? region->address : at;
		     at < message->arg.remove.end && at < end; at += region->page_size)
			region->is_removed[(at - region->address) / region->page_size] = 1;
	}
}

int main(int argc, char **argv)
{
	struct pollfd events[2] = { { .events = 0 }, { .events = POLLIN } };
	struct uffd_msg message;

	if (argc != 3)
		errx(2, "usage: page_handler SOCKET MEMORY_FILE");
	open_file(argv[2]);
	events[0].fd = accept_clone(argv[1]);
	shake_hands(events[0].fd);
	events[1].fd = userfault;

	/* The connection stays open, so that each side sees the other end. */
	while (!events[0].revents) {
		if (read(userfault, &message, sizeof(message)) != sizeof(message)) {
			poll(events, 2, -1);
			continue;
		}
		for (size_t i = 0; i < nr_regions; i++)
			handle(&message, &regions[i]);
	}
	printf("%lu pages from the file, %lu pages of zeroes\n", nr_copied, nr_zeroed);
	return 0;
}
