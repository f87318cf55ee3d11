// SPDX-License-Identifier: Apache-2.0
/* Reads a vCPU for a sample. KVM hands its registers out one at a time. */
#include "arch/arm64/arm64.h"
#include "arch/arm64/unwind.h"

#define SCTLR_EL1 ARM64_SYS_REG(3, 0, 1, 0, 0)
#define TTBR0_EL1 ARM64_SYS_REG(3, 0, 2, 0, 0)
#define TTBR1_EL1 ARM64_SYS_REG(3, 0, 2, 0, 1)
#define TCR_EL1	  ARM64_SYS_REG(3, 0, 2, 0, 2)

const uint64_t arch_sample_registers = 0;

int arch_sample(const struct machine *machine, const struct kvm_vcpu *vcpu, cpu_sample_fn *take,
		void *opaque, struct error *err)
{
	struct kvm_mp_state activity = { KVM_MP_STATE_RUNNABLE };
	struct arm64_context context = { .memory = &machine->memory };
	struct cpu_sample sample;
	int ret = cpu_get_register(vcpu, CORE_REG(regs.pstate), &context.pstate, err);

	ret = ret ?: cpu_get_register(vcpu, CORE_REG(regs.pc), &context.pc, err);
	ret = ret ?: cpu_get_register(vcpu, CORE_REG(regs.regs[29]), &context.fp, err);
	ret = ret ?: cpu_get_register(vcpu, CORE_REG(regs.regs[30]), &context.lr, err);
	ret = ret ?: cpu_get_register(vcpu, SCTLR_EL1, &context.mmu.sctlr, err);
	ret = ret ?: cpu_get_register(vcpu, TCR_EL1, &context.mmu.tcr, err);
	ret = ret ?: cpu_get_register(vcpu, TTBR0_EL1, &context.mmu.ttbr0, err);
	if (!arm64_is_user(context.pstate) || (context.pc & BIT(55)))
		ret = ret ?: cpu_get_register(vcpu, TTBR1_EL1, &context.mmu.ttbr1, err);
	if (!arm64_is_user(context.pstate))
		ret = ret ?: kvm_call(vcpu->fd, KVM_GET_MP_STATE, &activity, err);
	if (ret < 0)
		return ret;

	context.powered_off = activity.mp_state != KVM_MP_STATE_RUNNABLE;
	arm64_unwind(&context, &sample);
	take(opaque, &sample);
	return 0;
}
