// SPDX-License-Identifier: Apache-2.0
/*
 * A bare-metal guest that leaves a mark in each part of the machine, and checks them all for ever.
 * It keeps its disk busy, if it has one, and sleeps until each request's interrupt. On the console
 * it reports when it gets "r", and powers off when it gets "q" or finds something wrong.
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "x86_io.h"

/* NOLINTNEXTLINE(performance-no-int-to-ptr,bugprone-macro-parentheses) */
#define AT(type, address) (*(volatile type *)(uintptr_t)(address))

#define CMOS	      0x70
#define PCI_PORT      0xcf8
#define LAPIC	      0xfee00000
#define IOAPIC	      0xfec00000
#define VIRTIO_MMIO   0xd0000000
#define GENERATION_ID 0xf2000

#define MSR_LSTAR    0xc0000082
#define MSR_KVMCLOCK 0x4b564d01

#define MARK	   0x5a
#define WIDE_MARK  0x123456789ab
#define VECTOR	   0x40
#define QUEUE_SIZE 4
#define NR_SECTORS 8

void guest_main(void);
extern const char on_interrupt[];

__asm__(".text; .globl _start\n"
	"_start: mov $0x80000, %esp; call guest_main\n"
	"on_interrupt: push %rax; mov $0xfee000b0, %eax; movl $0, (%rax); pop %rax; iretq\n");

static volatile struct {
	struct {
		uint64_t address;
		uint32_t size;
		uint16_t flags, next;
	} desc[QUEUE_SIZE];
	uint16_t avail[2 + QUEUE_SIZE + 2];
	uint16_t used[2 + 4 * QUEUE_SIZE + 2];
	uint64_t header[2], sector[64];
	uint8_t status;
} ring __attribute__((aligned(16)));

static volatile struct {
	uint32_t version, padding;
	uint64_t tsc, ns;
	uint32_t scale;
	int8_t shift;
} kvmclock __attribute__((aligned(32)));

static uint64_t idt[2 * (VECTOR + 1)];
static uintptr_t doorbell;
static bool over_mmio, read_only;

static void out32(uint16_t port, uint32_t value)
{
	__asm__ volatile("outl %0, %1" : : "a"(value), "d"(port) : "memory");
}

static uint32_t read_config(uint32_t offset)
{
	uint32_t value;

	out32(PCI_PORT, 0x80000800 | offset);
	__asm__ volatile("inl %1, %0" : "=a"(value) : "d"((uint16_t)(PCI_PORT + 4)));
	return value;
}

static void write_config(uint32_t offset, uint32_t value)
{
	out32(PCI_PORT, 0x80000800 | offset);
	out32(PCI_PORT + 4, value);
}

static void power_off(void)
{
	for (;;)
		out8(SLEEP, SLEEP_OFF);
}

static void expect(bool right, const char *what)
{
	if (right)
		return;
	put("wrong ");
	put(what);
	put("\n");
	power_off();
}

static uint64_t clock_ns(void)
{
	uint64_t ticks, ns;
	uint32_t version;

	do {
		version = kvmclock.version;
		ticks = __builtin_ia32_rdtsc() - kvmclock.tsc;
		ticks = kvmclock.shift < 0 ? ticks >> -kvmclock.shift : ticks << kvmclock.shift;
		ns = kvmclock.ns + (uint64_t)((unsigned __int128)ticks * kvmclock.scale >> 32);
	} while (version != kvmclock.version);
	return ns;
}

static void take_interrupts(void)
{
	const uintptr_t handler = (uintptr_t)on_interrupt;
	const struct __attribute__((packed)) {
		uint16_t limit;
		void *base;
	} table = { sizeof(idt) - 1, idt };
	uint16_t cs;

	__asm__("mov %%cs, %0" : "=r"(cs));
	idt[(size_t)2 * VECTOR] =
		(handler & 0xffff) | (uint64_t)cs << 16 | 0x8eUL << 40 | handler >> 16 << 48;
	__asm__ volatile("lidt %0" : : "m"(table) : "memory");
	out8(0x21, 0xff);
	AT(uint32_t, LAPIC + 0xf0) = 0x1ff;
}

static void start_pci_disk(void)
{
	const uintptr_t bar = read_config(0x10);
	uint32_t capability = read_config(0x34) & 0xff;

	while ((read_config(capability) & 0xff) != 0x11)
		capability = read_config(capability) >> 8 & 0xff;
	write_config(0x04, 6);
	write_config(capability, 1U << 31);
	AT(uint64_t, bar + 0x8000) = LAPIC;
	AT(uint64_t, bar + 0x8008) = VECTOR;

	read_only = AT(uint32_t, bar + 0x04) & 1 << 5;
	AT(uint32_t, bar + 0x0c) = 1 << 9; /* it can flush, so writes need not */
	AT(uint32_t, bar + 0x08) = 1;
	AT(uint32_t, bar + 0x0c) = 1;
	AT(uint8_t, bar + 0x14) = 0xb;
	AT(uint16_t, bar + 0x18) = QUEUE_SIZE;
	AT(uint16_t, bar + 0x1a) = 0;
	AT(uint64_t, bar + 0x20) = (uintptr_t)ring.desc;
	AT(uint64_t, bar + 0x28) = (uintptr_t)ring.avail;
	AT(uint64_t, bar + 0x30) = (uintptr_t)ring.used;
	AT(uint16_t, bar + 0x1c) = 1;
	AT(uint8_t, bar + 0x14) = 0xf;
	doorbell = bar + 0x6000;
}

static void start_mmio_disk(void)
{
	AT(uint32_t, IOAPIC) = 0x10 + 2 * 5;
	AT(uint32_t, IOAPIC + 0x10) = VECTOR;

	read_only = AT(uint32_t, VIRTIO_MMIO + 0x10) & 1 << 5;
	AT(uint32_t, VIRTIO_MMIO + 0x20) = 1 << 9;
	AT(uint32_t, VIRTIO_MMIO + 0x24) = 1;
	AT(uint32_t, VIRTIO_MMIO + 0x20) = 1;
	AT(uint32_t, VIRTIO_MMIO + 0x70) = 0xb;
	AT(uint32_t, VIRTIO_MMIO + 0x38) = QUEUE_SIZE;
	AT(uint32_t, VIRTIO_MMIO + 0x80) = (uint32_t)(uintptr_t)ring.desc;
	AT(uint32_t, VIRTIO_MMIO + 0x90) = (uint32_t)(uintptr_t)ring.avail;
	AT(uint32_t, VIRTIO_MMIO + 0xa0) = (uint32_t)(uintptr_t)ring.used;
	AT(uint32_t, VIRTIO_MMIO + 0x44) = 1;
	AT(uint32_t, VIRTIO_MMIO + 0x70) = 0xf;
	doorbell = VIRTIO_MMIO + 0x50;
	over_mmio = true;
}

static void describe(uint16_t index, volatile void *buffer, uint32_t size, uint16_t flags)
{
	ring.desc[index].address = (uintptr_t)buffer;
	ring.desc[index].size = size;
	ring.desc[index].flags = flags;
	ring.desc[index].next = index + 1;
}

static void transfer(uint64_t sector, bool write)
{
	ring.header[0] = write;
	ring.header[1] = sector;
	ring.status = 0xff;
	describe(0, ring.header, sizeof(ring.header), 1);
	describe(1, ring.sector, sizeof(ring.sector), write ? 1 : 3);
	describe(2, &ring.status, 1, 2);
	ring.avail[1]++;
	AT(uint32_t, doorbell) = 0;
	do {
		__asm__ volatile("sti; hlt; cli");
		if (over_mmio)
			AT(uint32_t, VIRTIO_MMIO + 0x64) = 1;
	} while (ring.used[1] != ring.avail[1]);
	expect(ring.status == 0, "status");
}

/* Each sector starts with its number. Each round replaces that of the round NR_SECTORS before. */
static void use_disk(uint64_t round)
{
	transfer(round % NR_SECTORS, false);
	expect(ring.sector[0] == (read_only ? round % NR_SECTORS : round), "sector");
	ring.sector[0] += NR_SECTORS;
	if (!read_only)
		transfer(round % NR_SECTORS, true);
}

static void leave_marks(void)
{
	const uint64_t vector[2] = { WIDE_MARK, WIDE_MARK };

	__asm__ volatile("mov %%cr4, %%rax; or $0x200, %%eax; mov %%rax, %%cr4" : : : "rax");
	__asm__ volatile("movups %0, %%xmm7" : : "m"(vector));
	__asm__ volatile("mov %0, %%dr1" : : "r"(WIDE_MARK));
	wrmsr(MSR_LSTAR, WIDE_MARK);
	wrmsr(MSR_KVMCLOCK, (uintptr_t)&kvmclock | 1);
	AT(uint32_t, LAPIC + 0x80) = 0x10;
	AT(uint32_t, IOAPIC) = 0x10 + 2 * 23;
	AT(uint32_t, IOAPIC + 0x10) = 0x10000 | MARK;
	out8(0xa1, MARK);
	out8(CMOS, 0x40);
	out8(CMOS + 1, MARK);
	out8(SERIAL + 7, MARK);
	out8(SERIAL + 4, 2); /* RTS */
}

static void check_marks(void)
{
	uint64_t vector[2], debug;

	__asm__ volatile("movups %%xmm7, %0" : "=m"(vector));
	__asm__ volatile("mov %%dr1, %0" : "=r"(debug));
	expect(vector[1] == WIDE_MARK, "xmm7");
	expect(debug == WIDE_MARK, "dr1");
	expect(rdmsr(MSR_LSTAR) == WIDE_MARK, "msr");
	expect(AT(uint32_t, LAPIC + 0x80) == 0x10, "apic");
	expect(AT(uint32_t, IOAPIC + 0x10) == (0x10000 | MARK), "ioapic");
	expect(in8(0xa1) == MARK, "pic");
	expect(in8(CMOS + 1) == MARK, "cmos");
	expect(in8(SERIAL + 7) == MARK, "uart");
}

static void report(uint64_t round)
{
	put("report");
	put_hex(round);
	put_hex(clock_ns());
	put_hex(AT(uint64_t, GENERATION_ID));
	put("\n");
}

void guest_main(void)
{
	take_interrupts();
	if (read_config(0) == 0x10421af4)
		start_pci_disk();
	else if (AT(uint32_t, VIRTIO_MMIO + 0x08) == 2)
		start_mmio_disk();
	leave_marks();

	for (uint64_t round = 0;; round++) {
		uint8_t key = in8(SERIAL + 5) & 1 ? in8(SERIAL) : 0;

		if (doorbell)
			use_disk(round);
		check_marks();
		if (key == 'r')
			report(round);
		if (key == 'q')
			power_off();
	}
}
