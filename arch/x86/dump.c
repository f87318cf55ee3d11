// SPDX-License-Identifier: Apache-2.0
/* The state of a vCPU that KVM cannot run, for an error message. */
#include "arch/x86/x86.h"

#define MAX_INSTRUCTION_SIZE 15

static void dump_registers(const struct kvm_regs *regs, const struct kvm_sregs *sregs,
			   struct error *err)
{
	const struct {
		const char *name;
		unsigned long long value;
	} all[] = {
		{ "rip", regs->rip },	      { "rsp", regs->rsp },  { "flags", regs->rflags },
		{ "rax", regs->rax },	      { "rbx", regs->rbx },  { "rcx", regs->rcx },
		{ "rdx", regs->rdx },	      { "rsi", regs->rsi },  { "rdi", regs->rdi },
		{ "rbp", regs->rbp },	      { "r8", regs->r8 },    { "r9", regs->r9 },
		{ "r10", regs->r10 },	      { "r11", regs->r11 },  { "r12", regs->r12 },
		{ "r13", regs->r13 },	      { "r14", regs->r14 },  { "r15", regs->r15 },
		{ "cr0", sregs->cr0 },	      { "cr2", sregs->cr2 }, { "cr3", sregs->cr3 },
		{ "cs", sregs->cs.selector }, { "cr4", sregs->cr4 }, { "efer", sregs->efer },
	};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		error_append(err, "%s%5s %016llx", i % 3 ? " " : "\n", all[i].name, all[i].value);
}

static void dump_code(const struct machine *machine, const struct kvm_vcpu *vcpu, uint64_t address,
		      struct error *err)
{
	error_append(err, "\n code");
	for (unsigned int i = 0; i < MAX_INSTRUCTION_SIZE; i++) {
		struct kvm_translation where = { .linear_address = address + i };
		uint8_t byte;

		if (kvm_ioctl(vcpu->fd, KVM_TRANSLATE, &where) < 0 || !where.valid ||
		    guest_memory_read(&machine->memory, where.physical_address, &byte, 1) < 0) {
			error_append(err, " (not in RAM)");
			return;
		}
		error_append(err, " %02x", byte);
	}
}

void cpu_dump(const struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	struct kvm_sregs sregs = { 0 };
	struct kvm_regs regs = { 0 };

	if (kvm_ioctl(vcpu->fd, KVM_GET_REGS, &regs) < 0 ||
	    kvm_ioctl(vcpu->fd, KVM_GET_SREGS, &sregs) < 0)
		return;
	dump_registers(&regs, &sregs, err);
	dump_code(machine, vcpu, sregs.cs.l ? regs.rip : (uint32_t)(sregs.cs.base + regs.rip), err);
}
