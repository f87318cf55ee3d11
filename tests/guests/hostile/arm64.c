// SPDX-License-Identifier: Apache-2.0
/* The hostile guest with SPE: an Image that is linked at the start of RAM, this file first. */
#include "guest.h"

#define set(name, value) \
	__asm__ volatile("msr " name ", %0; isb" ::"r"((uint64_t)(value)) : "memory")

#define PMSCR	  "s3_0_c9_c9_0"
#define PMSNEVFR  "s3_0_c9_c9_1"
#define PMSICR	  "s3_0_c9_c9_2"
#define PMSIRR	  "s3_0_c9_c9_3"
#define PMSFCR	  "s3_0_c9_c9_4"
#define PMSEVFR	  "s3_0_c9_c9_5"
#define PMSLATFR  "s3_0_c9_c9_6"
#define PMSIDR	  "s3_0_c9_c9_7"
#define PMBLIMITR "s3_0_c9_c10_0"
#define PMBPTR	  "s3_0_c9_c10_1"
#define PMBSR	  "s3_0_c9_c10_3"

#define PMSCR_E1SPE 2
#define PMBLIMITR_E 1

#define PSCI_CPU_ON 0xc4000003

/* Both halves have 39 bits, 4 KiB pages and cacheable tables. */
#define TCR	     UINT64_C(0x1b5193519)
#define TCR_UPPER    UINT64_C(0x4040bf0000) /* TBI1, half of TG1, EPD1 and T1SZ */
#define MAIR	     0x00ff		    /* 0 is normal memory, and 1 a device */
#define SCTLR_M_C_I  0x30d01805
#define BLOCK_NORMAL 0x701
#define BLOCK_DEVICE 0x405

const struct machine machine = {
	.ram = 0x80000000,
	.orders = 0x20000000,
	.devices = { 0x20000000, 0x08000000 /* GIC */, 0x09000000 /* UART */,
		     0x3f000000 /* PCI */ },
	.alias = 0xffffffd200000000,
	.entry_flags = 0x703,
};

_Alignas(16) char stacks[HOSTILE_VCPUS][STACK_SIZE];
extern const char _start[], vectors[];
void start_cpu(unsigned int id);

/* An exception is an undefined register, and is stepped over. */
__asm__(".text; .globl _start, vectors\n"
	"_start: b 1f; .long 0; .quad 0, 0x400000, 0, 0, 0, 0; .ascii \"ARM\\x64\"; .long 0\n"
	"1:	mrs x0, mpidr_el1; and x0, x0, #15\n"
	"	adrp x1, stacks; add x1, x1, :lo12:stacks; add x2, x0, #1; add x1, x1, x2, lsl 13\n"
	"	mov sp, x1; b start_cpu\n"
	".balign 2048\n"
	"vectors: .skip 0x200\n"
	"	str x0, [sp, #-16]!; mrs x0, elr_el1; add x0, x0, #4; msr elr_el1, x0\n"
	"	ldr x0, [sp], #16; eret\n");
_Static_assert(STACK_SIZE == 1 << 13, "_start shifts by this");

static uint64_t limits[HOSTILE_VCPUS];

static void power_on(uint64_t id)
{
	register uint64_t x0 __asm__("x0") = PSCI_CPU_ON, x1 __asm__("x1") = id;
	register const char *x2 __asm__("x2") = _start;

	__asm__ volatile("hvc #0" : "+r"(x0), "+r"(x1), "+r"(x2) : : "x3", "memory");
}

void start_cpu(unsigned int id)
{
	static const _Alignas(PAGE)
		uint64_t identity[ENTRIES] = { BLOCK_DEVICE, 0x40000000 | BLOCK_DEVICE,
					       0x80000000 | BLOCK_NORMAL };

	set("vbar_el1", (uintptr_t)vectors);
	set("mair_el1", MAIR);
	set("tcr_el1", TCR);
	set("ttbr0_el1", (uintptr_t)identity);
	set("sctlr_el1", SCTLR_M_C_I);
	if (id + 1 < HOSTILE_VCPUS)
		power_on(id + 1);
	misbehave(id);
}

void set_up_cpu(struct cpu *cpu)
{
	set("tcr_el1", TCR);
	set("ttbr1_el1", (uintptr_t)cpu->tables[TOP]);
}

void flush_tlb(void)
{
	__asm__ volatile("dsb nshst; tlbi vmalle1; dsb nsh; isb" ::: "memory");
}

void profile(struct cpu *cpu, uint64_t start, uint64_t size)
{
	limits[cpu->id] = ((start + size) & -PAGE) | PMBLIMITR_E;
	set(PMBLIMITR, 0);
	set_up_cpu(cpu);
	set(PMSFCR, 0);
	set(PMSIRR, 256);
	set(PMSICR, 0);
	set(PMSCR, PMSCR_E1SPE);
	set(PMBSR, 0);
	set(PMBPTR, start);
	set(PMBLIMITR, limits[cpu->id]);
}

void toggle(struct cpu *cpu)
{
	set(PMBLIMITR, 0);
	set(PMBLIMITR, limits[cpu->id]);
}

void scribble(struct cpu *cpu)
{
	uint64_t value = random_edge(&cpu->random);

	/* clang-format off */
	switch (random_below(&cpu->random, 18)) {
	case 0: set(PMSCR, value); break;
	case 1: set(PMSNEVFR, value); break;
	case 2: set(PMSICR, value); break;
	case 3: set(PMSIRR, value); break;
	case 4: set(PMSFCR, value); break;
	case 5: set(PMSEVFR, value); break;
	case 6: set(PMSLATFR, value); break;
	case 7: set(PMSIDR, value); break;
	case 8: set(PMBSR, value); break;
	case 9 ... 10: set(PMBSR, 0); break;
	case 11 ... 12: set(PMBPTR, wild_address(cpu)); break;
	case 13: set(PMBLIMITR, value); break;
	case 14 ... 15: set(PMBLIMITR, value | PMBLIMITR_E); break;
	/* The VMM reads these two as well. */
	case 16: set("tcr_el1", TCR ^ (value & TCR_UPPER)); break;
	default: set("ttbr1_el1", machine.devices[value % 4]); break;
	}
	/* clang-format on */
}

void spin(struct cpu *cpu)
{
	for (int i = 0; i < 50000; i++)
		__asm__ volatile("");
}
