// SPDX-License-Identifier: Apache-2.0
/* What the back ends ask of the kernel, done to a set of pages. Nothing is really pinned. */
#include <liburing.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "kvm/dirty_log.h"
#include "kvm/host/kvm_spe.h"
#include "pin.h"

#define URING_SLOTS 16384
#define HUGE_PAGE   (2 * MiB)
#define COLLAPSE    25 /* for madvise() */

struct kernel kernel;
static struct guest_range uring_slots[URING_SLOTS];
static void *pin_table;

static bool fails(uint16_t *schedule)
{
	bool failure = *schedule & 1;

	*schedule >>= 1;
	model.disturbed |= failure;
	return failure;
}

static struct guest_range range_at(const void *host, uint64_t size)
{
	const struct guest_memory *memory = vm.config.memory;

	for (size_t i = 0; i < memory->nr_regions; i++) {
		uint64_t offset = (uintptr_t)host - (uintptr_t)memory->regions[i].host;

		if (offset < RAM_REGION_SIZE && size <= RAM_REGION_SIZE - offset)
			return (struct guest_range){ memory->regions[i].gpa + offset, size };
	}
	fuzz_require(!"in RAM");
}

static uint64_t surplus(size_t page)
{
	return kernel.busy_period && page % kernel.busy_period == 0 ? 60 * KiB : 0;
}

/* Of /proc/self/status */
WRAPPER(ssize_t, pread64, int fd, char *text, size_t size, off_t offset)
{
	model.disturbed |= kernel.surplus_bytes > 0;
	return snprintf(text, size, "Name:\tvmm\nVmPin:\t%8" PRIu64 " kB\n",
			(kernel.pinned_bytes + kernel.surplus_bytes) / KiB);
}

static uint8_t block_bit(size_t page)
{
	_Static_assert(RAM_SIZE == 8 * HUGE_PAGE, "a bit for each");
	return (uint8_t)BIT(page * REFERENCE_PAGE / HUGE_PAGE);
}

static void pin(struct guest_range range)
{
	for (uint64_t done = 0; done < range.size; done += REFERENCE_PAGE) {
		size_t page = ram_page(range.start + done);

		fuzz_require(!ram_set_has(&kernel.pinned, page));
		fuzz_require(!kernel.logs_writes || ram_set_has(&kernel.unlogged, page));
		ram_set_add(&kernel.pinned, page);
		kernel.surplus_bytes += surplus(page);
		kernel.split_blocks |= block_bit(page);
	}
	kernel.pinned_bytes += range.size;
	model_after_pin();
}

static void unpin(struct guest_range range)
{
	for (uint64_t done = 0; done < range.size; done += REFERENCE_PAGE) {
		size_t page = ram_page(range.start + done);

		if (!ram_set_has(&kernel.pinned, page))
			continue;
		model_before_unpin(page);
		ram_set_flip(&kernel.pinned, page);
		kernel.pinned_bytes -= REFERENCE_PAGE;
		kernel.surplus_bytes -= surplus(page);
	}
}

WRAPPER(int, kvm_ioctl, int fd, unsigned long request, const void *argument)
{
	const struct kvm_arm_spe_pins *pins = argument;
	const struct kvm_arm_spe_range *ranges = (const void *)(uintptr_t)pins->ranges;

	fuzz_require(request == KVM_ARM_SPE_PIN || request == KVM_ARM_SPE_UNPIN);
	if (request == KVM_ARM_SPE_PIN && fails(&kernel.failing_pins))
		return -kernel.error;
	if (pins->flags & KVM_ARM_SPE_UNPIN_REVOKE)
		model_revoke(pins->vcpu_id);
	for (size_t i = 0; i < pins->nr_ranges; i++) {
		struct guest_range range = { ranges[i].gpa, ranges[i].size };

		(request == KVM_ARM_SPE_PIN ? pin : unpin)(range);
	}
	return 0;
}

static void set_logging(const struct guest_range *ranges, size_t count, bool on)
{
	for (size_t i = 0; i < count; i++) {
		for (uint64_t done = 0; done < ranges[i].size; done += REFERENCE_PAGE) {
			size_t page = ram_page(ranges[i].start + done);

			fuzz_require(ram_set_has(&kernel.unlogged, page) == on);
			fuzz_require(!ram_set_has(&kernel.pinned, page));
			ram_set_flip(&kernel.unlogged, page);
		}
	}
}

WRAPPER(int, dirty_log_exempt, struct dirty_log *log, const struct guest_range *ranges,
	size_t count)
{
	if (fails(&kernel.failing_pins))
		return -kernel.error;
	set_logging(ranges, count, false);
	return 0;
}

WRAPPER(void, dirty_log_cover, struct dirty_log *log, const struct guest_range *ranges,
	size_t count)
{
	set_logging(ranges, count, true);
}

WRAPPER(int, io_uring_queue_init, unsigned int entries, struct io_uring *ring, unsigned int flags)
{
	return fails(&kernel.failing_pins) ? -kernel.error : 0;
}

WRAPPER(void, io_uring_queue_exit, struct io_uring *ring)
{
	fuzz_require(!kernel.pinned_bytes);
}

WRAPPER(int, io_uring_register_buffers_sparse, struct io_uring *ring, unsigned int count)
{
	fuzz_require(count <= URING_SLOTS);
	return fails(&kernel.failing_pins) ? -kernel.error : 0;
}

/* It stops at the first slot that fails, and reports that only if it is the first of all. */
WRAPPER(int, io_uring_register_buffers_update_tag, struct io_uring *ring, unsigned int first,
	const struct iovec *buffers, const __u64 *tags, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct guest_range *slot = &uring_slots[first + i];

		if (buffers[i].iov_len && fails(&kernel.failing_pins))
			return i ? (int)i : -kernel.error;
		unpin(*slot);
		*slot = (struct guest_range){ 0 };
		if (buffers[i].iov_len)
			*slot = range_at(buffers[i].iov_base, buffers[i].iov_len);
		pin(*slot);
	}
	return (int)count;
}

static long lock(struct guest_range range)
{
	bool failure = fails(&kernel.failing_pins);

	/* A lock that fails can stay in part. */
	if (failure)
		range.size = align_down(range.size / 2, REFERENCE_PAGE);
	pin(range);
	errno = kernel.error;
	return -failure;
}

WRAPPER(long, syscall, long number, ...)
{
	void *args[4];
	va_list list;

	va_start(list, number);
	for (size_t i = 0; i < ARRAY_SIZE(args); i++)
		args[i] = va_arg(list, void *);
	va_end(list);

	if (number == SYS_mlock)
		return lock(range_at(args[0], (uintptr_t)args[1]));
	if (number == SYS_munlock)
		unpin(range_at(args[0], (uintptr_t)args[1]));
	else if (number == SYS_capget)
		((struct __user_cap_data_struct *)args[1])->effective =
			-(uint32_t)kernel.privileged;
	else /* The fuzzer's own */
		return __real_syscall(number, args[0], args[1], args[2], args[3]);
	return 0;
}

WRAPPER(int, getrlimit64, int resource, struct rlimit *limit)
{
	fuzz_require(resource == RLIMIT_MEMLOCK);
	*limit = (struct rlimit){ kernel.memlock, kernel.memlock_max };
	return 0;
}

WRAPPER(int, getpagesize, void)
{
	return REFERENCE_PAGE;
}

WRAPPER(int, mincore, void *host, size_t size, unsigned char *pages)
{
	memset(pages, 1, range_at(host, size).size / REFERENCE_PAGE);
	return 0;
}

static int collapse(struct guest_range range)
{
	fuzz_require(range.size == HUGE_PAGE && range.start % HUGE_PAGE == 0);
	fuzz_require(!kernel.pinned_bytes);
	kernel.split_blocks &= (uint8_t)~block_bit(ram_page(range.start));
	errno = kernel.error;
	return -fails(&kernel.failing_pins);
}

WRAPPER(int, madvise, void *host, size_t size, int advice)
{
	struct guest_range range;

	if (advice == MADV_NOHUGEPAGE)
		return 0;
	range = range_at(host, size);
	if (advice == COLLAPSE)
		return collapse(range);
	for (uint64_t done = 0; advice == MADV_DONTNEED && done < size; done += REFERENCE_PAGE) {
		size_t page = ram_page(range.start + done);

		fuzz_require(!ram_set_has(&kernel.pinned, page));
		ram_set_add(&kernel.discarded, page);
		ram_zero(page);
	}
	return 0;
}

static bool out_of_memory(void)
{
	errno = ENOMEM;
	return fails(&kernel.failing_allocations);
}

WRAPPER(void *, calloc, size_t count, size_t size)
{
	return out_of_memory() ? NULL : __real_calloc(count, size);
}

WRAPPER(void *, aligned_alloc, size_t alignment, size_t size)
{
	return out_of_memory() ? NULL : __real_aligned_alloc(alignment, size);
}

WRAPPER(void *, reallocarray, void *array, size_t count, size_t size)
{
	return out_of_memory() ? NULL : __real_reallocarray(array, count, size);
}

/* The pin table comes from the heap, which is faster, and where ASan guards it. */
WRAPPER(void *, mmap64, void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	pin_table = __wrap_calloc(1, size);
	return pin_table ?: MAP_FAILED;
}

WRAPPER(int, munmap, void *address, size_t size)
{
	if (address != pin_table)
		return __real_munmap(address, size);
	free(pin_table);
	pin_table = NULL;
	return 0;
}
