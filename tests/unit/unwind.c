// SPDX-License-Identifier: Apache-2.0
/* The walk of a guest's frame pointers, on both architectures. */
#include "arch/arm64/unwind.h"
#include "arch/x86/unwind.h"
#include "x86_tables.h"

#define RAM_SIZE (4 * MiB)
#define TABLES	 (2 * MiB)
#define CODE	 0x1000 /* and the rest are offsets from where RAM is mapped */
#define STACK	 0x80000
#define KERNEL	 UINT64_C(0xffffff8000000000)
#define USER	 UINT64_C(0x7f00000000)

#define WFI 0xd503207f
#define NOP 0xd503201f
#define BL  0x94000010

static struct guest_memory memory;
static struct cpu_sample sample;

static int set_up(void **state)
{
	struct error err;

	return guest_memory_create(&memory, &(struct guest_range){ 0, RAM_SIZE }, 1,
				   MEMORY_ANONYMOUS, &err);
}

static int tear_down(void **state)
{
	guest_memory_destroy(&memory);
	return 0;
}

static void poke(uint64_t gpa, size_t size, uint64_t value)
{
	require(guest_memory_write(&memory, gpa, &value, size) == 0);
}

static void frame(uint64_t gpa, uint64_t next, uint64_t return_address)
{
	poke(gpa, 8, next);
	poke(gpa + 8, 8, return_address);
}

#define assert_stack(...)                                                      \
	do {                                                                   \
		const uint64_t expected[] = { __VA_ARGS__ };                   \
                                                                               \
		assert_int_equal(sample.depth, ARRAY_SIZE(expected));          \
		assert_memory_equal(sample.stack, expected, sizeof(expected)); \
	} while (0)

/* Direct calls end at CODE + 0x100, 0x200 and 0x300. They all aim at CODE. */
static struct x86_context x86_guest(uint64_t base)
{
	struct x86_tables tables = x86_tables(&memory, TABLES, 4);

	x86_map(&tables, KERNEL, 0, MiB, 12);
	x86_map(&tables, USER, 0, MiB, 12);
	for (uint64_t end = 0x100; end <= 0x300; end += 0x100)
		poke(CODE + end - 5, 5, 0xe8 | -end << 8);
	return (struct x86_context){ tables.mmu,   .rip = base + CODE + 4, .rsp = base + STACK - 8,
				     base + STACK, .user = base == USER,   .is_64 = true };
}

static struct arm64_context arm64_guest(uint64_t base)
{
	/* 39 bits with 4 KiB pages in both halves. Blocks of 1 GiB map RAM. */
	const struct arm64_mmu mmu = { 1, 25 | 25 << 16 | BIT(31), TABLES | BIT(48), TABLES };

	poke(TABLES, 8, 0x401);
	poke(TABLES + 8 * (USER >> 30), 8, 0x401);
	poke(CODE + 0x100 - 4, 4, BL);
	return (struct arm64_context){ &memory, mmu, .pc = base + CODE + 4,
				       .pstate = base == USER ? 0 : 0x3c5, .fp = base + STACK };
}

static void x86_follows_frames_across_pages(void **state)
{
	struct x86_context context = x86_guest(USER);

	frame(STACK, USER + STACK + 0xff8, USER + CODE + 0x100);
	frame(STACK + 0xff8, 0, USER + CODE + 0x200);
	context.mmu.cr3 |= 5;
	x86_unwind(&context, &sample);
	assert_stack(USER + CODE + 4, USER + CODE + 0x100, USER + CODE + 0x200);
	assert_int_equal(sample.mode, CPU_USER);
	assert_int_equal(sample.address_space, TABLES);

	context.halted = true;
	x86_unwind(&context, &sample);
	assert_int_equal(sample.mode, CPU_IDLE);
	assert_stack(USER + CODE + 4);
}

static void x86_believes_only_what_follows_a_call(void **state)
{
	static const struct {
		uint64_t bytes;
		size_t size, depth;
	} cases[] = {
		{ 0xd0ff, 2, 2 },	    /* call *%rax */
		{ 0x2414ff, 3, 2 },	    /* call *(%rsp) */
		{ 0x0850ff, 3, 2 },	    /* call *8(%rax) */
		{ 0x082454ff, 4, 2 },	    /* call *8(%rsp) */
		{ 0x0000100015ff, 6, 2 },   /* call *0x1000(%rip) */
		{ 0x00001000c514ff, 7, 2 }, /* call *0x1000(,%rax,8) */
		{ 0xe0ff, 2, 1 },	    /* jmp *%rax */
		{ 0x90d0ff, 3, 1 },	    /* call *%rax; nop */
	};
	struct x86_context context = x86_guest(KERNEL);

	frame(STACK, 0, KERNEL + CODE + 0x800);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		poke(CODE + 0x800 - 8, 8, cases[i].bytes << (64 - 8 * cases[i].size));
		x86_unwind(&context, &sample);
		assert_int_equal(sample.depth, cases[i].depth);
	}
}

static void x86_finds_the_caller_of_a_function_with_no_frame(void **state)
{
	struct x86_context context = x86_guest(USER);

	frame(STACK, 0, USER + CODE + 0x100);
	poke(STACK - 8, 8, USER + CODE + 0x200);
	x86_unwind(&context, &sample);
	assert_int_equal(sample.link, USER + CODE + 0x200);

	/* No call leaves a program's stack aligned like this. */
	context.rsp -= 8;
	poke(STACK - 16, 8, USER + CODE + 0x200);
	x86_unwind(&context, &sample);
	assert_int_equal(sample.link, 0);

	context.rsp = KERNEL + STACK - 8;
	context.rip = KERNEL + CODE + 4;
	context.user = false;
	poke(STACK - 8, 8, KERNEL + CODE + 0x200);
	x86_unwind(&context, &sample);
	assert_int_equal(sample.link, KERNEL + CODE + 0x200);
	context.rip = KERNEL + CODE - 4;
	x86_unwind(&context, &sample);
	assert_int_equal(sample.link, 0);
}

static void x86_has_small_frames_in_32_bit_code(void **state)
{
	struct x86_context context = x86_guest(0);

	context.mmu.cr0 = 1;
	context.is_64 = false;
	poke(STACK, 8, (STACK + 12) | (uint64_t)(CODE + 0x100) << 32);
	poke(STACK + 12, 8, (uint64_t)(CODE + 0x300) << 32);
	x86_unwind(&context, &sample);
	assert_stack(CODE + 4, CODE + 0x100, CODE + 0x300);
}

static void a_broken_chain_is_cut_short(void **state)
{
	const uint64_t bad[] = { USER + STACK,
				 USER + STACK - 0x8000,
				 USER + STACK + 17,
				 KERNEL + STACK + 16,
				 USER + MiB - 8,
				 USER + MiB,
				 BIT(60) };
	struct x86_context context = x86_guest(USER);

	frame(STACK + 16, 0, USER + CODE + 0x200);
	frame(STACK - 0x8000, 0, USER + CODE + 0x200);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		frame(STACK, bad[i], USER + CODE + 0x100);
		x86_unwind(&context, &sample);
		assert_stack(USER + CODE + 4, USER + CODE + 0x100);
	}
	frame(STACK, USER + STACK + 16, USER + CODE + 0x100);
	x86_unwind(&context, &sample);
	assert_int_equal(sample.depth, 3);
}

static void a_long_chain_ends_at_the_limit(void **state)
{
	struct arm64_context context = arm64_guest(USER);

	for (uint64_t at = STACK; at < STACK + 1000 * 16; at += 16)
		frame(at, USER + at + 16, USER + CODE);
	arm64_unwind(&context, &sample);
	assert_int_equal(sample.depth, SAMPLE_MAX_DEPTH);
}

static void a_kernel_may_change_stacks_but_not_for_ever(void **state)
{
	struct arm64_context context = arm64_guest(KERNEL);

	frame(STACK, KERNEL + STACK - 0x8000, KERNEL + 0x100);
	frame(STACK - 0x8000, 0, KERNEL + 0x200);
	arm64_unwind(&context, &sample);
	assert_stack(KERNEL + CODE + 4, KERNEL + 0x100, KERNEL + 0x200);
	assert_int_equal(sample.mode, CPU_KERNEL);

	frame(STACK - 0x8000, KERNEL + STACK, KERNEL + 0x200);
	arm64_unwind(&context, &sample);
	assert_int_equal(sample.depth, 6);
}

static void arm64_takes_signatures_off(void **state)
{
	const uint64_t signature = UINT64_C(0x5a3b4d8000000000);

	for (int user = 0; user < 2; user++) {
		uint64_t base = user ? USER : KERNEL;
		struct arm64_context context = arm64_guest(base);

		frame(STACK, 0, (base + CODE + 0x200) ^ signature);
		context.lr = (base + CODE + 0x100) ^ signature;
		arm64_unwind(&context, &sample);
		assert_stack(base + CODE + 4, base + CODE + 0x200);
		assert_int_equal(sample.link, base + CODE + 0x100);
		assert_int_equal(sample.address_space, TABLES);
	}
}

static void arm64_drops_a_link_that_is_saved_or_is_data(void **state)
{
	struct arm64_context context = arm64_guest(USER);

	frame(STACK, 0, USER + CODE + 0x100);
	for (context.lr = USER + CODE + 0x100; context.lr <= USER + CODE + 0x104; context.lr += 4) {
		arm64_unwind(&context, &sample);
		assert_int_equal(sample.link, 0);
	}
}

static void arm64_is_idle_after_wfi(void **state)
{
	struct arm64_context context = arm64_guest(KERNEL);

	poke(CODE, 4, WFI);
	arm64_unwind(&context, &sample);
	assert_int_equal(sample.mode, CPU_IDLE);
	poke(CODE, 4, NOP);
	arm64_unwind(&context, &sample);
	assert_int_equal(sample.mode, CPU_KERNEL);
	context.powered_off = true;
	arm64_unwind(&context, &sample);
	assert_int_equal(sample.mode, CPU_IDLE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(x86_follows_frames_across_pages),
		TEST(x86_believes_only_what_follows_a_call),
		TEST(x86_finds_the_caller_of_a_function_with_no_frame),
		TEST(x86_has_small_frames_in_32_bit_code),
		TEST(a_broken_chain_is_cut_short),
		TEST(a_long_chain_ends_at_the_limit),
		TEST(a_kernel_may_change_stacks_but_not_for_ever),
		TEST(arm64_takes_signatures_off),
		TEST(arm64_drops_a_link_that_is_saved_or_is_data),
		TEST(arm64_is_idle_after_wfi),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
