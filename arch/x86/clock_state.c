// SPDX-License-Identifier: Apache-2.0
/*
 * The guest's two clocks in a snapshot. A rewind sets them back. A restore moves them on by the
 * time that has passed, as if the guest had been paused, which keeps its wall clock right.
 */
#include "arch/x86/x86.h"

#define MSR_TSC 0x10

/* KVM leaves a smaller difference of frequency to the guest's NTP. */
#define TOLERANCE_PPM 250

static void snapshot_frequency(const struct machine *machine, uint32_t *khz, struct state_io *io)
{
	int own = 0;

	if (io->mode != STATE_REWIND && !io->error)
		state_keep(io,
			   own = kvm_call(machine->vcpus[0].fd, KVM_GET_TSC_KHZ, NULL, io->err));
	state_begin(io, "TSCF");
	*khz = (uint32_t)state_count(io, (size_t)own, INT32_MAX);
	state_end(io);

	if (io->mode != STATE_RESTORE || io->error ||
	    llabs((long long)*khz - own) * 1000000 <= (long long)own * TOLERANCE_PPM)
		return;
	for (unsigned int i = 0; i < machine->config->cpus; i++) {
		if (!kvm_capability(&machine->kvm, KVM_CAP_TSC_CONTROL) ||
		    kvm_ioctl(machine->vcpus[i].fd, KVM_SET_TSC_KHZ, (void *)(uintptr_t)*khz) < 0)
			state_fail(io, -ENOEXEC,
				   OTHER_CPU ": its TSC ran at %u kHz, and "
					     "this one's cannot be scaled from %d\n" OTHER_CPU_CURE,
				   *khz, own);
	}
}

/* Not through the MSR: KVM ignores a write that is within a second of the TSC's value. */
static int get_offset(const struct kvm_vcpu *vcpu, uint64_t *offset, struct error *err)
{
	int ret = kvm_get_attribute(vcpu->fd, KVM_VCPU_TSC_CTRL, KVM_VCPU_TSC_OFFSET, offset, err);

	return ret < 0 ? error_hint(err, ret, "run the host on Linux 5.16 or later") : 0;
}

/* The first vCPU's TSC is saved, and how far each is ahead of that. */
static void snapshot_tscs(const struct machine *machine, uint64_t advance, struct state_io *io)
{
	uint64_t now = 0, first = 0;

	if (!io->error)
		state_keep(io, get_offset(machine->vcpus, &first, io->err) ?:
				       cpu_get_msr(machine->vcpus[0].fd, MSR_TSC, &now, io->err));
	first += state_value(io, 8, now) + advance - now;

	for (unsigned int i = 0; i < machine->config->cpus; i++) {
		const struct kvm_vcpu *vcpu = &machine->vcpus[i];
		uint64_t offset = first;

		if (state_is_saving(io))
			state_keep(io, get_offset(vcpu, &offset, io->err));
		offset = first + state_value(io, 8, offset - first);
		if (state_is_loaded(io))
			state_keep(io, kvm_set_attribute(vcpu->fd, KVM_VCPU_TSC_CTRL,
							 KVM_VCPU_TSC_OFFSET, &offset, io->err));
	}
}

void clocks_snapshot(const struct machine *machine, struct state_io *io)
{
	struct kvm_clock_data clock = { 0 };
	uint64_t elapsed_ns;
	uint32_t khz;

	snapshot_frequency(machine, &khz, io);

	state_begin(io, "TIME");
	elapsed_ns = machine_snapshot_time(io);
	if (state_is_saving(io))
		state_keep(io, kvm_call(machine->kvm.fd, KVM_GET_CLOCK, &clock, io->err));
	clock.clock = state_value(io, 8, clock.clock) + elapsed_ns;
	snapshot_tscs(machine, machine_ticks(elapsed_ns, khz * UINT64_C(1000)), io);
	if (state_is_loaded(io))
		state_keep(io, kvm_call(machine->kvm.fd, KVM_SET_CLOCK, &clock, io->err));
	state_end(io);
}

/* Linux's watchdogs then overlook the gap. It fails for a guest without kvmclock. */
void arch_handle_resume(const struct kvm_vcpu *vcpu)
{
	kvm_ioctl(vcpu->fd, KVM_KVMCLOCK_CTRL, NULL);
}

bool arch_shift_clock(const struct machine *machine, int64_t ns)
{
	return false;
}
