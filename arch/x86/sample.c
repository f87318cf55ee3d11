// SPDX-License-Identifier: Apache-2.0
/* Reads a vCPU for a sample. */
#include "arch/x86/unwind.h"
#include "arch/x86/x86.h"

const uint64_t arch_sample_registers = KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS;

int arch_sample(const struct machine *machine, const struct kvm_vcpu *vcpu, cpu_sample_fn *take,
		void *opaque, struct error *err)
{
	struct kvm_mp_state activity = { KVM_MP_STATE_RUNNABLE };
	const struct kvm_run *run = vcpu->run;
	struct kvm_sregs sregs = run->s.regs.sregs;
	struct kvm_regs regs = run->s.regs.regs;
	struct x86_context context;
	struct cpu_sample sample;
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
	take(opaque, &sample);
	return 0;
}
