// SPDX-License-Identifier: Apache-2.0
#include "pin/backend_mlock.h"

#include <sys/syscall.h>

#include "pin/huge.h"

/* Not through the C library: the sanitizers replace its two functions with ones that do nothing. */
static int call(long number, const struct guest_memory *memory, struct guest_range range)
{
	void *host = guest_memory_at(memory, range.start, range.size);

	return syscall(number, host, range.size) < 0 ? last_errno() : 0;
}

static void release(void *opaque, const struct guest_range *ranges, size_t count)
{
	for (size_t i = 0; i < count; i++)
		call(SYS_munlock, opaque, ranges[i]);
}

static int hold_whole(void *opaque, const struct guest_range *ranges, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int ret = call(SYS_mlock, opaque, ranges[i]);

		if (ret < 0) {
			/* The range that failed can be locked in part. A limit of 0 gives EPERM. */
			release(opaque, ranges, i + 1);
			return ret == -EPERM || ret == -EAGAIN ? -ENOMEM : ret;
		}
	}
	return 0;
}

static int hold_pages(void *opaque, const struct guest_range *ranges, size_t count)
{
	pin_split_huge_pages(opaque, ranges, count);
	return hold_whole(opaque, ranges, count);
}

struct pin_backend pin_backend_mlock(struct guest_memory *memory, bool whole)
{
	return (struct pin_backend){
		.hold = whole ? hold_whole : hold_pages,
		.release = release,
		.opaque = memory,
		.name = "mlock",
	};
}
