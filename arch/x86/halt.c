// SPDX-License-Identifier: Apache-2.0
/*
 * Without ACPI a PC cannot turn itself off. Linux then stops each CPU for good: it disables the
 * local APIC, and halts with interrupts masked. KVM makes no exit for that, so the vCPUs are kicked
 * now and then to look.
 */
#include "arch/x86/x86.h"

#define CHECK_PERIOD_NS (500 * NS_PER_MS)
/* With two, all were stopped at one moment, and not merely each at its own. */
#define CHECKS_NEEDED 2

#define APIC_SPIV	  0xf0
#define APIC_SPIV_ENABLED BIT(8)

int halt_watch(struct machine *machine, struct error *err)
{
	machine->kick_period_ns = CHECK_PERIOD_NS;
	return 0;
}

/* A CPU that waits for a paravirtual lock also halts with interrupts masked, but keeps its APIC. */
static bool is_stopped(const struct kvm_vcpu *vcpu)
{
	struct kvm_lapic_state apic = { 0 };
	struct kvm_mp_state state = { 0 };
	struct error unused;

	if (vcpu->run->if_flag || kvm_call(vcpu->fd, KVM_GET_MP_STATE, &state, &unused) < 0)
		return false;
	if (state.mp_state != KVM_MP_STATE_HALTED)
		return state.mp_state != KVM_MP_STATE_RUNNABLE;
	return kvm_call(vcpu->fd, KVM_GET_LAPIC, &apic, &unused) == 0 &&
	       !(load_le(apic.regs + APIC_SPIV, 4) & APIC_SPIV_ENABLED);
}

bool halt_is_final(struct machine *machine, const struct kvm_vcpu *vcpu)
{
	_Atomic uint8_t *checks = machine->arch->stopped_checks;

	if (!machine->kick_period_ns)
		return false;
	checks[vcpu->id] =
		is_stopped(vcpu) ? (uint8_t)min_u64(checks[vcpu->id] + 1U, CHECKS_NEEDED) : 0;
	for (unsigned int id = 0; id < machine->config->cpus; id++) {
		if (checks[id] < CHECKS_NEEDED)
			return false;
	}
	return true;
}
