// SPDX-License-Identifier: Apache-2.0
/* The state of the first vCPU at the kernel's entry. The others wait in KVM for a start-up IPI. */
#include <asm/processor-flags.h>

#include "arch/x86/multiboot.h"
#include "arch/x86/x86.h"

#define EFER_LME BIT(8)
#define EFER_LMA BIT(10)

#define TABLE_SIZE    (4 * KiB)
#define PTE_PRESENT   BIT(0)
#define PTE_WRITABLE  BIT(1)
#define PTE_PAGE_SIZE BIT(7)
/* In this order, from BOOT_PAGE_TABLES */
enum {
	PML5,
	PML4,
	PDPT,
	FIRST_PD,
	NR_TABLES = FIRST_PD + 4
};

/* The first two are what Linux's protocol asks for. */
#define CODE_SELECTOR 0x10
#define DATA_SELECTOR 0x18
#define TSS_SELECTOR  0x20
#define GDT_SIZE      0x30

#define TYPE_CODE     0xb /* readable and accessed */
#define TYPE_DATA     0x3 /* writable and accessed */
#define TYPE_BUSY_TSS 0xb
#define TSS_LIMIT     0x67

static uint64_t table_address(uint64_t table)
{
	return BOOT_PAGE_TABLES + table * TABLE_SIZE;
}

/* Map the first 4 GiB to themselves. */
static void write_page_tables(const struct guest_memory *memory)
{
	uint64_t(*tables)[TABLE_SIZE / 8] =
		guest_memory_writable(memory, BOOT_PAGE_TABLES, NR_TABLES * TABLE_SIZE);
	const uint64_t flags = PTE_PRESENT | PTE_WRITABLE;
	uint64_t address = 0;

	tables[PML5][0] = table_address(PML4) | flags;
	tables[PML4][0] = table_address(PDPT) | flags;
	for (unsigned int pd = FIRST_PD; pd < NR_TABLES; pd++) {
		tables[PDPT][pd - FIRST_PD] = table_address(pd) | flags;
		for (size_t i = 0; i < ARRAY_SIZE(tables[pd]); i++, address += 2 * MiB)
			tables[pd][i] = address | flags | PTE_PAGE_SIZE;
	}
}

/* Write the descriptor of a segment whose base is 0. */
static void write_descriptor(const struct guest_memory *memory, const struct kvm_segment *segment)
{
	uint64_t limit = segment->g ? segment->limit >> 12 : segment->limit;

	store_le(guest_memory_writable(memory, BOOT_GDT + segment->selector, 8), 8,
		 FIELD_PREP(GENMASK(15, 0), limit) | FIELD_PREP(GENMASK(43, 40), segment->type) |
			 FIELD_PREP(BIT(44), segment->s) | FIELD_PREP(BIT(47), segment->present) |
			 FIELD_PREP(GENMASK(51, 48), limit >> 16) |
			 FIELD_PREP(BIT(53), segment->l) | FIELD_PREP(BIT(54), segment->db) |
			 FIELD_PREP(BIT(55), segment->g));
}

static void set_segments(const struct guest_memory *memory, struct kvm_sregs *sregs, bool is_64)
{
	const struct kvm_segment data = {
		.selector = DATA_SELECTOR,
		.limit = UINT32_MAX,
		.type = TYPE_DATA,
		.present = 1,
		.db = 1,
		.s = 1,
		.g = 1,
	};

	sregs->cs = sregs->ds = sregs->es = sregs->fs = sregs->gs = sregs->ss = data;
	sregs->cs.selector = CODE_SELECTOR;
	sregs->cs.type = TYPE_CODE;
	sregs->cs.l = is_64;
	sregs->cs.db = !is_64;
	sregs->tr = (struct kvm_segment){
		.selector = TSS_SELECTOR,
		.limit = TSS_LIMIT,
		.type = TYPE_BUSY_TSS,
		.present = 1,
	};
	sregs->gdt = (struct kvm_dtable){ .base = BOOT_GDT, .limit = GDT_SIZE - 1 };
	sregs->idt = (struct kvm_dtable){ 0 };
	write_descriptor(memory, &sregs->cs);
	write_descriptor(memory, &sregs->ds);
	write_descriptor(memory, &sregs->tr);
}

int entry_prepare(struct machine *machine, enum entry_mode mode, uint64_t address,
		  struct error *err)
{
	struct kvm_regs regs = { .rip = address,
				 .rsp = BOOT_STACK_TOP,
				 .rflags = X86_EFLAGS_FIXED };
	bool is_64 = mode != ENTRY_PVH && mode != ENTRY_MULTIBOOT;
	int fd = machine->vcpus[0].fd;
	struct kvm_sregs sregs = { 0 };
	int ret = kvm_call(fd, KVM_GET_SREGS, &sregs, err);

	if (ret < 0)
		return ret;
	set_segments(&machine->memory, &sregs, is_64);
	sregs.cr0 = X86_CR0_PE | X86_CR0_ET;
	if (!is_64) {
		regs.rax = mode == ENTRY_MULTIBOOT ? MULTIBOOT_LOADER_MAGIC : 0;
		regs.rbx = BOOT_INFO;
	} else {
		regs.rsi = BOOT_INFO;
		write_page_tables(&machine->memory);
		sregs.cr0 |= X86_CR0_NE | X86_CR0_PG;
		sregs.cr3 = table_address(mode == ENTRY_5_LEVEL ? PML5 : PML4);
		sregs.cr4 = X86_CR4_PAE | (mode == ENTRY_5_LEVEL ? X86_CR4_LA57 : 0);
		sregs.efer = EFER_LME | EFER_LMA;
	}
	return kvm_call(fd, KVM_SET_SREGS, &sregs, err) ?: kvm_call(fd, KVM_SET_REGS, &regs, err);
}
