// SPDX-License-Identifier: Apache-2.0
/* The back ends for stock kernels, against this host's kernel and its own count of their pages. */
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "pin/backend_mlock.h"
#include "pin/backend_uring.h"
#include "pin/kernel_count.h"
#include "unit.h"

#define PAGE ((uint64_t)getpagesize())

static struct guest_memory memory;
static struct pin_uring *uring;
static struct pin_backend backend;
static const char *counted_as;
static struct rlimit usual_limit;

static uint64_t read_bytes(const char *path, const char *key)
{
	FILE *file = fopen(path, "r");
	uint64_t kib = 0;
	char line[256];

	require(file);
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, key, strlen(key)) == 0)
			kib = strtoull(line + strlen(key), NULL, 10);
	}
	fclose(file);
	return kib * KiB;
}

static uint64_t charged(void)
{
	return read_bytes("/proc/self/status", counted_as);
}

static int set_up(void **state)
{
	const struct guest_range ram = { GiB, 16 * MiB };
	struct error err;

	return guest_memory_create(&memory, &ram, 1, MEMORY_ANONYMOUS, &err);
}

static int tear_down(void **state)
{
	/* Closing a ring takes its pins away only later. */
	if (backend.release)
		backend.release(backend.opaque, &(struct guest_range){ GiB, 16 * MiB }, 1);
	backend = (struct pin_backend){ 0 };
	pin_uring_destroy(uring);
	uring = NULL;
	guest_memory_destroy(&memory);
	return setrlimit(RLIMIT_MEMLOCK, &usual_limit);
}

static void use_uring(bool whole)
{
	struct error err;

	if (pin_uring_create(&uring, &memory, whole, &err) < 0) {
		print_message("%s\n", err.text);
		skip();
	}
	backend = pin_backend_uring(uring);
	counted_as = "VmPin:";
}

static void use_mlock(void)
{
	backend = pin_backend_mlock(&memory, false);
	counted_as = "VmLck:";
}

static int hold(uint64_t first_page, uint64_t nr_pages)
{
	const struct guest_range range = { GiB + first_page * PAGE, nr_pages * PAGE };

	return backend.hold(backend.opaque, &range, 1);
}

static void release(uint64_t first_page, uint64_t nr_pages)
{
	const struct guest_range range = { GiB + first_page * PAGE, nr_pages * PAGE };

	backend.release(backend.opaque, &range, 1);
}

static void make_huge_page(void)
{
	uint64_t before = read_bytes("/proc/self/smaps_rollup", "AnonHugePages:");

	memory.regions[0].host[0] = 1;
	if (read_bytes("/proc/self/smaps_rollup", "AnonHugePages:") != before + 2 * MiB) {
		print_message("the host gives no transparent huge page of 2 MiB\n");
		skip();
	}
}

static void without_the_split_a_page_costs_a_huge_one(void **state)
{
	use_uring(true);
	make_huge_page();
	assert_int_equal(hold(0, 1), 0);
	assert_int_equal(charged(), 2 * MiB);
}

static void with_the_split_it_costs_a_page(void **state)
{
	use_uring(false);
	make_huge_page();
	assert_int_equal(hold(0, 1), 0);
	/* This one has never been touched. */
	assert_int_equal(hold(4 * MiB / PAGE, 1), 0);
	assert_int_equal(charged(), 2 * PAGE);
	assert_int_equal(memory.regions[0].host[0], 1);
}

/* A page in a pipe has one more reference, as it has while a vCPU faults on it. */
static void make_busy_huge_page(int ends[2])
{
	make_huge_page();
	require(pipe(ends) == 0);
	assert_int_equal(vmsplice(ends[1], &(struct iovec){ memory.regions[0].host, 1 }, 1, 0), 1);
}

static void a_busy_huge_page_is_charged_whole(void **state)
{
	int ends[2];

	use_uring(false);
	make_busy_huge_page(ends);
	assert_int_equal(hold(0, 1), 0);
	assert_int_equal(charged(), 2 * MiB);
	close(ends[0]);
	close(ends[1]);
}

static void the_kernel_count_keeps_it_within_the_limit(void **state)
{
	const uint64_t elsewhere = 4 * MiB / PAGE;
	struct kernel_count count;
	int ends[2];

	use_uring(false);
	make_busy_huge_page(ends);
	backend = kernel_count_start(&count, backend);
	count.limit = 2 * MiB + PAGE;
	assert_int_equal(hold(elsewhere, 2), 0);
	assert_int_equal(hold(0, 1), -ENOMEM);
	assert_int_equal(charged(), 2 * PAGE);

	/* Once it fits, it leaves no room for others, until it goes. */
	release(elsewhere + 1, 1);
	assert_int_equal(hold(0, 1), 0);
	assert_int_equal(hold(elsewhere + 1, 1), -ENOMEM);
	assert_int_equal(charged(), count.limit);
	release(0, 1);
	assert_int_equal(hold(elsewhere + 1, 2 * MiB / PAGE), 0);
	assert_int_equal(charged(), count.limit);

	backend = count.inner;
	kernel_count_stop(&count);
	close(ends[0]);
	close(ends[1]);
}

static void check_release_in_parts(void)
{
	assert_int_equal(hold(0, 8), 0);
	release(1, 2);
	release(5, 1);
	assert_int_equal(charged(), 5 * PAGE);
	assert_int_equal(hold(10, 6), 0);
	assert_int_equal(charged(), 11 * PAGE);
	release(10, 6);
	release(0, 1);
	release(3, 2);
	release(6, 2);
	assert_int_equal(charged(), 0);
}

static void check_all_or_nothing(void)
{
	const struct rlimit limit = { min_u64(4 * MiB, usual_limit.rlim_cur),
				      usual_limit.rlim_max };
	const struct guest_range ranges[] = { { GiB + MiB, PAGE }, { GiB + 2 * MiB, 5 * MiB } };

	assert_int_equal(hold(0, 1), 0);
	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
	assert_int_equal(backend.hold(backend.opaque, ranges, 2), -ENOMEM);
	assert_int_equal(charged(), PAGE);
}

static void io_uring_releases_in_parts(void **state)
{
	use_uring(false);
	check_release_in_parts();
}

static void io_uring_holds_all_or_nothing(void **state)
{
	use_uring(false);
	check_all_or_nothing();
}

static void mlock_releases_in_parts(void **state)
{
	use_mlock();
	check_release_in_parts();
}

static void mlock_holds_all_or_nothing(void **state)
{
	use_mlock();
	check_all_or_nothing();
}

/* With CAP_IPC_LOCK there is no limit, and newer kernels keep no count. */
static int drop_capabilities(void **state)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return getrlimit(RLIMIT_MEMLOCK, &usual_limit) ?: (int)syscall(SYS_capset, &header, none);
}

int main(void)
{
#define test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		test(without_the_split_a_page_costs_a_huge_one),
		test(with_the_split_it_costs_a_page),
		test(a_busy_huge_page_is_charged_whole),
		test(the_kernel_count_keeps_it_within_the_limit),
		test(io_uring_releases_in_parts),
		test(io_uring_holds_all_or_nothing),
		test(mlock_releases_in_parts),
		test(mlock_holds_all_or_nothing),
	};

	return cmocka_run_group_tests(tests, drop_capabilities, NULL);
}
