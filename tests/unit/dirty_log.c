// SPDX-License-Identifier: Apache-2.0
/* The log against a stand-in for KVM, which does what a real one cannot safely be made to. */
#include "kvm/dirty_log.h"

#include <stdarg.h>
#include <sys/mman.h>

#include "base/page_set.h"
#include "unit.h"

#define RAM	     GiB
#define SIZE	     (8 * MiB)
#define SLOT_SIZE    (256 * KiB)
#define NR_PAGES     (SIZE / PAGE_SET_PAGE_SIZE)
#define RING_OFFSET  (64 * getpagesize())
#define RING_ENTRIES 16384

static struct {
	struct kvm_vm vm;
	struct guest_memory memory;
	int vcpu_fd;
	struct kvm_dirty_gfn *ring;
	uint32_t dirty_index, reset_index;
	bool logged[SIZE / SLOT_SIZE];
	bool found[NR_PAGES];
} host;

static struct error err;

int __wrap_ioctl(int fd, unsigned long request, ...);
int __wrap_ioctl(int fd, unsigned long request, ...)
{
	const struct kvm_userspace_memory_region *slot;
	va_list arguments;

	va_start(arguments, request);
	slot = va_arg(arguments, void *);
	va_end(arguments);
	if (request == KVM_SET_USER_MEMORY_REGION)
		host.logged[slot->slot] = slot->flags & KVM_MEM_LOG_DIRTY_PAGES;
	while (request == KVM_RESET_DIRTY_RINGS &&
	       host.ring[host.reset_index % RING_ENTRIES].flags == KVM_DIRTY_GFN_F_RESET)
		host.ring[host.reset_index++ % RING_ENTRIES].flags = 0;
	return request == KVM_CHECK_EXTENSION ? 1 << 20 : 0;
}

static void guest_writes(uint64_t offset)
{
	if (host.logged[offset / SLOT_SIZE])
		host.ring[host.dirty_index++ % RING_ENTRIES] =
			(struct kvm_dirty_gfn){ KVM_DIRTY_GFN_F_DIRTY,
						(uint32_t)(offset / SLOT_SIZE),
						offset % SLOT_SIZE / (uint64_t)getpagesize() };
}

static void note(void *opaque, uint64_t gpa)
{
	host.found[(gpa - RAM) / PAGE_SET_PAGE_SIZE] = true;
	*(uint64_t *)opaque += PAGE_SET_PAGE_SIZE;
}

/* Returns how many bytes are dirty. */
static uint64_t collect(void)
{
	uint64_t bytes = 0;

	memset(host.found, 0, sizeof(host.found));
	assert_int_equal(dirty_log_collect(host.vm.dirty_log, &err), 0);
	page_set_drain(host.memory.dirty, note, &bytes);
	return bytes;
}

static int set_up(void **state)
{
	const size_t ring_size = RING_ENTRIES * sizeof(*host.ring);

	memset(&host, 0, sizeof(host));
	host.vcpu_fd = memfd_create("vcpu", 0);
	require(ftruncate(host.vcpu_fd, RING_OFFSET + (off_t)ring_size) == 0);
	host.ring = mmap(NULL, ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, host.vcpu_fd,
			 RING_OFFSET);
	return guest_memory_create(&host.memory, &(struct guest_range){ RAM, SIZE }, 1,
				   MEMORY_ANONYMOUS, &err) ||
	       dirty_log_create(&host.vm, &host.memory, 1, true, &err) ||
	       dirty_log_start(host.vm.dirty_log, &err) ||
	       dirty_log_add_vcpu(host.vm.dirty_log, &(struct kvm_vcpu){ .fd = host.vcpu_fd },
				  &err);
}

static int tear_down(void **state)
{
	dirty_log_destroy(host.vm.dirty_log);
	guest_memory_destroy(&host.memory);
	return close(host.vcpu_fd);
}

static void a_write_marks_just_the_pages_that_it_touches(void **state)
{
	unsigned int seed = 1;

	for (int i = 0; i < 500; i++) {
		uint64_t start = (uint64_t)rand_r(&seed) % (SIZE / 2);
		uint64_t size = (uint64_t)rand_r(&seed) % (i % 2 ? SIZE / 2 : 5000);

		assert_non_null(guest_memory_writable(&host.memory, RAM + start, size));
		collect();
		for (uint64_t page = 0; page < NR_PAGES; page++)
			require(host.found[page] == (size && page >= start / PAGE_SET_PAGE_SIZE &&
						     page * PAGE_SET_PAGE_SIZE < start + size));
	}
	assert_int_equal(guest_memory_write(&host.memory, RAM + SIZE - 1, "ab", 2), -EFAULT);
	assert_int_equal(collect(), 0);
	guest_memory_discard(&host.memory, (struct guest_range){ RAM, MiB });
	assert_int_equal(collect(), MiB);
}

static void a_slot_with_a_pin_always_counts(void **state)
{
	const struct guest_range pins[] = { { RAM + SLOT_SIZE - 64 * KiB, 128 * KiB },
					    { RAM + SLOT_SIZE + 128 * KiB, 64 * KiB } };

	assert_int_equal(dirty_log_exempt(host.vm.dirty_log, pins, 2), 0);
	assert_true(!host.logged[0] && !host.logged[1] && host.logged[2]);
	assert_int_equal(collect(), 2 * SLOT_SIZE);
	dirty_log_cover(host.vm.dirty_log, pins, 1);
	assert_int_equal(collect(), 2 * SLOT_SIZE);
	assert_true(host.logged[0] && !host.logged[1]);
	assert_int_equal(collect(), SLOT_SIZE);
}

static void an_overrun_loses_nothing(void **state)
{
	guest_writes(MiB);
	for (int i = 0; i < RING_ENTRIES + 20; i++)
		guest_writes(0);
	assert_int_equal(dirty_log_empty_rings(host.vm.dirty_log, &err), 0);
	assert_int_equal(collect(), SIZE);
	assert_int_equal(collect(), 0);

	for (int i = 0; i < 3; i++) {
		guest_writes(2 * MiB);
		assert_in_range(collect(), getpagesize(), (i ? 1 : 2) * getpagesize());
		assert_true(host.found[2 * MiB / PAGE_SET_PAGE_SIZE]);
		assert_int_equal(host.reset_index, host.dirty_index);
	}
}

static void it_logs_only_between_a_start_and_a_stop(void **state)
{
	const struct guest_range pin = { RAM + SIZE - SLOT_SIZE, 64 * KiB };
	struct dirty_log *log = host.vm.dirty_log;

	guest_writes(MiB);
	assert_int_equal(dirty_log_stop(log, &err), 0);
	assert_null(memchr(host.logged, true, sizeof(host.logged)));
	guest_writes(2 * MiB);
	assert_int_equal(collect(), getpagesize());
	assert_true(host.found[MiB / PAGE_SET_PAGE_SIZE]);
	assert_null(memchr(host.logged, true, sizeof(host.logged)));

	/* A pin that came meanwhile keeps its slot out of the log. */
	assert_int_equal(dirty_log_exempt(log, &pin, 1), 0);
	assert_int_equal(dirty_log_start(log, &err), 0);
	guest_writes(3 * MiB);
	assert_int_equal(collect(), SLOT_SIZE + (uint64_t)getpagesize());
	assert_true(host.found[3 * MiB / PAGE_SET_PAGE_SIZE]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_write_marks_just_the_pages_that_it_touches,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_slot_with_a_pin_always_counts, set_up, tear_down),
		cmocka_unit_test_setup_teardown(it_logs_only_between_a_start_and_a_stop, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(an_overrun_loses_nothing, set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
