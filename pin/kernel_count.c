// SPDX-License-Identifier: Apache-2.0
#include "pin/kernel_count.h"

#include <fcntl.h>
#include <pthread.h>

#define KEY "\nVmPin:"

/* The count is the process's, so its VMs take turns to change it. */
static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER;

static int64_t read_vm_pin(const struct kernel_count *kernel)
{
	char text[4096];
	ssize_t length = pread(kernel->status, text, sizeof(text) - 1, 0);
	const char *line;

	text[length < 0 ? 0 : length] = '\0';
	line = strstr(text, KEY);
	return line ? strtoll(line + strlen(KEY), NULL, 10) * (int64_t)KiB : 0;
}

static int64_t total_size(const struct guest_range *ranges, size_t count)
{
	uint64_t size = 0;

	while (count--)
		size += ranges[count].size;
	return (int64_t)size;
}

/* Our count has changed by @ours, and the kernel's by @theirs. */
static void account(struct kernel_count *kernel, int64_t ours, int64_t theirs)
{
	int64_t excess = (int64_t)kernel->excess + theirs - ours;

	kernel->bytes += (uint64_t)ours;
	kernel->excess = kernel->bytes && excess > 0 ? (uint64_t)excess : 0;
}

static void release(void *opaque, const struct guest_range *ranges, size_t count)
{
	struct kernel_count *kernel = opaque;
	int64_t size = total_size(ranges, count), before;

	pthread_mutex_lock(&count_lock);
	before = kernel->excess ? read_vm_pin(kernel) : 0;
	kernel->inner.release(kernel->inner.opaque, ranges, count);
	account(kernel, -size, kernel->excess ? read_vm_pin(kernel) - before : -size);
	pthread_mutex_unlock(&count_lock);
}

static int hold(void *opaque, const struct guest_range *ranges, size_t count)
{
	struct kernel_count *kernel = opaque;
	int64_t before;
	int ret;

	pthread_mutex_lock(&count_lock);
	before = read_vm_pin(kernel);
	ret = kernel->inner.hold(kernel->inner.opaque, ranges, count);
	if (ret == 0)
		account(kernel, total_size(ranges, count), read_vm_pin(kernel) - before);
	pthread_mutex_unlock(&count_lock);

	if (ret == 0 && kernel_count_is_over(kernel)) {
		release(kernel, ranges, count);
		return -ENOMEM;
	}
	return ret;
}

struct pin_backend kernel_count_start(struct kernel_count *kernel, struct pin_backend inner)
{
	*kernel = (struct kernel_count){
		.inner = inner,
		.status = open("/proc/self/status", O_RDONLY | O_CLOEXEC),
	};
	return (struct pin_backend){
		.hold = hold, .release = release, .opaque = kernel, .name = inner.name
	};
}

void kernel_count_stop(struct kernel_count *kernel)
{
	close_fd(&kernel->status);
}
