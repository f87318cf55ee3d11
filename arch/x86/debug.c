// SPDX-License-Identifier: Apache-2.0
/* Breakpoints and steps, after the chapter on debugging in the Intel SDM, volume 3. */
#include "arch/x86/x86.h"

#define NR_SLOTS 4

#define DR6_BS	      BIT(14)
#define DR7_FIXED     BIT(10)
#define DR7_G(slot)   BIT(2 * (slot) + 1)
#define DR7_RW(slot)  GENMASK(17 + 4 * (slot), 16 + 4 * (slot))
#define DR7_LEN(slot) GENMASK(19 + 4 * (slot), 18 + 4 * (slot))

const struct trap_instruction arch_trap = { 1, { 0xcc } }; /* INT3 */
const bool arch_watches_after = true;
const char arch_debug_arguments[] = "";

const uint64_t arch_debug_ioctls[] = { KVM_SET_GUEST_DEBUG, KVM_SET_REGS,      KVM_SET_SREGS,
				       KVM_SET_XSAVE,	    KVM_GET_DEBUGREGS, KVM_SET_DEBUGREGS,
				       KVM_KVMCLOCK_CTRL };
const size_t arch_nr_debug_ioctls = ARRAY_SIZE(arch_debug_ioctls);

int arch_debug_check(const struct machine *machine, const struct debug_setup *setup,
		     struct error *err)
{
	for (size_t i = 0; i < setup->nr_slots; i++) {
		if (setup->slots[i].kind == SLOT_READ)
			return error_set(err, -ENOTSUP,
					 "x86-64 cannot watch for reads alone\nwatch every access");
	}
	if (setup->nr_slots <= NR_SLOTS)
		return 0;
	return error_set(err, -ENOSPC,
			 "this CPU has only %d hardware breakpoints and watchpoints of 8 bytes\n"
			 "remove another",
			 NR_SLOTS);
}

static struct kvm_guest_debug describe(const struct debug_setup *setup, bool step)
{
	static const uint8_t kinds[] = { [SLOT_EXECUTE] = 0, [SLOT_WRITE] = 1, [SLOT_ACCESS] = 3 };
	static const uint8_t lengths[] = { [1] = 0, [2] = 1, [4] = 3, [8] = 2 };
	struct kvm_guest_debug debug = { .arch.debugreg[7] = DR7_FIXED };

	for (size_t i = 0; i < setup->nr_slots; i++) {
		const struct debug_slot *slot = &setup->slots[i];

		debug.arch.debugreg[i] = slot->address;
		debug.arch.debugreg[7] |= DR7_G(i) | FIELD_PREP(DR7_RW(i), kinds[slot->kind]) |
					  FIELD_PREP(DR7_LEN(i), lengths[slot->size]);
	}
	debug.control = (setup->has_traps ? KVM_GUESTDBG_USE_SW_BP : 0) |
			(setup->nr_slots ? KVM_GUESTDBG_USE_HW_BP : 0) |
			(step ? KVM_GUESTDBG_SINGLESTEP | KVM_GUESTDBG_BLOCKIRQ : 0);
	debug.control |= debug.control ? KVM_GUESTDBG_ENABLE : 0;
	return debug;
}

int arch_debug_apply(const struct kvm_vcpu *vcpu, const struct debug_setup *setup, bool step,
		     struct error *err)
{
	const struct kvm_guest_debug debug = describe(setup, step);

	return kvm_call(vcpu->fd, KVM_SET_GUEST_DEBUG, &debug, err);
}

/* Where KVM emulates the guest's code, as PVM does a kernel's, it gives up at an INT3. */
static bool is_unemulated(const struct kvm_run *run)
{
	return run->exit_reason == KVM_EXIT_INTERNAL_ERROR &&
	       run->internal.suberror == KVM_INTERNAL_ERROR_EMULATION;
}

bool arch_is_debug_exit(const struct kvm_vcpu *vcpu)
{
	return vcpu->run->exit_reason == KVM_EXIT_DEBUG || is_unemulated(vcpu->run);
}

/* KVM has a #UD ready for the guest, and drops it when the registers are set. */
static int read_unemulated(const struct kvm_vcpu *vcpu, struct debug_exit *exit, struct error *err)
{
	struct kvm_regs regs = { 0 };
	int ret = kvm_call(vcpu->fd, KVM_GET_REGS, &regs, err);

	*exit = (struct debug_exit){ DEBUG_EXIT_TRAP, regs.rip };
	return ret ?: kvm_call(vcpu->fd, KVM_SET_REGS, &regs, err);
}

int arch_debug_read_exit(const struct kvm_vcpu *vcpu, const struct debug_setup *setup,
			 struct debug_exit *exit, struct error *err)
{
	const struct kvm_debug_exit_arch *debug = &vcpu->run->debug.arch;
	/* DR6 may also mark slots that are not enabled. */
	uint64_t hits = debug->dr6 & (BIT(setup->nr_slots) - 1);

	if (is_unemulated(vcpu->run))
		return read_unemulated(vcpu, exit, err);
	*exit = (struct debug_exit){ DEBUG_EXIT_STEP, debug->pc };
	if (debug->exception == BP_VECTOR) {
		exit->cause = DEBUG_EXIT_TRAP;
	} else if (hits) {
		exit->cause = DEBUG_EXIT_SLOT;
		exit->slot = (size_t)__builtin_ctzll(hits);
	}
	return 0;
}

int arch_debug_forward(const struct kvm_vcpu *vcpu, const struct debug_setup *setup, bool step,
		       struct error *err)
{
	const struct kvm_debug_exit_arch *exit = &vcpu->run->debug.arch;
	struct kvm_guest_debug debug = describe(setup, step);
	struct kvm_debugregs registers = { 0 };
	int ret = 0;

	if (exit->exception == BP_VECTOR) {
		debug.control |= KVM_GUESTDBG_INJECT_BP;
	} else {
		debug.control |= KVM_GUESTDBG_INJECT_DB;
		ret = kvm_call(vcpu->fd, KVM_GET_DEBUGREGS, &registers, err);
		registers.dr6 |= exit->dr6 & DR6_BS;
		ret = ret ?: kvm_call(vcpu->fd, KVM_SET_DEBUGREGS, &registers, err);
	}
	return ret ?: kvm_call(vcpu->fd, KVM_SET_GUEST_DEBUG, &debug, err);
}

/* KVM itself keeps interrupts away. */
int arch_step_begin(const struct kvm_vcpu *vcpu, struct debug_step *step, struct error *err)
{
	struct kvm_regs regs = { 0 };
	int ret = kvm_call(vcpu->fd, KVM_GET_REGS, &regs, err);

	step->pc = regs.rip;
	step->flags = regs.rflags;
	return ret;
}

int arch_step_end(const struct kvm_vcpu *vcpu, const struct debug_step *step, bool *has_moved,
		  struct error *err)
{
	struct kvm_regs regs = { 0 };
	int ret = kvm_call(vcpu->fd, KVM_GET_REGS, &regs, err);

	*has_moved = regs.rip != step->pc;
	return ret;
}

int arch_debug_note_time(const struct machine *machine, uint64_t *mark, struct error *err)
{
	*mark = 0;
	return 0;
}

/* The clocks run on, and kvmclock says why. KVM refuses this for a vCPU that does not use that. */
int arch_debug_excuse_time(const struct machine *machine, uint64_t mark, struct error *err)
{
	for (unsigned int i = 0; i < machine->config->cpus; i++)
		kvm_ioctl(machine->vcpus[i].fd, KVM_KVMCLOCK_CTRL, NULL);
	return 0;
}
