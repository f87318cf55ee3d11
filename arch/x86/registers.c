// SPDX-License-Identifier: Apache-2.0
/* A vCPU's registers by name, and its page tables. */
#include <asm/processor-flags.h>

#include "arch/x86/mmu.h"
#include "arch/x86/x86.h"

#define MSR_KERNEL_GS_BASE 0xc0000102

/* The XSAVE area, in section 13.4 of the Intel SDM, volume 1 */
#define XSAVE_ROOM	   (16 * KiB)
#define XSAVE_ST	   32
#define XSAVE_XMM	   160
#define XSAVE_XSTATE_BV	   512
#define XSTATE_X87_AND_SSE 3

/* With page-table isolation, user space runs on a root one page above the kernel's. */
#define CR3_USER_ROOT X86_PAGE_SIZE

enum source {
	GENERAL,
	SPECIAL,
	XSAVE,
	MSR, /* .place is its index, and for the others an offset */
};

union register_file {
	struct kvm_regs general;
	struct kvm_sregs special;
	uint8_t bytes[XSAVE_ROOM];
};

static const struct {
	unsigned long get, set;
} requests[] = {
	[GENERAL] = { KVM_GET_REGS, KVM_SET_REGS },
	[SPECIAL] = { KVM_GET_SREGS, KVM_SET_SREGS },
	[XSAVE] = { KVM_GET_XSAVE, KVM_SET_XSAVE },
};

/* clang-format off */
#define REG(name)	    { #name, 8, GENERAL, 8, offsetof(struct kvm_regs, name) }
#define SREG(name, member)  { name, 8, SPECIAL, 8, offsetof(struct kvm_sregs, member) }
#define SELECTOR(name)	    { #name, 4, SPECIAL, 2, offsetof(struct kvm_sregs, name) + \
			      offsetof(struct kvm_segment, selector) }
#define ST(n)		    { "st" #n, 10, XSAVE, 10, XSAVE_ST + 16 * (n) }
#define XMM(n)		    { "xmm" #n, 16, XSAVE, 16, XSAVE_XMM + 16 * (n) }

const struct cpu_register arch_registers[] = {
	REG(rax), REG(rbx), REG(rcx), REG(rdx), REG(rsi), REG(rdi), REG(rbp), REG(rsp),
	REG(r8), REG(r9), REG(r10), REG(r11), REG(r12), REG(r13), REG(r14), REG(r15), REG(rip),
	{ "eflags", 4, GENERAL, 4, offsetof(struct kvm_regs, rflags) },
	SELECTOR(cs), SELECTOR(ss), SELECTOR(ds), SELECTOR(es), SELECTOR(fs), SELECTOR(gs),
	ST(0), ST(1), ST(2), ST(3), ST(4), ST(5), ST(6), ST(7),
	{ "fctrl", 4, XSAVE, 2, 0 },
	{ "fstat", 4, XSAVE, 2, 2 },
	{ "fiseg", 4, XSAVE, 4, 12 },
	{ "fioff", 4, XSAVE, 4, 8 },
	{ "foseg", 4, XSAVE, 4, 20 },
	{ "fooff", 4, XSAVE, 4, 16 },
	{ "fop", 4, XSAVE, 2, 6 },
	XMM(0), XMM(1), XMM(2), XMM(3), XMM(4), XMM(5), XMM(6), XMM(7),
	XMM(8), XMM(9), XMM(10), XMM(11), XMM(12), XMM(13), XMM(14), XMM(15),
	{ "mxcsr", 4, XSAVE, 4, 24 },
	SREG("fs_base", fs.base),
	SREG("gs_base", gs.base),
	{ "k_gs_base", 8, MSR, 8, MSR_KERNEL_GS_BASE },
	SREG("cr0", cr0),
	SREG("cr2", cr2),
	SREG("cr3", cr3),
	SREG("cr4", cr4),
	SREG("cr8", cr8),
	SREG("efer", efer),
	SREG("gdtr_base", gdt.base),
	SREG("idtr_base", idt.base),
	{ NULL },
};

const char *const arch_core_registers[] = {
	"r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx",
	"rsi", "rdi", "", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es",
	"fs", "gs", NULL,
};
/* clang-format on */

static int fetch(const struct kvm_vcpu *vcpu, const struct cpu_register *reg,
		 union register_file *file, struct error *err)
{
	return kvm_call_named(vcpu->fd, requests[reg->source].get, "KVM refuses", file, err);
}

int arch_get_register(const struct machine *machine, const struct kvm_vcpu *vcpu,
		      const struct cpu_register *reg, void *value, struct error *err)
{
	union register_file file = { .bytes = { 0 } };
	uint64_t msr;
	int ret;

	if (reg->source == MSR) {
		ret = cpu_get_msr(vcpu->fd, (uint32_t)reg->place, &msr, err);
		store_le(value, reg->size, msr);
		return ret;
	}
	ret = fetch(vcpu, reg, &file, err);
	memset(value, 0, reg->size);
	memcpy(value, file.bytes + reg->place, reg->stored_size);
	return ret;
}

int arch_set_register(const struct machine *machine, const struct kvm_vcpu *vcpu,
		      const struct cpu_register *reg, const void *value, struct error *err)
{
	union register_file file = { .bytes = { 0 } };
	int ret;

	if (reg->source == MSR)
		return cpu_set_msr(vcpu, (uint32_t)reg->place, load_le(value, reg->size), err);
	ret = fetch(vcpu, reg, &file, err);
	memcpy(file.bytes + reg->place, value, reg->stored_size);
	/* A part that is marked as unused would be reset. */
	if (reg->source == XSAVE)
		file.bytes[XSAVE_XSTATE_BV] |= XSTATE_X87_AND_SSE;
	return ret   ?:
		       kvm_call_named(vcpu->fd, requests[reg->source].set, "KVM refuses the value",
				      &file, err);
}

/*
 * The note that QEMU writes for a CPU. It tells crash that the core has a note for every CPU,
 * including those that a panic has taken offline; and it is the one place for control registers.
 */
struct qemu_note {
	uint32_t version, size;
	struct kvm_regs general;
	struct qemu_segment {
		uint32_t selector, limit, flags, padding;
		uint64_t base;
	} segments[8], gdt, idt;
	uint64_t cr[5];
	uint64_t kernel_gs_base;
};

/* Its flags are where the upper word of a descriptor has them. */
static struct qemu_segment describe_segment(const struct kvm_segment *segment)
{
	uint64_t flags = FIELD_PREP(GENMASK(11, 8), segment->type) |
			 FIELD_PREP(BIT(12), segment->s) |
			 FIELD_PREP(GENMASK(14, 13), segment->dpl) |
			 FIELD_PREP(BIT(15), segment->present) | FIELD_PREP(BIT(21), segment->l) |
			 FIELD_PREP(BIT(22), segment->db) | FIELD_PREP(BIT(23), segment->g);

	return (struct qemu_segment){ segment->selector, segment->limit, (uint32_t)flags, 0,
				      segment->base };
}

int arch_core_note(const struct kvm_vcpu *vcpu, struct core_note *note, struct error *err)
{
	struct kvm_sregs sregs = { 0 };
	const struct kvm_segment *segments[] = { &sregs.cs, &sregs.ds, &sregs.es,  &sregs.fs,
						 &sregs.gs, &sregs.ss, &sregs.ldt, &sregs.tr };
	int ret = kvm_call(vcpu->fd, KVM_GET_SREGS, &sregs, err);
	struct qemu_note state = {
		.version = 1,
		.size = sizeof(state),
		.gdt = { .limit = sregs.gdt.limit, .base = sregs.gdt.base },
		.idt = { .limit = sregs.idt.limit, .base = sregs.idt.base },
		.cr = { sregs.cr0, 0, sregs.cr2, sregs.cr3, sregs.cr4 },
	};

	_Static_assert(sizeof(state) == 440, "it has QEMU's layout");
	for (size_t i = 0; i < ARRAY_SIZE(segments); i++)
		state.segments[i] = describe_segment(segments[i]);
	ret = ret ?: kvm_call(vcpu->fd, KVM_GET_REGS, &state.general, err);
	ret = ret ?: cpu_get_msr(vcpu->fd, MSR_KERNEL_GS_BASE, &state.kernel_gs_base, err);
	note->name = "QEMU";
	note->size = sizeof(state);
	memcpy(note->bytes, &state, sizeof(state));
	return ret;
}

int arch_read_mmu(const struct machine *machine, const struct kvm_vcpu *vcpu, struct cpu_mmu *mmu,
		  struct error *err)
{
	struct kvm_sregs sregs = { 0 };
	int ret = kvm_call(vcpu->fd, KVM_GET_SREGS, &sregs, err);

	*mmu = (struct cpu_mmu){
		.memory = &machine->memory,
		.controls = { sregs.cr0, sregs.cr4, sregs.efer },
		.roots = { sregs.cr3, sregs.cr3 },
		.hidden_root = sregs.cr3 & CR3_USER_ROOT ? sregs.cr3 - CR3_USER_ROOT : 0,
		.vectors = sregs.idt.base,
	};
	return ret;
}

bool arch_find_table(const void *opaque, uint64_t address, struct page_table *table)
{
	const struct cpu_mmu *mmu = opaque;
	const struct x86_mmu registers = { mmu->memory, mmu->controls[0], mmu->roots[address >> 63],
					   mmu->controls[1], mmu->controls[2] };

	return x86_page_table(&registers, address, table);
}

/* There is a table for each entry of the top level, and half of those are for upper addresses. */
size_t arch_list_tables(const struct cpu_mmu *mmu, uint64_t starts[CPU_MMU_MAX_PARTS])
{
	unsigned int shift = mmu->controls[1] & X86_CR4_LA57 ? 48 : 39;

	for (uint64_t i = 0; i < CPU_MMU_MAX_PARTS; i++)
		starts[i] = (i < CPU_MMU_MAX_PARTS / 2 ? i : i - CPU_MMU_MAX_PARTS) << shift;
	return CPU_MMU_MAX_PARTS;
}
