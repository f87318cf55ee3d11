// SPDX-License-Identifier: Apache-2.0
/*
 * A bare-metal guest to profile. The last word of its command line says what it does, for ever:
 *
 *   kernel   90% of its time in hot() and 10% in cold(), which split() calls
 *   user     the same in user mode
 *   moved    the same as kernel, but MOVED_BY above where it is linked, as if by KASLR
 *   idle     halt
 *   loop     spin with a frame pointer that points at itself
 *   deep     spin under 1000 frames
 *   wild     spin with a frame pointer that leads out of RAM
 *   gaps     in user mode: print how many millionths of its time it was interrupted, and power off
 *   as-linux the same, but it passes for the Linux of tests/unit/fake_linux.c, which is its initrd
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "x86_io.h"

#define NOTHING	     0xd0000000 /* an address with no device */
#define MOVED_BY     UINT64_C(0xffffff8000000000)
#define PTE_USER     4
#define VECTOR_UD    6
#define VECTOR_PF    14
#define TENTH	     1000
#define GAPS_TICKS   (UINT64_C(1) << 29)
#define SHORTEST_GAP 2000    /* ticks; the loop itself takes far fewer */
#define LONGEST_GAP  1000000 /* anything longer is another process's turn */

/* As tests/unit/fake_linux.c has them */
#define LINUX_BASE    UINT64_C(0xffffffff9a000000)
#define LINUX_CODE    0x1000
#define LINUX_TABLE   0x3000
#define PROCESS_TABLE 0x4000

/* Aligned, so that the same loop runs as fast in one function as in another. */
#define NOINLINE __attribute__((noinline, aligned(64)))

struct __attribute__((packed)) table_register {
	uint16_t limit;
	const void *base;
};

void guest_main(const uint8_t *zero_page);
void split(void);

__attribute__((used)) const char linux_banner[] = "Linux version none";

__asm__(".text; .globl _start\n"
	"_start: mov $0x80000, %esp; xor %ebp, %ebp; mov %rsi, %rdi; call guest_main\n");

static volatile unsigned int cell;

static NOINLINE void hot(void)
{
	for (unsigned int i = 0; i < 9 * TENTH; i++)
		cell += i;
}

static NOINLINE void cold(void)
{
	for (unsigned int i = 0; i < TENTH; i++)
		cell += i;
}

NOINLINE void split(void)
{
	for (;;) {
		hot();
		cold();
	}
}

static NOINLINE void spin_with_frame(const void *frame)
{
	__asm__ volatile("mov %0, %%rbp; 1: jmp 1b" : : "r"(frame) : "memory");
}

static NOINLINE void loop(void)
{
	void **frame = __builtin_frame_address(0);

	*(void *volatile *)frame = frame;
	spin_with_frame(frame);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static NOINLINE void deep(unsigned int frames)
{
	if (frames)
		deep(frames - 1);
	else
		spin_with_frame(__builtin_frame_address(0));
}

static void print_and_power_off(uint64_t number)
{
	for (uint64_t digit = 100000; digit; digit /= 10)
		out8(SERIAL, (uint8_t)('0' + number / digit % 10));
	out8(SLEEP, SLEEP_OFF);
}

static uint64_t idt[2 * (VECTOR_PF + 1)];

static void set_gate(size_t vector, uint64_t address)
{
	idt[2 * vector] = (address & 0xffff) | UINT64_C(0x8e0000100000) | address >> 16 << 48;
	idt[2 * vector + 1] = address >> 32;
}

/* Make UD2 the way back from user mode. The TSS is at address 0. */
static void catch_ud2(void (*handler)(uint64_t))
{
	const struct table_register idtr = { sizeof(idt) - 1, idt };

	set_gate(VECTOR_UD, (uintptr_t)handler);
	__asm__ volatile("movq $0x60000, 4; lidt %0" : : "m"(idtr) : "memory");
}

static NOINLINE void gaps(void)
{
	uint64_t last = __builtin_ia32_rdtsc(), lost = 0, total = 0;

	while (total < GAPS_TICKS) {
		uint64_t step = __builtin_ia32_rdtsc() - last;

		last += step;
		total += step < LONGEST_GAP ? step : 0;
		lost += step > SHORTEST_GAP && step < LONGEST_GAP ? step : 0;
	}
	__asm__ volatile("ud2" : : "D"(lost * 1000000 / total));
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static NOINLINE void measure_under(unsigned int frames)
{
	if (frames)
		measure_under(frames - 1);
	else
		gaps();
}

static void measure(void)
{
	measure_under(20);
}

/* The profiler needs a moment to read the kernel. */
static void wait_and_measure(void)
{
	for (uint64_t end = __builtin_ia32_rdtsc() + GAPS_TICKS; __builtin_ia32_rdtsc() < end;)
		;
	measure();
}

static uint64_t *table_at(uint64_t entry)
{
	return (uint64_t *)(entry & ~UINT64_C(0xfff));
}

static uint64_t *top_table(void)
{
	uint64_t cr3;

	__asm__ volatile("mov %%cr3, %0" : "=r"(cr3));
	return table_at(cr3);
}

static void flush_tlb(void)
{
	__asm__ volatile("mov %0, %%cr3" : : "r"(top_table()) : "memory");
}

/* With the first 2 MiB open to it, and interrupts off. */
static void enter_user_mode(void (*function)(void))
{
	static const uint64_t gdt[] = { 0,
					0,
					0x00af9b000000ffff,
					0x00cf93000000ffff,
					0,
					0x00cff3000000ffff,
					0x00affb000000ffff };
	const struct table_register gdtr = { sizeof(gdt) - 1, gdt };
	uint64_t *table = top_table();

	for (int level = 0; level < 3; level++, table = table_at(*table))
		*table |= PTE_USER;
	flush_tlb();
	__asm__ volatile("lgdt %0; xor %%ebp, %%ebp\n"
			 "push $0x2b; push $0x6fff8; push $2; push $0x33; push %1; iretq"
			 :
			 : "m"(gdtr), "a"(function));
}

static void move(void)
{
	top_table()[511] = top_table()[0];
	flush_tlb();
	__asm__ volatile("add %0, %%rsp; xor %%ebp, %%ebp; call *%1"
			 :
			 : "d"(MOVED_BY), "a"((uintptr_t)split + MOVED_BY));
}

static void copy(uint64_t to, uint64_t from, uint64_t size)
{
	size /= 8;
	__asm__ volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

/* The initrd goes to address 0, over the tables that the guest has booted with. */
static void pose_as_linux(const uint8_t *zero_page)
{
	static __attribute__((aligned(4096))) uint64_t top[512], middle[512], low[512], high[512];
	const uint64_t table = 3, large_page = 0x83;
	const uint32_t *initrd = (const uint32_t *)(zero_page + 0x218);
	const uint64_t start = initrd[0], size = initrd[1];

	for (uint64_t i = 0; i < 32; i++)
		low[i] = i << 21 | large_page;
	high[LINUX_BASE >> 21 & 511] = large_page;
	middle[0] = (uintptr_t)low | table;
	middle[LINUX_BASE >> 30 & 511] = (uintptr_t)high | table;
	top[0] = top[511] = (uintptr_t)middle | table;
	__asm__ volatile("mov %0, %%cr3" : : "r"(top) : "memory");
	copy(0, start, size);
	copy(LINUX_TABLE, (uintptr_t)top, sizeof(top));
	copy(PROCESS_TABLE, (uintptr_t)top, sizeof(top));
	set_gate(VECTOR_PF, LINUX_BASE + LINUX_CODE);
}

void guest_main(const uint8_t *zero_page)
{
	const char *line = (const char *)(uintptr_t) * (const uint32_t *)(zero_page + 0x228);
	const char *word = line;

	for (; *line; line++)
		word = *line == ' ' ? line + 1 : word;
	switch (*word) {
	case 'k':
		split();
		break;
	case 'u':
		enter_user_mode(split);
		break;
	case 'm':
		move();
		break;
	case 'l':
		loop();
		break;
	case 'd':
		deep(1000);
		break;
	case 'w':
		spin_with_frame((const void *)NOTHING);
		break;
	case 'a':
		pose_as_linux(zero_page);
		catch_ud2(print_and_power_off);
		enter_user_mode(wait_and_measure);
		break;
	case 'g':
		catch_ud2(print_and_power_off);
		enter_user_mode(measure);
		break;
	default:
		for (;;)
			__asm__ volatile("hlt");
	}
}
