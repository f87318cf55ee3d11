// SPDX-License-Identifier: Apache-2.0
/* The hostile guest with PEBS: an ELF file that starts in long mode. */
#include "guest.h"
#include "tests/guests/x86_io.h"

#define APIC_BASE    0x01b
#define PMC0	     0x4c1
#define EVTSEL0	     0x186
#define GLOBAL_CTRL  0x38f
#define PEBS_ENABLE  0x3f1
#define DS_AREA	     0x600
#define X2APIC_SVR   0x80f
#define X2APIC_ICR   0x830
#define X2APIC_LVTPC 0x834

#define LOADS_IN_RING_0 0x4281d0 /* MEM_INST_RETIRED.ALL_LOADS, enabled */
#define RELOAD		((1UL << 48) - 100003)
#define LVT_NMI		0x400
#define ICR_INIT	0x4500
#define ICR_STARTUP	0x4600
#define TRAMPOLINE	0x20000
#define SPIN_CYCLES	5000000

/* Words of the DS area */
enum {
	DS_BASE = 4,
	DS_INDEX,
	DS_MAXIMUM,
	DS_THRESHOLD,
	DS_RESET,
	DS_WORDS = DS_RESET + 8
};

const struct machine machine = {
	.ram = 0,
	.orders = 0xe0000000,
	.devices = { 0xe0000000, 0xc0000000 /* PCI */, 0xfec00000, 0xfee00000 /* the APICs */ },
	.alias = 0xffffc90000000000,
	.entry_flags = 0x63,
};

_Alignas(16) char stacks[HOSTILE_VCPUS][STACK_SIZE];
extern const char trampoline[], trampoline_end[], on_nmi[], on_gp[];
void start_cpu(unsigned int id);

/*
 * The other vCPUs go from real mode to long mode in one step, on the VMM's GDT and page tables.
 * WRMSR, RDMSR and RDPMC are each two bytes long, and a fault in one is stepped over.
 */
__asm__(".text; .globl _start, trampoline, trampoline_end, on_nmi, on_gp\n"
	".code16\n"
	"trampoline: lgdtl %cs:1f - trampoline\n"
	"	mov $0x20, %eax; mov %eax, %cr4; mov $0x5000, %eax; mov %eax, %cr3\n"
	"	mov $0xc0000080, %ecx; mov $0x100, %eax; xor %edx, %edx; wrmsr\n"
	"	mov $0x80000031, %eax; mov %eax, %cr0; ljmpl $0x10, $_start\n"
	"1:	.word 0x2f; .long 0x1000\n"
	"trampoline_end:\n"
	".code64\n"
	"_start: mov $0x18, %eax; mov %eax, %ss; mov $1, %eax; cpuid; shr $24, %ebx\n"
	"	mov %ebx, %edi; inc %ebx; shl $13, %ebx; lea stacks(%rbx), %rsp; call start_cpu\n"
	"on_gp:	endbr64; add $8, %rsp; addq $2, (%rsp)\n"
	"on_nmi: iretq\n");
_Static_assert(STACK_SIZE == 1 << 13, "_start shifts by this");

static _Alignas(PAGE) volatile uint64_t roots[HOSTILE_VCPUS][ENTRIES],
	areas[HOSTILE_VCPUS][ENTRIES];
static uint64_t idt[2 * 32];

static void set_gate(size_t vector, const char *code)
{
	uint64_t handler = (uintptr_t)code;

	idt[2 * vector] = (handler & 0xffff) | 0x10UL << 16 | 0x8eUL << 40 | handler >> 16 << 48;
}

void start_cpu(unsigned int id)
{
	const struct __attribute__((packed)) {
		uint16_t limit;
		void *base;
	} idtr = { sizeof(idt) - 1, idt };

	set_gate(2, on_nmi);
	set_gate(13, on_gp);
	__asm__ volatile("lidt %0" : : "m"(idtr) : "memory");
	wrmsr(APIC_BASE, 0xfee00c00 | (id ? 0 : 0x100));
	wrmsr(X2APIC_SVR, 0x1ff);
	wrmsr(X2APIC_LVTPC, LVT_NMI);
	if (id + 1 < HOSTILE_VCPUS) {
		for (ptrdiff_t i = 0; i < trampoline_end - trampoline; i++)
			((volatile char *)at(TRAMPOLINE))[i] = trampoline[i];
		wrmsr(X2APIC_ICR, (id + 1UL) << 32 | ICR_INIT);
		wrmsr(X2APIC_ICR, (id + 1UL) << 32 | ICR_STARTUP | TRAMPOLINE / PAGE);
	}
	misbehave(id);
}

void set_up_cpu(struct cpu *cpu)
{
	volatile uint64_t *root = roots[cpu->id];
	uint64_t cr3;

	__asm__ volatile("mov %%cr3, %0" : "=r"(cr3));
	root[0] = *at(cr3);
	root[(machine.alias >> 39) % ENTRIES] = (uintptr_t)cpu->tables[TOP] | machine.entry_flags;
	__asm__ volatile("mov %0, %%cr3" : : "r"(root) : "memory");
}

/* The guest never touches the alias itself, and the model has no TLB. */
void flush_tlb(void)
{
}

void profile(struct cpu *cpu, uint64_t start, uint64_t size)
{
	volatile uint64_t *area = areas[cpu->id];

	wrmsr(PEBS_ENABLE, 0);
	wrmsr(GLOBAL_CTRL, 0);
	area[DS_BASE] = area[DS_INDEX] = area[DS_THRESHOLD] = start;
	area[DS_MAXIMUM] = start + size;
	area[DS_RESET] = RELOAD;
	wrmsr(DS_AREA, (uintptr_t)area);
	wrmsr(EVTSEL0, LOADS_IN_RING_0);
	wrmsr(PMC0, RELOAD);
	wrmsr(PEBS_ENABLE, 1);
	wrmsr(GLOBAL_CTRL, 1);
}

void toggle(struct cpu *cpu)
{
	wrmsr(PEBS_ENABLE, 0);
	wrmsr(PEBS_ENABLE, 1);
}

/* An area made of old records could send new ones anywhere, so none is put in the arena. */
static uint64_t wild_area(struct cpu *cpu)
{
	uint64_t address = wild_address(cpu);

	return address < HOSTILE_RAM_MIB * MiB ? random_of(&cpu->random, machine.devices) : address;
}

void scribble(struct cpu *cpu)
{
	/* The first of each group: counters, selectors, capabilities and controls */
	static const uint32_t groups[] = { 0xc1, 0x186, 0x309, 0x345, 0x38d, 0x4c1 };
	uint32_t msr = random_of(&cpu->random, groups) + (uint32_t)random_below(&cpu->random, 5);
	uint64_t value = random_edge(&cpu->random);

	switch (random_below(&cpu->random, 10)) {
	case 0:
		wrmsr(DS_AREA, wild_area(cpu));
		break;
	case 1 ... 2:
		wrmsr(PEBS_ENABLE, one_in(&cpu->random, 2) ? value : value % 16);
		break;
	case 3 ... 4:
		areas[cpu->id][DS_BASE + random_below(&cpu->random, DS_WORDS - DS_BASE)] =
			wild_address(cpu);
		break;
	case 5:
		__asm__ volatile("rdmsr" : : "c"(msr) : "rax", "rdx");
		break;
	case 6:
		__asm__ volatile("rdpmc" : : "c"((uint32_t)value) : "rax", "rdx");
		break;
	default:
		wrmsr(msr, value);
	}
}

void spin(struct cpu *cpu)
{
	uint64_t end = __builtin_ia32_rdtsc() + SPIN_CYCLES, index = areas[cpu->id][DS_INDEX];

	while (areas[cpu->id][DS_INDEX] == index && __builtin_ia32_rdtsc() < end)
		;
}
