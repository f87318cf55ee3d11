// SPDX-License-Identifier: Apache-2.0
/* Reads a vCPU for a sample. */
#include "arch/x86/unwind.h"
#include "arch/x86/x86.h"

#define CR0_PG	 BIT(31)
#define EFER_LMA BIT(10)

#define PAGE_FAULT_VECTOR 14
#define GATE_SIZE	  16

struct stopped_cpu {
	const struct kvm_regs *regs;
	const struct kvm_sregs *sregs;
	const struct virtual_memory *view;
};

const uint64_t arch_sample_registers = KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS;

/* A gate of a 64-bit IDT has the handler's address in three pieces. */
static bool read_page_fault_handler(const struct stopped_cpu *cpu, uint64_t *address)
{
	const uint64_t offset = (uint64_t)PAGE_FAULT_VECTOR * GATE_SIZE;
	uint8_t gate[GATE_SIZE];

	if (!(cpu->sregs->efer & EFER_LMA) || cpu->sregs->idt.limit < offset ||
	    !virtual_read(cpu->view, cpu->sregs->idt.base + offset, gate, sizeof(gate)))
		return false;
	*address = load_le(gate, 2) | load_le(gate + 6, 6) << 16;
	return true;
}

static bool read_register(const void *opaque, unsigned int number, uint64_t *value)
{
	const struct stopped_cpu *cpu = opaque;
	const struct kvm_regs *r = cpu->regs;
	const uint64_t by_number[] = { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
				       r->rbp, r->rsp, r->r8,  r->r9,  r->r10, r->r11,
				       r->r12, r->r13, r->r14, r->r15 };

	if (number == CPU_VECTORS)
		return read_page_fault_handler(cpu, value);
	if (number >= ARRAY_SIZE(by_number))
		return false;
	*value = by_number[number];
	return true;
}

bool arch_walk_tables(const struct guest_memory *memory, uint64_t paging, uint64_t table,
		      uint64_t address, uint64_t *gpa)
{
	const struct x86_mmu mmu = { memory, CR0_PG, table, paging, EFER_LMA };
	struct page_table tables;

	return x86_page_table(&mmu, address, &tables) &&
	       page_table_translate(&tables, memory, address, gpa);
}

int arch_sample(const struct machine *machine, const struct kvm_vcpu *vcpu, cpu_sample_fn *take,
		void *opaque, struct error *err)
{
	struct kvm_mp_state activity = { KVM_MP_STATE_RUNNABLE };
	const struct kvm_run *run = vcpu->run;
	struct kvm_sregs sregs = run->s.regs.sregs;
	struct kvm_regs regs = run->s.regs.regs;
	struct x86_context context;
	struct cpu_sample sample;
	const struct stopped_cpu cpu = { &regs, &sregs, &sample.view };
	int ret = 0;

	if (!(run->kvm_valid_regs & KVM_SYNC_X86_REGS))
		ret = kvm_call(vcpu->fd, KVM_GET_REGS, &regs, err);
	if (!(run->kvm_valid_regs & KVM_SYNC_X86_SREGS))
		ret = ret ?: kvm_call(vcpu->fd, KVM_GET_SREGS, &sregs, err);
	if (ret == 0 && sregs.ss.dpl == 0)
		ret = kvm_call(vcpu->fd, KVM_GET_MP_STATE, &activity, err);
	if (ret < 0)
		return ret;

	context = (struct x86_context){
		.mmu = { &machine->memory, sregs.cr0, sregs.cr3, sregs.cr4, sregs.efer },
		.rip = regs.rip,
		.rsp = regs.rsp,
		.rbp = regs.rbp,
		.user = sregs.ss.dpl != 0,
		.is_64 = sregs.cs.l,
		.halted = activity.mp_state != KVM_MP_STATE_RUNNABLE,
	};
	x86_unwind(&context, &sample);
	sample.registers = (struct cpu_registers){ read_register, &cpu };
	take(opaque, &sample);
	return 0;
}
