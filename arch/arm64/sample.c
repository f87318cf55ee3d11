// SPDX-License-Identifier: Apache-2.0
/* Reads a vCPU for a sample. KVM hands its registers out one at a time. */
#include "arch/arm64/arm64.h"
#include "arch/arm64/sysregs.h"
#include "arch/arm64/unwind.h"

#define SCTLR_M	   BIT(0)
#define PSTATE_SPX BIT(0) /* the stack pointer is SP_EL1 */

/* Numbers in DWARF */
#define FRAME_POINTER 29
#define LINK_REGISTER 30
#define STACK_POINTER 31

struct stopped_cpu {
	const struct kvm_vcpu *vcpu;
	const struct arm64_context *context;
};

const uint64_t arch_sample_registers = 0;

static bool read_register(const void *opaque, unsigned int number, uint64_t *value)
{
	const struct stopped_cpu *cpu = opaque;
	struct error unused;
	uint64_t id;

	if (number == FRAME_POINTER || number == LINK_REGISTER) {
		*value = number == FRAME_POINTER ? cpu->context->fp : cpu->context->lr;
		return true;
	}
	if (number == CPU_VECTORS)
		id = VBAR_EL1;
	else if (number == STACK_POINTER)
		id = cpu->context->pstate & PSTATE_SPX ? CORE_REG(sp_el1) : CORE_REG(regs.sp);
	else if (number < FRAME_POINTER)
		id = CORE_REG(regs.regs[0]) + number * (sizeof(uint64_t) / sizeof(uint32_t));
	else
		return false;
	return cpu_get_register(cpu->vcpu, id, value, &unused) == 0;
}

bool arch_walk_tables(const struct guest_memory *memory, uint64_t paging, uint64_t table,
		      uint64_t address, uint64_t *gpa)
{
	const struct arm64_mmu mmu = { SCTLR_M, paging, table, table };
	struct page_table tables;

	return arm64_page_table(&mmu, address, &tables) &&
	       page_table_translate(&tables, memory, address, gpa);
}

int arch_sample(const struct machine *machine, const struct kvm_vcpu *vcpu, cpu_sample_fn *take,
		void *opaque, struct error *err)
{
	struct kvm_mp_state activity = { KVM_MP_STATE_RUNNABLE };
	struct arm64_context context = { .memory = &machine->memory };
	const struct stopped_cpu cpu = { vcpu, &context };
	struct cpu_sample sample;
	int ret = cpu_get_register(vcpu, CORE_REG(regs.pstate), &context.pstate, err);

	ret = ret ?: cpu_get_register(vcpu, CORE_REG(regs.pc), &context.pc, err);
	ret = ret ?: cpu_get_register(vcpu, CORE_REG(regs.regs[29]), &context.fp, err);
	ret = ret ?: cpu_get_register(vcpu, CORE_REG(regs.regs[30]), &context.lr, err);
	ret = ret ?: cpu_get_register(vcpu, SCTLR_EL1, &context.mmu.sctlr, err);
	ret = ret ?: cpu_get_register(vcpu, TCR_EL1, &context.mmu.tcr, err);
	ret = ret ?: cpu_get_register(vcpu, TTBR0_EL1, &context.mmu.ttbr0, err);
	ret = ret ?: cpu_get_register(vcpu, TTBR1_EL1, &context.mmu.ttbr1, err);
	if (!arm64_is_user(context.pstate))
		ret = ret ?: kvm_call(vcpu->fd, KVM_GET_MP_STATE, &activity, err);
	if (ret < 0)
		return ret;

	context.powered_off = activity.mp_state != KVM_MP_STATE_RUNNABLE;
	arm64_unwind(&context, &sample);
	sample.registers = (struct cpu_registers){ read_register, &cpu };
	take(opaque, &sample);
	return 0;
}
