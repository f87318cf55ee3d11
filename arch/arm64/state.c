// SPDX-License-Identifier: Apache-2.0
/* The arm64 machine in a snapshot. */
#include <elf.h>
#include <inttypes.h>

#include "arch/arm64/arm64.h"

const uint32_t arch_elf_machine = EM_AARCH64;

const uint64_t arch_state_ioctls[] = {
	KVM_GET_REG_LIST,    KVM_SET_ONE_REG,	  KVM_GET_MP_STATE,    KVM_SET_MP_STATE,
	KVM_GET_VCPU_EVENTS, KVM_GET_DEVICE_ATTR, KVM_SET_DEVICE_ATTR, KVM_ARM_VCPU_INIT,
};
const size_t arch_nr_state_ioctls = ARRAY_SIZE(arch_state_ioctls);

static uint64_t counter_hz(void)
{
	uint64_t hz;

	__asm__("mrs %0, cntfrq_el0" : "=r"(hz));
	return hz;
}

/* What KVM cannot hide from a guest. It checks the features itself, as their registers are set. */
static void snapshot_identity(const struct machine *machine, struct state_io *io)
{
	uint64_t own = 0, midr, hz;

	if (!io->error)
		state_keep(io, cpu_get_register(machine->vcpus, MIDR_EL1, &own, io->err));
	state_begin(io, "CPID");
	midr = state_value(io, 8, own);
	hz = state_value(io, 8, counter_hz());
	/* A host may have cores of several kinds, and a VM that is rewound knows that. */
	if (midr != own && io->mode == STATE_RESTORE && !machine_is_portable(machine->config))
		state_fail(io, -ENOEXEC,
			   OTHER_CPU ": MIDR %#" PRIx64 ", and this is %#" PRIx64
				     "\n" OTHER_CPU_CURE,
			   midr, own);
	if (hz != counter_hz())
		state_fail(io, -ENOEXEC,
			   OTHER_CPU ": its counter ran at %" PRIu64
				     " Hz, and this one's runs at %" PRIu64 "\n" OTHER_CPU_CURE,
			   hz, counter_hz());
	state_end(io);
}

/*
 * The counters are the whole VM's. A rewind sets them back. A restore moves them on by the time
 * that has passed, as if the guest had been paused, which keeps its wall clock right.
 */
static void snapshot_counters(const struct machine *machine, struct state_io *io)
{
	static const uint64_t ids[] = { KVM_REG_ARM_TIMER_CNT, KVM_REG_ARM_PTIMER_CNT };
	uint64_t advance;

	state_begin(io, "TIME");
	advance = machine_ticks(machine_snapshot_time(io), counter_hz());
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		uint64_t count = 0;

		if (state_is_saving(io))
			state_keep(io, cpu_get_register(machine->vcpus, ids[i], &count, io->err));
		state_u64(io, &count);
		if (state_is_loaded(io))
			state_keep(io, cpu_set_register(machine->vcpus, ids[i], count + advance,
							io->err));
	}
	state_end(io);
}

/* KVM has no way to tell an arm64 guest of a pause. */
void arch_handle_resume(const struct kvm_vcpu *vcpu)
{
}

bool arch_shift_clock(const struct machine *machine, int64_t ns)
{
	uint64_t ticks = machine_ticks((uint64_t)llabs(ns), counter_hz()), count;
	struct error unused;

	return cpu_get_register(machine->vcpus, KVM_REG_ARM_TIMER_CNT, &count, &unused) == 0 &&
	       cpu_set_register(machine->vcpus, KVM_REG_ARM_TIMER_CNT,
				ns < 0 ? count - ticks : count + ticks, &unused) == 0;
}

/*
 * Once a vCPU has run, KVM ignores what we write to the active bit of a timer's interrupt. One that
 * stayed active would never be taken again. Only a reset clears it, and that can unmap all of RAM.
 */
static int end_timer_interrupts(const struct machine *machine, struct error *err)
{
	int ret = 0;

	for (unsigned int i = 0; ret == 0 && i < machine->config->cpus; i++) {
		uint32_t active = 0;

		ret = gic_get_active(machine, &machine->vcpus[i], &active, err);
		if (active & (BIT(VIRT_TIMER_INTID) | BIT(PHYS_TIMER_INTID)))
			ret = cpu_reset(machine, &machine->vcpus[i], err);
	}
	return ret;
}

void arch_snapshot(struct machine *machine, struct state_io *io)
{
	if (io->mode == STATE_REWIND)
		state_keep(io, end_timer_interrupts(machine, io->err));
	snapshot_identity(machine, io);
	snapshot_counters(machine, io);
	for (unsigned int i = 0; i < machine->config->cpus; i++)
		cpu_snapshot(machine, &machine->vcpus[i], io);
	gic_snapshot(machine, io);
	pl031_snapshot(&machine->arch->rtc, io);
	pl061_snapshot(&machine->arch->gpio, io);
}

/* Setting SPE's registers has revoked the limit, so KVM asks for pins before it enters the guest.
 */
int arch_handle_load(struct machine *machine, struct kvm_vcpu *vcpu, struct error *err)
{
	if (machine->config->spe)
		machine->arch->spe_buffers[vcpu->id].faulted = false;
	return 0;
}

int arch_new_generation(struct machine *machine, struct error *err)
{
	struct irq_line line = gic_line(machine, GENERATION_INTID - FIRST_SPI);
	int ret =
		machine_write_generation_id(machine, generation_page(machine->config->memory), err);

	irq_line_set(&line, true);
	irq_line_set(&line, false);
	return ret;
}
