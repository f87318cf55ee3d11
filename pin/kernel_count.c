// SPDX-License-Identifier: Apache-2.0
#include "pin/kernel_count.h"

#include <fcntl.h>
#include <pthread.h>

#define KEY "\nVmPin:"

/* The count is the process's, so its VMs take turns to change it. */
static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER;

static int64_t kernel_count(const struct pin_meter *meter)
{
	char text[4096];
	ssize_t length = pread(meter->status, text, sizeof(text) - 1, 0);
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
static void account(struct pin_meter *meter, int64_t ours, int64_t theirs)
{
	int64_t excess = (int64_t)meter->excess + theirs - ours;

	meter->bytes += (uint64_t)ours;
	meter->excess = meter->bytes && excess > 0 ? (uint64_t)excess : 0;
}

static void release(void *opaque, const struct guest_range *ranges, size_t count)
{
	struct pin_meter *meter = opaque;
	int64_t size = total_size(ranges, count), before;

	pthread_mutex_lock(&count_lock);
	before = meter->excess ? kernel_count(meter) : 0;
	meter->inner.release(meter->inner.opaque, ranges, count);
	account(meter, -size, meter->excess ? kernel_count(meter) - before : -size);
	pthread_mutex_unlock(&count_lock);
}

static int hold(void *opaque, const struct guest_range *ranges, size_t count)
{
	struct pin_meter *meter = opaque;
	int64_t before;
	int ret;

	pthread_mutex_lock(&count_lock);
	before = kernel_count(meter);
	ret = meter->inner.hold(meter->inner.opaque, ranges, count);
	if (ret == 0)
		account(meter, total_size(ranges, count), kernel_count(meter) - before);
	pthread_mutex_unlock(&count_lock);

	if (ret == 0 && pin_meter_is_over(meter)) {
		release(meter, ranges, count);
		return -ENOMEM;
	}
	return ret;
}

struct pin_backend pin_meter_start(struct pin_meter *meter, struct pin_backend inner)
{
	*meter = (struct pin_meter){
		.inner = inner,
		.status = open("/proc/self/status", O_RDONLY | O_CLOEXEC),
	};
	return (struct pin_backend){
		.hold = hold, .release = release, .opaque = meter, .name = inner.name
	};
}

void pin_meter_stop(struct pin_meter *meter)
{
	close_fd(&meter->status);
}
