// SPDX-License-Identifier: Apache-2.0
/*
 * A bare-metal guest for gdb. It calls work() for ever, in user mode and in kernel mode as
 * @order says, and reports SysRq keys and NMIs on its console. SysRq c makes it panic.
 *
 * If its command line ends with "moved", it passes for a Linux that KASLR has moved: it runs
 * MOVED_BY above where it is linked, and leaves a VMCOREINFO note, after one that is stale.
 */
#include <stdbool.h>
#include <stddef.h>

#include "x86_io.h"

#define MOVED_BY   UINT64_C(0xffffff8000000000)
#define PAGE	   __attribute__((aligned(4096)))
#define PTE_TABLE  3
#define PTE_USER   4
#define VECTOR_NMI 2
#define VECTOR_BP  3

#define SERIAL_MCR (SERIAL + 4)
#define SERIAL_LSR (SERIAL + 5)
#define MCR_RTS	   0x02
#define LSR_BREAK  0x10

struct __attribute__((packed)) table_register {
	uint16_t limit;
	const void *base;
};

struct note {
	uint32_t name_size, size, type;
	char name[12];
	char text[4072];
};

void guest_main(const uint8_t *zero_page);

__asm__(".text; .globl _start\n"
	"_start: mov $0x80000, %esp; xor %ebp, %ebp; mov %rsi, %rdi; call guest_main\n");

volatile enum {
	GO_ON,
	POWER_OFF,
	GO_TO_USER_MODE,
	TRAP
} order;
volatile uint64_t rounds, last_square, own_traps;

char init_uts_ns[256] = "Linux 0.1-test";
static struct note notes[2] PAGE;
static uint64_t idt[512] PAGE;
/* As with page-table isolation: the second root has, of the upper half, only the IDT. */
uint64_t roots[2][512] __attribute__((aligned(8192)));
static uint64_t idt_tables[3][512] PAGE;

static void work(uint64_t number)
{
	last_square = number * number;
	rounds = number + 1;
}

static void panic(void)
{
	__asm__ volatile("movw $0x1234, 0x472" : : : "memory");
	out8(0x64, 0xfe);
}

__attribute__((interrupt)) static void on_nmi(void *frame)
{
	__asm__ volatile("outb %0, %1" : : "a"((uint8_t)'N'), "d"((uint16_t)SERIAL));
}

__attribute__((interrupt)) static void on_trap(void *frame)
{
	own_traps++;
}

static void set_gate(size_t vector, void (*handler)(void *), uint64_t privilege)
{
	uint64_t address = (uintptr_t)handler;

	idt[2 * vector] = (address & 0xffff) | UINT64_C(0x8e0000100000) | privilege << 45 |
			  address >> 16 << 48;
	idt[2 * vector + 1] = address >> 32;
}

static uint64_t *table_at(uint64_t entry)
{
	return (uint64_t *)(entry & ~UINT64_C(0xfff));
}

static void user_loop(void)
{
	for (;;) {
		work(rounds);
		if (order == TRAP)
			__asm__ volatile("int3");
	}
}

/* With the first 4 MiB open to it. The TSS is at address 0. */
static void enter_user_mode(void)
{
	static const uint64_t gdt[] = { 0,
					0,
					0x00af9b000000ffff,
					0x00cf93000000ffff,
					0,
					0x00cff3000000ffff,
					0x00affb000000ffff };
	const struct table_register gdtr = { sizeof(gdt) - 1, gdt };
	uint64_t *table = roots[0];

	for (int level = 0; level < 2; level++, table = table_at(*table))
		*table |= PTE_USER;
	table[0] |= PTE_USER;
	table[1] |= PTE_USER;
	__asm__ volatile("mov %2, %%cr3; movq $0x60000, 4; lgdt %0\n"
			 "push $0x2b; push $0x6fff8; push $2; push $0x33; push %1; iretq"
			 :
			 : "m"(gdtr), "a"(user_loop), "r"(roots)
			 : "memory");
}

static void take_sysrq(void)
{
	char line[] = "sysrq ?\n";

	if (!(in8(SERIAL_LSR) & LSR_BREAK) || in8(SERIAL) != 0)
		return;
	line[6] = (char)in8(SERIAL);
	put(line);
	if (line[6] == 'c')
		panic();
}

static void kernel_loop(void)
{
	const struct table_register idtr = { sizeof(idt) - 1, idt };

	set_gate(VECTOR_NMI, on_nmi, 0);
	set_gate(VECTOR_BP, on_trap, 3);
	__asm__ volatile("lidt %0" : : "m"(idtr) : "memory");
	out8(SERIAL_MCR, MCR_RTS);
	put("ready\n");
	while (order == GO_ON) {
		work(rounds);
		take_sysrq();
	}
	if (order != POWER_OFF)
		enter_user_mode();
	out8(SLEEP, SLEEP_OFF);
}

static void add_text(struct note *note, const char *text)
{
	while (*text)
		note->text[note->size++] = *text++;
}

static void add_number(struct note *note, const char *key, uint64_t number)
{
	add_text(note, key);
	for (int shift = 60; shift >= 0; shift -= 4)
		note->text[note->size++] = "0123456789abcdef"[number >> shift & 0xf];
	add_text(note, "\n");
}

static void write_note(struct note *note, const char *release, uint64_t offset)
{
	note->name_size = sizeof("VMCOREINFO");
	for (size_t i = 0; i < note->name_size; i++)
		note->name[i] = "VMCOREINFO"[i];
	add_text(note, release);
	add_number(note, "SYMBOL(init_uts_ns)=", (uintptr_t)init_uts_ns + MOVED_BY);
	add_number(note, "SYMBOL(_stext)=", (uintptr_t)work + offset);
	add_number(note, "KERNELOFFSET=", offset);
}

static void move(void)
{
	const uint64_t place = (uintptr_t)idt;

	write_note(&notes[0], "OSRELEASE=0.0-stale\n", MOVED_BY + 0x200000);
	write_note(&notes[1], "OSRELEASE=0.1-test\n", MOVED_BY);
	roots[1][511] = (uintptr_t)idt_tables[0] | PTE_TABLE;
	idt_tables[0][0] = (uintptr_t)idt_tables[1] | PTE_TABLE;
	idt_tables[1][place >> 21] = (uintptr_t)idt_tables[2] | PTE_TABLE;
	idt_tables[2][place >> 12 & 511] = place | PTE_TABLE;
	__asm__ volatile("add %0, %%rsp; xor %%ebp, %%ebp; call *%1"
			 :
			 : "r"(MOVED_BY), "r"((uintptr_t)kernel_loop + MOVED_BY)
			 : "memory");
}

void guest_main(const uint8_t *zero_page)
{
	const char *end = (const char *)(uintptr_t) * (const uint32_t *)(zero_page + 0x228);
	uint64_t cr3;
	bool moves;

	while (*end)
		end++;
	moves = end[-1] == 'd';
	__asm__ volatile("mov %%cr3, %0" : "=r"(cr3));
	roots[0][0] = *table_at(cr3);
	roots[0][511] = moves ? roots[0][0] : 0;
	__asm__ volatile("mov %0, %%cr3" : : "r"(roots) : "memory");
	if (moves)
		move();
	kernel_loop();
}
