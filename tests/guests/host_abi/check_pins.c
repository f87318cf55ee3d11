// SPDX-License-Identifier: Apache-2.0
/* Pins: their errors, their charge, and what happens when the host unmaps them. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "check.h"
#include "kvm/stats.h"

static void test_pin_errors(void)
{
	struct kvm_arm_spe_range two[] = { { BUF, PAGE }, { RAM + RAM_SIZE - PAGE, 2 * PAGE } };
	struct kvm_arm_spe_pins flagged = { .flags = KVM_ARM_SPE_UNPIN_REVOKE };
	struct kvm_arm_spe_pins reserved = { .reserved[2] = 1 };

	create_bare();
	check_error(ioctl(vm, KVM_ARM_SPE_PIN, &flagged), EINVAL, "PIN with a flag");
	check_error(ioctl(vm, KVM_ARM_SPE_UNPIN, &reserved), EINVAL, "a reserved field");
	check_error(pins(KVM_ARM_SPE_PIN, two, KVM_ARM_SPE_MAX_RANGES + 1), EINVAL, "many ranges");
	check_error(pins(KVM_ARM_SPE_PIN, NULL, 1), EFAULT, "ranges at a bad address");
	check_error(pin(BUF + 512, PAGE), EINVAL, "an unaligned range");
	check_error(pin(BUF, 0), EINVAL, "an empty range");
	check_error(unpin(-PAGE, 2 * PAGE), EINVAL, "a range that wraps");
	check_error(pins(KVM_ARM_SPE_PIN, two, 2), EFAULT, "a range that leaves RAM");
	check(!pinned(), "a failed PIN holds nothing");
	two[1] = two[0];
	check_error(pins(KVM_ARM_SPE_PIN, two, 2), EEXIST, "the same page twice in a call");

	must(pin(BUF + PAGE, PAGE));
	check_error(pin(BUF, 3 * PAGE), EEXIST, "a page that is pinned");
	check(pinned() == PAGE, "a failed PIN leaves earlier pins");
	check_error(set_slot(KVM_MEM_LOG_DIRTY_PAGES, RAM, RAM_SIZE), EBUSY, "logging over a pin");
	check(!unpin(0, -PAGE) && !pinned(), "UNPIN skips what is not pinned");

	must(mprotect(host(BUF), PAGE, PROT_READ));
	check_error(pin(BUF, PAGE), EFAULT, "read-only memory");
	must(set_slot(KVM_MEM_LOG_DIRTY_PAGES, RAM, RAM_SIZE));
	check_error(pin(RAM, PAGE), EINVAL, "a slot with dirty logging");
	must(set_slot(0, RAM, 0));
	must(set_slot(KVM_MEM_READONLY, RAM, RAM_SIZE));
	check_error(pin(RAM, PAGE), EINVAL, "a read-only slot");
	destroy();
}

static size_t huge_bytes(void)
{
	return (size_t)must(read_number("/proc/self/smaps_rollup", "AnonHugePages: %ld")) * 1024;
}

static void test_huge_charge(void)
{
	size_t huge;

	if (!needs_huge_pages("the charge for huge pages"))
		return;
	create_bare();
	memset(host(RAM), 1, RAM_SIZE);
	huge = huge_bytes();
	must(pin(RAM, RAM_SIZE));
	check(huge >= RAM_SIZE && huge_bytes() == huge && pinned() == RAM_SIZE,
	      "pinning a whole slot keeps its huge pages");
	must(unpin(RAM + PAGE, RAM_SIZE - PAGE));
	check(pinned() == HUGE, "a huge page is charged until its last pin goes");
	must(unpin(RAM, PAGE));
	must(pin(BUF + PAGE, PAGE));
	check(pinned() == PAGE && huge_bytes() == huge - HUGE, "pinning a part splits a huge page");
	destroy();
}

static void test_charge(void)
{
	create_bare();
	must(pin(BUF, PAGE));
	must(set_slot(0, 2 * RAM, RAM_SIZE));
	check(!pinned(), "moving a slot drops its pins");
	must(pin(2 * RAM, PAGE));
	must(set_slot(0, 2 * RAM, 0));
	check(!pinned(), "deleting a slot drops its pins");
	must(set_slot(0, RAM, RAM_SIZE));
	must(pin(BUF, BUF_SIZE));
	destroy();
	check(!pinned(), "closing the VM drops its pins");
}

static void test_rlimit(void)
{
	struct rlimit old;
	int alias;

	must(getrlimit(RLIMIT_MEMLOCK, &old));
	must(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ BUF_SIZE, old.rlim_max }));
	create();
	check(!pin(BUF, 2 * BUF_SIZE), "CAP_IPC_LOCK lifts the limit");
	must(unpin(RAM, RAM_SIZE));

	must(seteuid(NOBODY));
	check_error(pin(BUF, BUF_SIZE + PAGE), ENOMEM, "one page over RLIMIT_MEMLOCK");
	check(!pin(BUF, BUF_SIZE) && pinned() == BUF_SIZE, "pinning up to RLIMIT_MEMLOCK");
	enable(SHORT);
	must(madvise(host(BUF), BUF_SIZE, MADV_DONTNEED));
	check(samples() && pinned() == BUF_SIZE, "pages can be replaced at the limit");

	/* Otherwise one page, at many addresses, could take any number of pins. */
	must(unpin(BUF, 3 * PAGE));
	alias = must(memfd_create("alias", MFD_CLOEXEC));
	must(ftruncate(alias, (off_t)PAGE));
	for (size_t i = 0; i < 4; i++)
		must(mmap(host(BUF_END + i * PAGE), PAGE, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_FIXED, alias, 0));
	close(alias);
	check_error(pin(BUF_END, 4 * PAGE), ENOMEM, "aliases of one page over the limit");
	check(!pin(BUF_END, 3 * PAGE) && pinned() == BUF_SIZE, "each alias is charged");
	mapped(mmap(host(BUF_END), 4 * PAGE, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	program(BUF_END, (BUF_END + 3 * PAGE) | PMBLIMITR_E, SHORT);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_LIMIT, BUF_END + 3 * PAGE);
	check(finishes() && !is_zero(host(BUF_END), PAGE) && pinned() == BUF_SIZE,
	      "aliases can be replaced at the limit");
	must(seteuid(0));

	destroy();
	must(setrlimit(RLIMIT_MEMLOCK, &old));
}

/* This spares the guest's code: with or without SPE, a storm there can starve its page faults. */
static void do_mprotect(void)
{
	must(mprotect(host(BUF), HUGE, PROT_READ | PROT_WRITE | PROT_EXEC));
	must(mprotect(host(BUF), HUGE, PROT_READ | PROT_WRITE));
}

static void do_fork(void)
{
	if (!must(fork()))
		_exit(0);
	wait(NULL);
}

static void do_dontneed(void)
{
	must(madvise(host(BUF), HUGE, MADV_DONTNEED));
}

static void do_pageout(void)
{
	must(madvise(host(BUF), HUGE, MADV_PAGEOUT));
}

/* The guest has used the buffer, so only the disturbance can make it fault. */
static void test_disturbance(void (*disturb)(void), const char *name)
{
	for (int with_pins = 0; with_pins < 2; with_pins++) {
		bool before;

		create();
		touch(BUF, BUF_SIZE);
		if (with_pins)
			must(pin(BUF, BUF_SIZE));
		enable(SHORT);
		before = samples();
		disturb();
		if (with_pins)
			check(before && samples() && !spe->faults && pinned() == BUF_SIZE,
			      "%s does not affect a pinned buffer", name);
		else
			check(before && !samples() && spe->faults == 1,
			      "%s makes an unpinned buffer fault", name);
		destroy();
	}
}

static atomic_bool storm_over;
static atomic_int storm_rounds;

/* A pause ends after 20 ms. */
static bool samples_soon(void)
{
	for (int tries = 0; tries < 50; tries++, usleep(10000)) {
		if (samples())
			return true;
	}
	return false;
}

static void *storm(void *gap)
{
	while (!storm_over) {
		do_mprotect();
		storm_rounds++;
		if (gap)
			usleep((useconds_t)(uintptr_t)gap);
	}
	return NULL;
}

static void test_storm(uintptr_t gap)
{
	bool ran = true;
	pthread_t thread;

	create();
	must(pin(BUF, BUF_SIZE));
	enable(SHORT);
	require(samples());
	storm_over = false;
	storm_rounds = 0;
	require(!pthread_create(&thread, NULL, storm, (void *)gap));
	for (int i = 0; ran && (i < 3 || storm_rounds < 50); i++) {
		/* Without gaps, the guest may run only while sampling pauses. */
		enable(gap ? 100 * SHORT : SHORT);
		ran = finishes() && !(get(X(5)) & PMBSR_S);
	}
	storm_over = true;
	pthread_join(thread, NULL);
	check(ran && !spe->faults, "mprotect every %zu us: the guest runs, with no fault", gap);
	if (gap)
		check(get(PMBPTR) > BUF, "and it is sampled meanwhile");
	check(samples_soon(), "and it is sampled afterwards");
	destroy();
}

static void test_pause(void)
{
	uint64_t pointer, pauses;

	create();
	must(pin(BUF, BUF_SIZE));
	enable(SHORT);
	require(samples());
	pointer = get(PMBPTR);
	must(mprotect(host(BUF), BUF_SIZE, PROT_READ));
	jump(guest_spin, SHORT);
	check(finishes() && get(X(4)) == pointer && !get(X(5)) && !spe->faults,
	      "sampling pauses while a pin cannot be mapped");
	check(kvm_stat_read(vm, "spe_pauses", &pauses) == 0 && pauses > 0, "the pause is counted");
	must(mprotect(host(BUF), BUF_SIZE, PROT_READ | PROT_WRITE));
	check(samples_soon(), "and resumes when it can");
	destroy();
}

/* If a neighbour's fault mapped the huge page as a block, splitting that would lose the pins. */
static void test_no_block(void)
{
	if (!needs_huge_pages("no block is mapped over a pin"))
		return;
	create();
	memset(host(BUF), 0, HUGE);
	must(pin(RAM, RAM_SIZE));
	must(unpin(RAM, BUF - RAM));
	must(unpin(BUF_END, RAM_SIZE));
	enable(SHORT);
	require(samples());
	touch(BUF_END, PAGE);
	must(pin(BUF_END + PAGE, PAGE));
	check(pinned() == HUGE && samples() && !spe->faults, "no block is mapped over a pin");
	destroy();
}

void check_pins(void)
{
	test_pin_errors();
	test_huge_charge();
	test_charge();
	test_rlimit();
	test_disturbance(do_mprotect, "mprotect");
	test_disturbance(do_fork, "fork");
	test_disturbance(do_dontneed, "MADV_DONTNEED");
	test_disturbance(do_pageout, "MADV_PAGEOUT");
	test_storm(10000);
	test_storm(0);
	test_pause();
	test_no_block();
}
