// SPDX-License-Identifier: Apache-2.0
/*
 * A bare-metal guest that does what the last word of its command line says, and powers off. Built
 * for 64 bits it takes Linux's entry, and for 32 bits that of PVH or Multiboot. It has its own copy
 * of every address and offset, so that it can disagree with the monitor.
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "x86_io.h"

#define I8042	   0x64
#define CMOS	   0x70
#define NOTHING	   0xd0000000 /* an address with no device */
#define APIC_ICR   0xfee00300
#define TRAMPOLINE 0x20000

/* NOLINTNEXTLINE(performance-no-int-to-ptr,bugprone-macro-parentheses) */
#define AT(type, address) ((volatile type *)(uintptr_t)(address))

struct boot {
	uintptr_t command_line, rsdp;
	uintptr_t map, map_step, map_count;
	uintptr_t initrd, initrd_size;
};

void probe_main(uintptr_t info);
extern const char ap_start[], ap_end[];

/* Each other CPU stores its x2APIC ID, plus one, in the slot of its initial APIC ID. */
__asm__(".text; .code16\n"
	"ap_start: mov $0xb, %eax; xor %ecx, %ecx; cpuid; lea 1(%edx), %esi\n"
	"mov $1, %eax; cpuid; shr $24, %ebx; mov %si, %ax; mov %al, %cs:0x100(%bx)\n"
	"1: hlt; jmp 1b\n"
	"ap_end:\n");

#ifdef __x86_64__
__asm__(".code64; .globl _start\n"
	"_start: mov $0x80000, %esp; mov %rsi, %rdi; call probe_main\n");

static struct boot read_boot(uintptr_t zero_page)
{
	return (struct boot){
		.command_line = *AT(uint32_t, zero_page + 0x228),
		.rsdp = *AT(uint32_t, zero_page + 0x70),
		.map = zero_page + 0x2d0,
		.map_step = 20,
		.map_count = *AT(uint8_t, zero_page + 0x1e8),
		.initrd = *AT(uint32_t, zero_page + 0x218),
		.initrd_size = *AT(uint32_t, zero_page + 0x21c),
	};
}
#elif defined(MULTIBOOT)
__asm__(".code32; .balign 4; .long 0x1badb002, 3, -0x1badb005; .globl _start\n"
	"_start: cmp $0x2badb002, %eax; je 1f; ud2\n"
	"1: mov $0x80000, %esp; push %ebx; call probe_main\n");

static struct boot read_boot(uintptr_t information)
{
	volatile uint32_t *words = AT(uint32_t, information), *module = AT(uint32_t, words[6]);
	uint32_t step = *AT(uint32_t, words[12]) + 4;

	/* The size of upper memory is also that of the third range in the map. */
	if ((words[0] & 0x4d) != 0x4d || words[2] << 10 != *AT(uint32_t, words[12] + 2 * step + 12))
		__builtin_trap();
	return (struct boot){
		.command_line = words[4],
		.rsdp = 0xe0000,
		.map = words[12] + 4,
		.map_step = step,
		.map_count = words[11] / step,
		.initrd = words[5] ? module[0] : 0,
		.initrd_size = words[5] ? module[1] - module[0] : 0,
	};
}
#else
__asm__(".code32; .globl _start\n"
	"_start: mov $0x80000, %esp; push %ebx; call probe_main\n"
	".pushsection .note.Xen, \"a\", @note; .balign 4\n"
	".long 4, 4, 18; .asciz \"Xen\"; .long _start; .popsection\n");

static struct boot read_boot(uintptr_t start_info)
{
	volatile uint32_t *words = AT(uint32_t, start_info), *module = AT(uint32_t, words[4]);

	if (words[0] != 0x336ec578)
		__builtin_trap();
	return (struct boot){
		.command_line = words[6],
		.rsdp = words[8],
		.map = words[10],
		.map_step = 24,
		.map_count = words[12],
		.initrd = words[3] ? module[0] : 0,
		.initrd_size = words[3] ? module[2] : 0,
	};
}
#endif

static void put_bytes(uintptr_t bytes, size_t size)
{
	__asm__ volatile("rep outsb" : "+S"(bytes), "+c"(size) : "d"(SERIAL) : "memory");
}

static void info(const struct boot *boot)
{
	put("=line ");
	put(AT(char, boot->command_line));
	put("\n=rsdp ");
	put_bytes(boot->rsdp, 7);
	put("\n=initrd ");
	put_bytes(boot->initrd, boot->initrd_size);
	put("\n=map");
	for (uintptr_t i = 0, entry = boot->map; i < boot->map_count;
	     i++, entry += boot->map_step) {
		put_hex(*AT(uint64_t, entry));
		put_hex(*AT(uint64_t, entry + 8));
		put_hex(*AT(uint32_t, entry + 16));
	}
}

static void tables(const struct boot *boot)
{
	put_bytes(boot->rsdp, 0x4000);
}

static void put_cpuid(const char *key, uint32_t leaf, uint32_t subleaf)
{
	uint32_t eax, ebx, ecx, edx;

	__asm__("cpuid" : "=a"(eax), "=b"(ebx), "=c"(ecx), "=d"(edx) : "a"(leaf), "c"(subleaf));
	put(key);
	put_hex(eax);
	put_hex(ebx);
	put_hex(ecx);
	put_hex(edx);
}

static void cpuid(const struct boot *boot)
{
	put_cpuid("=features", 1, 0);
	put_cpuid("\n=perfmon", 0xa, 0);
	put_cpuid("\n=cores", 0xb, 1);
	put_cpuid("\n=kvm", 0x40000001, 0);
	put_cpuid("\n=amd", 0x80000001, 0);
}

/* Start the other CPUs, and wait for as many as CPUID promises. */
static void smp(const struct boot *boot)
{
	uint32_t eax = 0xb, count, ecx = 1;

	__asm__("cpuid" : "+a"(eax), "=b"(count), "+c"(ecx) : : "edx");
	for (ptrdiff_t i = 0; i < (intptr_t)ap_end - (intptr_t)ap_start; i++)
		AT(char, TRAMPOLINE)[i] = ap_start[i];
	*AT(uint32_t, APIC_ICR) = 0xc4500;
	*AT(uint32_t, APIC_ICR) = 0xc4600 | TRAMPOLINE >> 12;
	put("=ids");
	for (uint32_t id = 1; id < count; id++) {
		while (!AT(uint8_t, TRAMPOLINE + 0x100)[id])
			__asm__ volatile("pause");
		put_hex(AT(uint8_t, TRAMPOLINE + 0x100)[id] - 1U);
	}
}

static uint8_t cmos(uint8_t index)
{
	out8(CMOS, index);
	return in8(CMOS + 1);
}

static void rtc(const struct boot *boot)
{
	static const uint8_t registers[] = { 0x32, 9, 8, 7, 4, 2, 0 };
	uint8_t values[sizeof(registers)], seconds;

	/* A busy host can hold the vCPU up for longer than the update flag promises. */
	do {
		seconds = cmos(0);
		for (size_t i = 0; i < sizeof(registers); i++)
			values[i] = cmos(registers[i]);
	} while ((cmos(0xa) & 0x80) || cmos(0) != seconds);
	put("=rtc");
	for (size_t i = 0; i < sizeof(registers); i++)
		put_hex(values[i]);
}

static void stray(const struct boot *boot)
{
	uintptr_t buffer = TRAMPOLINE, count = 3000;

	/* Every low port and some others, at each width; none of these values turns anything off.
	 */
	for (uint32_t port = 0; port < 0x10000; port += port < 0x1000 ? 1 : 0xff) {
		uint32_t value;

		if (port + 3 >= SERIAL && port < SERIAL + 8)
			continue;
		__asm__ volatile("inb %%dx, %%al; inw %%dx, %%ax; inl %%dx, %%eax; mov $-1, %%eax\n"
				 "outb %%al, %%dx; outw %%ax, %%dx; outl %%eax, %%dx"
				 : "=&a"(value)
				 : "d"(port));
	}
	__asm__ volatile("rep insl" : "+D"(buffer), "+c"(count) : "d"(0x1234) : "memory");
	buffer = TRAMPOLINE;
	count = 3000;
	__asm__ volatile("rep outsw" : "+S"(buffer), "+c"(count) : "d"(0xffff) : "memory");
	*AT(uint32_t, NOTHING) = 0;

	put("=read");
	put_hex(in8(0x2f8));
	put_hex(AT(uint32_t, TRAMPOLINE)[2999]);
	put_hex(AT(uint32_t, TRAMPOLINE)[3000]);
	put_hex(*AT(uint32_t, NOTHING));
	put_hex(*AT(uint32_t, NOTHING + 0xffe));
}

static void hang(const struct boot *boot)
{
	for (;;)
		__asm__ volatile("hlt");
}

static void reset(const struct boot *boot)
{
	out8(I8042, 0xfe);
	hang(boot);
}

static void warm(const struct boot *boot)
{
	*AT(uint16_t, 0x472) = 0x1234;
	reset(boot);
}

static void triple(const struct boot *boot)
{
	__asm__ volatile("ud2");
}

/* KVM emulates an access to a device, and does not know this x87 instruction. */
static void unemulated(const struct boot *boot)
{
	__asm__ volatile("fldl (%0)" : : "a"((uintptr_t)NOTHING), "b"(0x600df00d));
}

static void jump(const struct boot *boot)
{
	__asm__ volatile("jmp *%0" : : "r"((uintptr_t)NOTHING));
}

static bool equal(const volatile char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;
	return *a == *b;
}

void probe_main(uintptr_t boot_info)
{
	static const struct {
		const char *name;
		void (*run)(const struct boot *boot);
	} commands[] = {
		{ "info", info }, { "tables", tables }, { "cpuid", cpuid },
		{ "smp", smp },	  { "rtc", rtc },	{ "stray", stray },
		{ "hang", hang }, { "reset", reset },	{ "warm", warm },
		{ "jump", jump }, { "triple", triple }, { "unemulated", unemulated },
	};
	const struct boot boot = read_boot(boot_info);
	const volatile char *word = AT(char, boot.command_line);

	for (const volatile char *c = word; *c; c++) {
		if (*c == ' ')
			word = c + 1;
	}
	for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
		if (equal(word, commands[i].name))
			commands[i].run(&boot);
	}
	out8(SLEEP, SLEEP_OFF);
	hang(&boot);
}
