// SPDX-License-Identifier: Apache-2.0
#include "faults.h"

#include <errno.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>

struct fault fault;
static _Thread_local unsigned int countdown;

void fault_arm(unsigned int nth)
{
	countdown = nth;
	if (nth)
		fault.hit = NULL;
}

static bool fails(const char *name)
{
	if (!countdown || --countdown)
		return false;
	fault.hit = name;
	errno = ENOMEM;
	return true;
}

#define WRAP(type, name, ...)            \
	type __real_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__)

static void *counted(void *memory, const void *replaced)
{
	fault.allocations += memory && !replaced;
	return memory;
}

WRAP(void *, malloc, size_t size)
{
	return fails(__func__) ? NULL : counted(__real_malloc(size), NULL);
}

WRAP(void *, calloc, size_t count, size_t size)
{
	return fails(__func__) ? NULL : counted(__real_calloc(count, size), NULL);
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
	return fails(__func__) ? NULL : counted(__real_aligned_alloc(alignment, size), NULL);
}

WRAP(void *, realloc, void *old, size_t size)
{
	return fails(__func__) ? NULL : counted(__real_realloc(old, size), old);
}

WRAP(void *, reallocarray, void *old, size_t count, size_t size)
{
	return fails(__func__) ? NULL : counted(__real_reallocarray(old, count, size), old);
}

WRAP(char *, strdup, const char *text)
{
	return fails(__func__) ? NULL : counted(__real_strdup(text), NULL);
}

WRAP(char *, strndup, const char *text, size_t size)
{
	return fails(__func__) ? NULL : counted(__real_strndup(text, size), NULL);
}

WRAP(char *, realpath, const char *path, char *buffer)
{
	return fails(__func__) ? NULL : counted(__real_realpath(path, buffer), buffer);
}

WRAP(int, asprintf, char **text, const char *format, ...)
{
	va_list args;
	int length;

	if (fails(__func__))
		return -1;
	va_start(args, format);
	length = vasprintf(text, format, args);
	va_end(args);
	fault.allocations += length >= 0;
	return length;
}

WRAP(void, free, void *memory)
{
	fault.allocations -= !!memory;
	__real_free(memory);
}

WRAP(void *, mmap64, void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *mapping = fails(__func__) ?
				MAP_FAILED :
				__real_mmap64(address, size, protection, flags, fd, offset);

	if (mapping != MAP_FAILED && !(flags & MAP_FIXED))
		fault.mapped_bytes += (long)size;
	return mapping;
}

WRAP(int, munmap, void *address, size_t size)
{
	fault.mapped_bytes -= (long)size;
	return __real_munmap(address, size);
}

/* Failing KVM_CHECK_EXTENSION is how an older KVM says no, so that is no fault. */
WRAP(int, ioctl, int fd, unsigned long request, void *argument)
{
	if (request != KVM_CHECK_EXTENSION && fails(__func__))
		return -1;
	return __real_ioctl(fd, request, argument);
}

WRAP(int, eventfd, unsigned int count, int flags)
{
	return fails(__func__) ? -1 : __real_eventfd(count, flags);
}

WRAP(int, epoll_create1, int flags)
{
	return fails(__func__) ? -1 : __real_epoll_create1(flags);
}

WRAP(int, epoll_ctl, int epoll, int operation, int fd, struct epoll_event *event)
{
	return fails(__func__) ? -1 : __real_epoll_ctl(epoll, operation, fd, event);
}

WRAP(int, timerfd_create, int clock, int flags)
{
	return fails(__func__) ? -1 : __real_timerfd_create(clock, flags);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*start)(void *), void *argument)
{
	return fails(__func__) ? EAGAIN :
				 __real_pthread_create(thread, attributes, start, argument);
}
