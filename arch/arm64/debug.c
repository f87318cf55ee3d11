// SPDX-License-Identifier: Apache-2.0
/*
 * Breakpoints and steps, after chapter D2 of the Arm ARM. KVM leaves two things to us here that it
 * does itself on x86.
 *
 * Once any debugging is on, every BRK leaves the guest, and Linux has thousands of its own: WARN(),
 * BUG() and kprobes. There is no request that gives one back, so we take the exception by hand.
 *
 * Nor can KVM keep interrupts from a vCPU that steps, and after any pause its timer's is pending.
 * So we mask them in PSTATE for that one instruction, and afterwards hide that we did.
 */
#include "arch/arm64/arm64.h"
#include "arch/arm64/sysregs.h"

#define ESR_EC	      GENMASK(31, 26)
#define EC_BREAKPOINT 0x30
#define EC_STEP	      0x32
#define EC_WATCHPOINT 0x34

/* DBGBCR and DBGWCR */
#define DBG_E		BIT(0)
#define DBG_EL0_AND_EL1 GENMASK(2, 1)
#define DBG_LSC_LOAD	BIT(3)
#define DBG_LSC_STORE	BIT(4)
#define DBG_BAS		GENMASK(12, 5)
#define BAS_A64		0xf

#define SCTLR_SPAN  BIT(23)
#define SCTLR_DSSBS BIT(44)

#define PSTATE_NZCV GENMASK(31, 28)
#define PSTATE_DAIF GENMASK(9, 6)
#define PSTATE_IF   GENMASK(7, 6)

/* Offsets from VBAR_EL1, of the synchronous exceptions */
#define VECTOR_EL1T    0x000
#define VECTOR_EL1H    0x200
#define VECTOR_AARCH64 0x400
#define VECTOR_AARCH32 0x600
#define VECTOR_SIZE    0x80
#define VECTORS_SIZE   0x800

#define INSTRUCTION_SIZE 4
#define RT		 GENMASK(4, 0)
#define XZR		 31
#define MRS_DAIF	 0xd53b4220U
#define MSR_DAIF	 0xd51b4220U
#define MSR_DAIFSET	 0xd50340dfU /* and DAIFClr, with bit 5 */
#define MSR_DAIFSET_MASK 0xfffff0dfU
#define MSR_IMMEDIATE	 GENMASK(11, 8)
#define ERET		 0xd69f03e0U /* and its forms that authenticate */
#define ERET_MASK	 0xfffff3e0U

#define PAD_ADDRESS(address) ((address) << 8) /* so that a tag in its top byte does not count */

const struct trap_instruction arch_trap = { 4, { 0x00, 0x00, 0x20, 0xd4 } }; /* BRK #0 */
const bool arch_watches_after = false;
/* Before version 14, gdb cannot follow a kernel's signed return addresses. */
const char arch_debug_arguments[] = "arm64.nopauth";

const uint64_t arch_debug_ioctls[] = { KVM_SET_GUEST_DEBUG, KVM_SET_ONE_REG, KVM_CHECK_EXTENSION };
const size_t arch_nr_debug_ioctls = ARRAY_SIZE(arch_debug_ioctls);

int arch_debug_check(const struct machine *machine, const struct debug_setup *setup,
		     struct error *err)
{
	unsigned int max_breakpoints = kvm_capability(&machine->kvm, KVM_CAP_GUEST_DEBUG_HW_BPS);
	unsigned int max_watchpoints = kvm_capability(&machine->kvm, KVM_CAP_GUEST_DEBUG_HW_WPS);
	size_t nr_breakpoints = 0;

	max_breakpoints = (unsigned int)min_u64(max_breakpoints, KVM_ARM_MAX_DBG_REGS);
	max_watchpoints = (unsigned int)min_u64(max_watchpoints, KVM_ARM_MAX_DBG_REGS);
	for (size_t i = 0; i < setup->nr_slots; i++)
		nr_breakpoints += setup->slots[i].kind == SLOT_EXECUTE;
	if (nr_breakpoints <= max_breakpoints &&
	    setup->nr_slots - nr_breakpoints <= max_watchpoints)
		return 0;
	return error_set(
		err, -ENOSPC,
		"this CPU has only %u hardware breakpoints, and %u watchpoints of 8 bytes\n"
		"remove another",
		max_breakpoints, max_watchpoints);
}

static uint64_t watch_control(const struct debug_slot *slot)
{
	return DBG_E | DBG_EL0_AND_EL1 | (slot->kind == SLOT_WRITE ? 0 : DBG_LSC_LOAD) |
	       (slot->kind == SLOT_READ ? 0 : DBG_LSC_STORE) |
	       FIELD_PREP(DBG_BAS, (BIT(slot->size) - 1) << slot->address % 8);
}

int arch_debug_apply(const struct kvm_vcpu *vcpu, const struct debug_setup *setup, bool step,
		     struct error *err)
{
	struct kvm_guest_debug debug = { 0 };
	size_t nr_breakpoints = 0, nr_watchpoints = 0;
	/* Only this makes Linux 6.12 forget a step that a kick has cut short. */
	int ret = kvm_call(vcpu->fd, KVM_SET_GUEST_DEBUG, &debug, err);

	if (ret < 0 || (!step && !setup->has_traps && !setup->nr_slots))
		return ret;
	/* The debug registers are taken even if none is needed, or the guest's would stop us. */
	debug.control = KVM_GUESTDBG_ENABLE | KVM_GUESTDBG_USE_SW_BP | KVM_GUESTDBG_USE_HW |
			(step ? KVM_GUESTDBG_SINGLESTEP : 0);
	for (size_t i = 0; i < setup->nr_slots; i++) {
		const struct debug_slot *slot = &setup->slots[i];

		if (slot->kind == SLOT_EXECUTE) {
			debug.arch.dbg_bvr[nr_breakpoints] = slot->address;
			debug.arch.dbg_bcr[nr_breakpoints++] =
				DBG_E | DBG_EL0_AND_EL1 | FIELD_PREP(DBG_BAS, BAS_A64);
		} else {
			debug.arch.dbg_wvr[nr_watchpoints] = align_down(slot->address, 8);
			debug.arch.dbg_wcr[nr_watchpoints++] = watch_control(slot);
		}
	}
	return kvm_call(vcpu->fd, KVM_SET_GUEST_DEBUG, &debug, err);
}

/* FAR_EL2 can be anywhere in the access, which may be far wider than what is watched. */
static size_t nearest_slot(const struct debug_setup *setup, bool is_breakpoint, uint64_t address)
{
	uint64_t at = PAD_ADDRESS(address), least = UINT64_MAX;
	size_t nearest = 0;

	for (size_t i = 0; i < setup->nr_slots; i++) {
		const struct debug_slot *slot = &setup->slots[i];
		uint64_t first = PAD_ADDRESS(slot->address);
		uint64_t last = PAD_ADDRESS(slot->address + slot->size - 1);
		uint64_t distance = at < first ? first - at : at - min_u64(at, last);

		if ((slot->kind == SLOT_EXECUTE) == is_breakpoint && distance < least) {
			least = distance;
			nearest = i;
		}
	}
	return nearest;
}

bool arch_is_debug_exit(const struct kvm_vcpu *vcpu)
{
	return vcpu->run->exit_reason == KVM_EXIT_DEBUG;
}

int arch_debug_read_exit(const struct kvm_vcpu *vcpu, const struct debug_setup *setup,
			 struct debug_exit *exit, struct error *err)
{
	const struct kvm_debug_exit_arch *debug = &vcpu->run->debug.arch;
	uint64_t class = FIELD_GET(ESR_EC, debug->hsr);
	int ret = cpu_get_register(vcpu, CORE_REG(regs.pc), &exit->pc, err);

	exit->cause = class == EC_STEP ? DEBUG_EXIT_STEP : DEBUG_EXIT_TRAP;
	if (class == EC_BREAKPOINT || class == EC_WATCHPOINT) {
		exit->cause = DEBUG_EXIT_SLOT;
		exit->slot = nearest_slot(setup, class == EC_BREAKPOINT,
					  class == EC_BREAKPOINT ? exit->pc : debug->far);
	}
	return ret;
}

static uint64_t vector_offset(uint64_t pstate)
{
	if (pstate & PSR_MODE32_BIT)
		return VECTOR_AARCH32;
	if ((pstate & PSR_MODE_MASK) == PSR_MODE_EL0t)
		return VECTOR_AARCH64;
	return (pstate & PSR_MODE_MASK) == PSR_MODE_EL1h ? VECTOR_EL1H : VECTOR_EL1T;
}

/* AArch64.TakeException(), for a guest that has neither MTE nor FEAT_NMI */
static uint64_t pstate_in_handler(uint64_t pstate, uint64_t sctlr)
{
	return (pstate & (PSTATE_NZCV | PSR_DIT_BIT | PSR_PAN_BIT)) | PSTATE_DAIF | PSR_MODE_EL1h |
	       (sctlr & SCTLR_SPAN ? 0 : PSR_PAN_BIT) | (sctlr & SCTLR_DSSBS ? PSR_SSBS_BIT : 0);
}

int arch_debug_forward(const struct kvm_vcpu *vcpu, const struct debug_setup *setup, bool step,
		       struct error *err)
{
	uint32_t syndrome = vcpu->run->debug.arch.hsr;
	uint64_t pc, pstate = 0, sctlr = 0, vectors = 0;
	int ret;

	/* KVM lets the guest take no steps of its own meanwhile. */
	if (FIELD_GET(ESR_EC, syndrome) == EC_STEP)
		return 0;
	ret = cpu_get_register(vcpu, CORE_REG(regs.pc), &pc, err);
	ret = ret ?: cpu_get_register(vcpu, CORE_REG(regs.pstate), &pstate, err);
	ret = ret ?: cpu_get_register(vcpu, SCTLR_EL1, &sctlr, err);
	ret = ret ?: cpu_get_register(vcpu, VBAR_EL1, &vectors, err);
	ret = ret ?: cpu_set_register(vcpu, ESR_EL1, syndrome, err);
	ret = ret ?: cpu_set_register(vcpu, ELR_EL1, pc, err);
	ret = ret ?: cpu_set_register(vcpu, SPSR_EL1, pstate, err);
	pc = align_down(vectors, VECTORS_SIZE) + vector_offset(pstate);
	pstate = pstate_in_handler(pstate, sctlr);
	ret = ret ?: cpu_set_register(vcpu, CORE_REG(regs.pstate), pstate, err);
	return ret ?: cpu_set_register(vcpu, CORE_REG(regs.pc), pc, err);
}

int arch_step_begin(const struct kvm_vcpu *vcpu, struct debug_step *step, struct error *err)
{
	int ret = cpu_get_register(vcpu, CORE_REG(regs.pc), &step->pc, err);

	ret = ret ?: cpu_get_register(vcpu, CORE_REG(regs.pstate), &step->flags, err);
	return ret ?: cpu_set_register(vcpu, CORE_REG(regs.pstate), step->flags | PSTATE_IF, err);
}

/* Which of PSTATE's I and F @instruction gives a value of its own */
static uint64_t masks_written(uint32_t instruction)
{
	uint64_t immediate = FIELD_GET(MSR_IMMEDIATE, instruction);

	if ((instruction & ~RT) == MSR_DAIF || (instruction & ERET_MASK) == ERET)
		return PSTATE_IF;
	if ((instruction & MSR_DAIFSET_MASK) == MSR_DAIFSET)
		return FIELD_PREP(PSTATE_IF, immediate);
	return 0;
}

/* Make @bits of the register @id what they were in PSTATE before @step. */
static int put_back(const struct kvm_vcpu *vcpu, uint64_t id, uint64_t bits,
		    const struct debug_step *step, struct error *err)
{
	uint64_t value;
	int ret = cpu_get_register(vcpu, id, &value, err);

	return ret ?: cpu_set_register(vcpu, id, (value & ~bits) | (step->flags & bits), err);
}

int arch_step_end(const struct kvm_vcpu *vcpu, const struct debug_step *step, bool *has_moved,
		  struct error *err)
{
	uint32_t instruction = step->flags & PSR_MODE32_BIT ? 0 : step->instruction;
	uint64_t pc, link = 0, vectors = 0, target = FIELD_GET(RT, instruction);
	uint64_t saved_in = CORE_REG(regs.pstate);
	int ret = cpu_get_register(vcpu, CORE_REG(regs.pc), &pc, err);

	ret = ret ?: cpu_get_register(vcpu, ELR_EL1, &link, err);
	ret = ret ?: cpu_get_register(vcpu, VBAR_EL1, &vectors, err);
	*has_moved = pc != step->pc;
	/* If it has taken an exception, the masks are in the state that it will return to. */
	if (*has_moved && pc - vectors < VECTORS_SIZE && pc % VECTOR_SIZE == 0 &&
	    link - step->pc <= INSTRUCTION_SIZE) {
		saved_in = SPSR_EL1;
		pc = link;
	}
	if (pc == step->pc)
		return ret ?: put_back(vcpu, saved_in, PSTATE_IF, step, err);
	if ((instruction & ~RT) == MRS_DAIF && target != XZR)
		ret = ret   ?:
			      put_back(vcpu, CORE_REG(regs.regs) + target * (8 / sizeof(uint32_t)),
				       PSTATE_IF, step, err);
	return ret ?: put_back(vcpu, saved_in, PSTATE_IF & ~masks_written(instruction), step, err);
}

/* The virtual counter is the whole VM's. It is set back, so for the guest no time has passed. */
int arch_debug_note_time(const struct machine *machine, uint64_t *mark, struct error *err)
{
	return cpu_get_register(machine->vcpus, KVM_REG_ARM_TIMER_CNT, mark, err);
}

int arch_debug_excuse_time(const struct machine *machine, uint64_t mark, struct error *err)
{
	return cpu_set_register(machine->vcpus, KVM_REG_ARM_TIMER_CNT, mark, err);
}
