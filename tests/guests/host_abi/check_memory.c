// SPDX-License-Identifier: Apache-2.0
/* What stage 2 looks like: pages that are shared with others, dirty logging, and blocks. */
#include <stdio.h>
#include <string.h>

#include "check.h"

#define LOGGED (RAM + RAM_SIZE) /* a second slot, over the memory of the buffer */

/* The guest reads its buffer, which maps it, and samples into it with no pin. */
static void aim_at_buffer(void)
{
	peek(BUF, PAGE);
	enable(SHORT);
	resume();
}

static void test_private_file(void)
{
	auto_close int fd = must(memfd_create("shared", MFD_CLOEXEC));
	const char *file;

	create();
	must(ftruncate(fd, (off_t)PAGE));
	file = mapped(mmap(NULL, PAGE, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0));
	mapped(mmap(host(BUF), PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, fd, 0));
	aim_at_buffer();
	check(is_zero(file, PAGE),
	      "a buffer aimed at a privately mapped file leaves the file alone");
	if (has_no_read_only())
		check(!is_zero(host(BUF), PAGE), "the records went to a copy");
	else
		check(is_zero(host(BUF), PAGE) && spe->faults == 1, "the buffer faulted instead");
	munmap((void *)file, PAGE);
	destroy();
}

static int set_logged_slot(uint32_t flags, uint64_t size)
{
	return set_region(vm, (struct kvm_userspace_memory_region){ 1, flags, LOGGED, size,
								    (uintptr_t)host(BUF) });
}

static uint64_t take_dirty_log(void)
{
	uint64_t bits = 0;

	must(ioctl(vm, KVM_GET_DIRTY_LOG, &(struct kvm_dirty_log){ 1, .dirty_bitmap = &bits }));
	return bits;
}

static void test_dirty_log(void)
{
	uint64_t pointer = LOGGED + 2 * PAGE;
	bool no_read_only;

	create();
	no_read_only = has_no_read_only();
	must(set_logged_slot(0, BUF_SIZE));
	touch(LOGGED, 3 * PAGE);
	must(set_logged_slot(KVM_MEM_LOG_DIRTY_PAGES, BUF_SIZE));
	for (int pass = 0; pass < 2; pass++) {
		touch(LOGGED, PAGE);
		peek(LOGGED + PAGE, PAGE);
		check(take_dirty_log() == (no_read_only ? 3 : 1),
		      "the dirty log has the page that "
		      "was written, %s the one that was read",
		      no_read_only ? "and" : "and not");
	}

	program(pointer, (pointer + PAGE) | PMBLIMITR_E, SHORT);
	require(asks());
	answer(KVM_ARM_SPE_ANSWER_LIMIT, pointer + PAGE);
	check(asks() && spe->faults == 1 && is_zero(host(BUF + 2 * PAGE), PAGE),
	      "a buffer cannot write behind the back of the dirty log");
	destroy();
}

static void test_read_only_memory(void)
{
	create();
	if (has_no_read_only()) {
		check_error(set_logged_slot(KVM_MEM_READONLY, PAGE), EINVAL, "a read-only slot");
		must(mprotect(host(BUF), PAGE, PROT_READ));
		start_peek(BUF, PAGE);
		check_error(resume(), EFAULT, "a read of memory that cannot be written");
	} else {
		check(!set_logged_slot(KVM_MEM_READONLY, PAGE), "a read-only slot is allowed");
	}
	destroy();
}

void check_sharing(void)
{
	test_private_file();
	test_dirty_log();
	test_read_only_memory();
}

/* Bytes that stage 2 maps with blocks, or -1 if the kernel does not tell. */
static long block_bytes(void)
{
	char path[80], line[256], *end;
	long bytes = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/sys/kernel/debug/kvm/%d-%d/stage2_page_tables", getpid(),
		 vm);
	file = fopen(path, "r");
	if (!file)
		return -1;
	while (fgets(line, sizeof(line), file)) {
		long start = strtol(line, &end, 16);

		if (strstr(line, " BLK"))
			bytes += strtol(end + 1, NULL, 16) - start;
	}
	fclose(file);
	return bytes;
}

static void check_blocks_are(long blocks, const char *when)
{
	long bytes = block_bytes();

	if (bytes < 0)
		check(true, "blocks %s # SKIP no CONFIG_PTDUMP_STAGE2_DEBUGFS", when);
	else
		check(bytes == blocks * (long)HUGE, "%s, %ld of 4 blocks are mapped; %ld expected",
		      when, bytes / (long)HUGE, blocks);
}

/* A fault for each page would be 512 exits. A few are the host's interrupts. */
static bool block_is_mapped(void)
{
	uint64_t before = full_exits();

	touch(BUF, HUGE);
	return full_exits() - before < 128;
}

static void test_split_block(void)
{
	create();
	touch(RAM + PAGE, RAM_SIZE - PAGE);
	check_blocks_are(4, "before a pin");
	must(pin(BUF + PAGE, PAGE));
	check_blocks_are(3, "with a pin");
	check(pinned() == PAGE && block_is_mapped(), "the rest of the pin's block stays mapped");
	must(unpin(BUF + PAGE, PAGE));
	must(madvise(host(BUF), HUGE, MADV_COLLAPSE));
	touch(BUF, PAGE);
	check_blocks_are(4, "after the unpin and a collapse");
	destroy();
}

static void test_whole_block(void)
{
	create();
	touch(RAM + PAGE, RAM_SIZE - PAGE);
	must(pin(RAM, RAM_SIZE));
	must(unpin(RAM, HUGE));
	must(unpin(BUF + PAGE, RAM_SIZE));
	touch(BUF + HUGE, 2 * HUGE);
	check_blocks_are(3, "with one pin in a huge page that is not split");
	check(pinned() == HUGE && block_is_mapped(), "the rest of that block stays mapped too");
	must(unpin(BUF, PAGE));
	touch(BUF, PAGE);
	check_blocks_are(4, "after that unpin");
	destroy();
}

void check_blocks(void)
{
	if (!needs_huge_pages("blocks around pins"))
		return;
	test_split_block();
	test_whole_block();
}
