// SPDX-License-Identifier: Apache-2.0
/* A vCPU's registers by name, and its translation tables. */
#include "arch/arm64/arm64.h"
#include "arch/arm64/mmu.h"
#include "arch/arm64/sysregs.h"

#define SVE_SLICE_SIZE 256

#define TCR_T0SZ GENMASK(5, 0)
#define TCR_T1SZ GENMASK(21, 16)

/* With KPTI, user space runs on an odd ASID and on a root two pages below the kernel's. */
#define TTBR_ODD_ASID	   BIT(48)
#define KPTI_ROOT_DISTANCE 2

enum source {
	BY_ID,
	CURRENT_SP,
	VECTOR,	  /* .place is its number */
	PAC_MASK, /* .place is 1 for the upper half of the addresses */
};

#define FP_REG(name, size)                           \
	(KVM_REG_ARM64 | (size) | KVM_REG_ARM_CORE | \
	 offsetof(struct kvm_regs, fp_regs.name) / sizeof(uint32_t))

/* clang-format off */
#define X(n)		  { "x" #n, 8, .place = CORE_REG(regs.regs[n]) }
#define V(n)		  { "v" #n, 16, VECTOR, .place = (n) }
#define SYSTEM(name, id)  { name, 8, .place = (id) }

const struct cpu_register arch_registers[] = {
	X(0), X(1), X(2), X(3), X(4), X(5), X(6), X(7), X(8), X(9), X(10), X(11), X(12), X(13),
	X(14), X(15), X(16), X(17), X(18), X(19), X(20), X(21), X(22), X(23), X(24), X(25), X(26),
	X(27), X(28), X(29), X(30),
	{ "sp", 8, CURRENT_SP },
	{ "pc", 8, .place = CORE_REG(regs.pc) },
	{ "cpsr", 4, .place = CORE_REG(regs.pstate) },
	V(0), V(1), V(2), V(3), V(4), V(5), V(6), V(7), V(8), V(9), V(10), V(11), V(12), V(13),
	V(14), V(15), V(16), V(17), V(18), V(19), V(20), V(21), V(22), V(23), V(24), V(25), V(26),
	V(27), V(28), V(29), V(30), V(31),
	{ "fpsr", 4, .place = FP_REG(fpsr, KVM_REG_SIZE_U32) },
	{ "fpcr", 4, .place = FP_REG(fpcr, KVM_REG_SIZE_U32) },
	{ "pauth_dmask", 8, PAC_MASK },
	{ "pauth_cmask", 8, PAC_MASK },
	{ "pauth_dmask_high", 8, PAC_MASK, .place = 1 },
	{ "pauth_cmask_high", 8, PAC_MASK, .place = 1 },
	SYSTEM("sp_el0", CORE_REG(regs.sp)),
	SYSTEM("sp_el1", CORE_REG(sp_el1)),
	SYSTEM("elr_el1", ELR_EL1),
	SYSTEM("spsr_el1", SPSR_EL1),
	SYSTEM("esr_el1", ESR_EL1),
	SYSTEM("far_el1", ARM64_SYS_REG(3, 0, 6, 0, 0)),
	SYSTEM("vbar_el1", VBAR_EL1),
	SYSTEM("sctlr_el1", SCTLR_EL1),
	SYSTEM("cpacr_el1", ARM64_SYS_REG(3, 0, 1, 0, 2)),
	SYSTEM("tcr_el1", TCR_EL1),
	SYSTEM("ttbr0_el1", TTBR0_EL1),
	SYSTEM("ttbr1_el1", TTBR1_EL1),
	SYSTEM("mair_el1", ARM64_SYS_REG(3, 0, 10, 2, 0)),
	SYSTEM("contextidr_el1", ARM64_SYS_REG(3, 0, 13, 0, 1)),
	SYSTEM("tpidr_el1", ARM64_SYS_REG(3, 0, 13, 0, 4)),
	SYSTEM("tpidr_el0", ARM64_SYS_REG(3, 3, 13, 0, 2)),
	SYSTEM("tpidrro_el0", ARM64_SYS_REG(3, 3, 13, 0, 3)),
	SYSTEM("midr_el1", MIDR_EL1),
	SYSTEM("mpidr_el1", MPIDR_EL1),
	{ NULL },
};

const char *const arch_core_registers[] = {
	"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
	"x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
	"x27", "x28", "x29", "x30", "sp", "pc", "cpsr", NULL,
};
/* clang-format on */

/* With SVE, KVM shows a vector only as the low end of a Z register. */
static uint64_t vector_id(const struct machine *machine, uint64_t number)
{
	if (machine->arch->cpu_type.features[0] & 1U << KVM_ARM_VCPU_SVE)
		return KVM_REG_ARM64_SVE_ZREG(number, 0U);
	return FP_REG(vregs, KVM_REG_SIZE_U128) + number * (16 / sizeof(uint32_t));
}

/* Read the whole of KVM's register into @bytes, and leave in @request how to write it back. */
static int fetch(const struct machine *machine, const struct kvm_vcpu *vcpu,
		 const struct cpu_register *reg, struct kvm_one_reg *request, void *bytes,
		 struct error *err)
{
	uint64_t pstate;
	int ret = 0;

	*request = (struct kvm_one_reg){ reg->place, (uintptr_t)bytes };
	if (reg->source == VECTOR)
		request->id = vector_id(machine, reg->place);
	if (reg->source == CURRENT_SP) {
		ret = cpu_get_register(vcpu, CORE_REG(regs.pstate), &pstate, err);
		request->id = (pstate & PSR_MODE_MASK) == PSR_MODE_EL1h ? CORE_REG(sp_el1) :
									  CORE_REG(regs.sp);
	}
	return ret ?: kvm_call(vcpu->fd, KVM_GET_ONE_REG, request, err);
}

/* The bits of a pointer that may hold a signature: those that the tables do not translate. */
static int get_pac_mask(const struct kvm_vcpu *vcpu, bool upper, void *value, struct error *err)
{
	uint64_t tcr;
	int ret = cpu_get_register(vcpu, TCR_EL1, &tcr, err);
	uint64_t unused = upper ? FIELD_GET(TCR_T1SZ, tcr) : FIELD_GET(TCR_T0SZ, tcr);

	store_le(value, 8, ~(UINT64_MAX >> unused) & ~BIT(55));
	return ret;
}

int arch_get_register(const struct machine *machine, const struct kvm_vcpu *vcpu,
		      const struct cpu_register *reg, void *value, struct error *err)
{
	uint8_t bytes[SVE_SLICE_SIZE] = { 0 };
	struct kvm_one_reg request;
	int ret;

	if (reg->source == PAC_MASK)
		return get_pac_mask(vcpu, reg->place, value, err);
	ret = fetch(machine, vcpu, reg, &request, bytes, err);
	memcpy(value, bytes, reg->size);
	return ret;
}

int arch_set_register(const struct machine *machine, const struct kvm_vcpu *vcpu,
		      const struct cpu_register *reg, const void *value, struct error *err)
{
	uint8_t bytes[SVE_SLICE_SIZE] = { 0 };
	struct kvm_one_reg request;
	int ret;

	if (reg->source == PAC_MASK)
		return error_set(err, -EINVAL, "it follows from tcr_el1");
	ret = fetch(machine, vcpu, reg, &request, bytes, err);
	memcpy(bytes, value, reg->size);
	return ret ?: kvm_call(vcpu->fd, KVM_SET_ONE_REG, &request, err);
}

int arch_core_note(const struct kvm_vcpu *vcpu, struct core_note *note, struct error *err)
{
	return 0;
}

bool arch_find_table(const void *opaque, uint64_t address, struct page_table *table)
{
	const struct cpu_mmu *mmu = opaque;
	const struct arm64_mmu registers = { mmu->controls[0], mmu->controls[1], mmu->roots[0],
					     mmu->roots[1] };

	return arm64_page_table(&registers, address, table);
}

int arch_read_mmu(const struct machine *machine, const struct kvm_vcpu *vcpu, struct cpu_mmu *mmu,
		  struct error *err)
{
	struct page_table upper;
	int ret;

	*mmu = (struct cpu_mmu){ &machine->memory };
	ret = cpu_get_register(vcpu, SCTLR_EL1, &mmu->controls[0], err);
	ret = ret ?: cpu_get_register(vcpu, TCR_EL1, &mmu->controls[1], err);
	ret = ret ?: cpu_get_register(vcpu, TTBR0_EL1, &mmu->roots[0], err);
	ret = ret ?: cpu_get_register(vcpu, TTBR1_EL1, &mmu->roots[1], err);
	ret = ret ?: cpu_get_register(vcpu, VBAR_EL1, &mmu->vectors, err);
	if ((mmu->roots[1] & TTBR_ODD_ASID) && arch_find_table(mmu, UINT64_MAX, &upper))
		mmu->hidden_root = mmu->roots[1] + KPTI_ROOT_DISTANCE * BIT(upper.page_shift);
	return ret;
}

size_t arch_list_tables(const struct cpu_mmu *mmu, uint64_t starts[CPU_MMU_MAX_PARTS])
{
	struct page_table upper;

	starts[0] = 0;
	if (!arch_find_table(mmu, UINT64_MAX, &upper))
		return 1;
	starts[1] = GENMASK(63, upper.va_bits);
	return 2;
}
