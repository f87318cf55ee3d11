// SPDX-License-Identifier: Apache-2.0
#include "vmm/snapshot/userfault.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/listener.h"

#define DEVICE "/dev/userfaultfd"
#define FLAGS  (O_CLOEXEC | O_NONBLOCK)

#define REGION_TEXT_SIZE 192

int userfault_open(struct error *err)
{
	/* The handler must know of pages that the balloon gives back, which are zeroes from then
	 * on. */
	struct uffdio_api api = { UFFD_API, UFFD_FEATURE_EVENT_REMOVE };
	auto_close int device = open(DEVICE, O_RDWR | O_CLOEXEC);
	auto_close int fd = device >= 0 ? ioctl(device, USERFAULTFD_IOC_NEW, FLAGS) :
					  (int)syscall(SYS_userfaultfd, FLAGS);
	int ret;

	if (fd >= 0 && ioctl(fd, UFFDIO_API, &api) == 0)
		return take_fd(&fd);
	ret = error_errno(err, "cannot create a userfaultfd");
	return error_hint(err, ret, "give this user access to " DEVICE);
}

/* The regions lie one after another in this process. */
static struct uffdio_range range_of(const struct guest_memory *memory)
{
	return (struct uffdio_range){ (uintptr_t)memory->regions[0].host, memory->size };
}

/* "page_size_kib" is an older name of "page_size", and is in bytes too. */
static size_t describe(const struct guest_memory *memory, char *text, size_t size)
{
	const uint64_t page_size = BIT(guest_memory_page_shift(memory));
	size_t length = 0;

	for (size_t i = 0; i < memory->nr_regions; i++) {
		const struct guest_region *region = &memory->regions[i];

		length += (size_t)snprintf(
			text + length, size - length,
			"%s{\"base_host_virt_addr\":%" PRIuPTR ",\"size\":%" PRIu64
			",\"offset\":%" PRIu64 ",\"page_size\":%" PRIu64
			",\"page_size_kib\":%" PRIu64 "}%s",
			i ? "," : "[", (uintptr_t)region->host, region->size, region->offset,
			page_size, page_size, i + 1 < memory->nr_regions ? "" : "]");
	}
	return length;
}

/* Handlers read it with one call, so it is one message. */
static int send_layout(int connection, int fd, const struct guest_memory *memory)
{
	char text[GUEST_MEMORY_MAX_REGIONS * REGION_TEXT_SIZE];
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(fd))];
	} control = { .bytes = { 0 } };
	struct iovec body = { text, describe(memory, text, sizeof(text)) };
	const struct msghdr message = { .msg_iov = &body,
					.msg_iovlen = 1,
					.msg_control = &control,
					.msg_controllen = sizeof(control) };

	control.header = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof(fd));
	return sendmsg(connection, &message, MSG_NOSIGNAL) < 0 ? last_errno() : 0;
}

int userfault_hand_over(int fd, struct guest_memory *memory, const char *path, struct error *err)
{
	struct uffdio_register request = { range_of(memory), UFFDIO_REGISTER_MODE_MISSING };
	auto_close int connection = -1;
	int ret;

	if (ioctl(fd, UFFDIO_REGISTER, &request) < 0)
		return error_errno(err, "cannot register its memory with a userfaultfd");
	memory->is_served = true;
	connection = listener_connect_with(path, 0);
	ret = connection < 0 ? connection : send_layout(connection, fd, memory);
	if (ret == 0)
		return take_fd(&connection);
	error_format_code(err, ret, "cannot reach its page-fault handler at %s", path);
	return error_hint(err, ret, "start the handler first, and wait until it listens");
}

void userfault_take_back(int fd, const struct guest_memory *memory)
{
	struct uffdio_range range = range_of(memory);
	struct uffd_msg message;

	ioctl(fd, UFFDIO_UNREGISTER, &range);
	userfault_repeat_faults(fd, memory);
	while (read(fd, &message, sizeof(message)) > 0)
		;
}

void userfault_repeat_faults(int fd, const struct guest_memory *memory)
{
	struct uffdio_range range = range_of(memory);

	/* The handler has shared this flag with us, and may have cleared it. */
	fcntl(fd, F_SETFL, O_NONBLOCK);
	ioctl(fd, UFFDIO_WAKE, &range);
}

/* A page beyond the end of a file gives the kernel EFAULT, and this process SIGBUS. */
void userfault_fail_faults(int fd, const struct guest_memory *memory, int empty_file)
{
	const uint64_t page_size = BIT(guest_memory_page_shift(memory));
	uint8_t *const base = memory->regions[0].host;
	struct uffd_msg message;

	while (read(fd, &message, sizeof(message)) == sizeof(message)) {
		uint64_t offset =
			align_down(message.arg.pagefault.address - (uintptr_t)base, page_size);
		struct uffdio_range page = { (uintptr_t)base + offset, page_size };

		if (message.event != UFFD_EVENT_PAGEFAULT || offset >= memory->size)
			continue;
		(void)mmap(base + offset, page_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			   empty_file, 0);
		ioctl(fd, UFFDIO_WAKE, &page);
	}
}
