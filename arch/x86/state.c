// SPDX-License-Identifier: Apache-2.0
/* The x86 machine in a snapshot. KVM's structures are its ABI, so they are saved as they are. */
#include <elf.h>

#include "arch/x86/cpuid_state.h"
#include "arch/x86/mmu.h"
#include "arch/x86/x86.h"

#define CR3_PWT	  BIT(3)
#define CR4_VMXE  BIT(13)
#define EFER_SVME BIT(12)

/* More than any CPU has, AMX included */
#define MAX_XSAVE_SIZE	(16 * KiB)
#define MAX_NESTED_SIZE (16 * KiB)

const uint32_t arch_elf_machine = EM_X86_64;

const uint64_t arch_state_ioctls[] = {
	KVM_CHECK_EXTENSION, KVM_GET_MSR_INDEX_LIST, KVM_GET_TSC_KHZ,	   KVM_GET_CLOCK,
	KVM_SET_CLOCK,	     KVM_GET_DEVICE_ATTR,    KVM_SET_DEVICE_ATTR,  KVM_GET_IRQCHIP,
	KVM_SET_IRQCHIP,     KVM_SET_REGS,	     KVM_SET_SREGS,	   KVM_GET_XCRS,
	KVM_SET_XCRS,	     KVM_GET_XSAVE,	     KVM_GET_XSAVE2,	   KVM_SET_XSAVE,
	KVM_GET_DEBUGREGS,   KVM_SET_DEBUGREGS,	     KVM_SET_LAPIC,	   KVM_GET_VCPU_EVENTS,
	KVM_SET_VCPU_EVENTS, KVM_SET_MP_STATE,	     KVM_GET_NESTED_STATE, KVM_SET_NESTED_STATE,
};
const size_t arch_nr_state_ioctls = ARRAY_SIZE(arch_state_ioctls);

/* Fetch, describe and put back the struct @type, with KVM_GET_@name and KVM_SET_@name. */
#define snapshot_struct(io, fd, name, type)                                               \
	do {                                                                              \
		type value_ = { 0 };                                                      \
		if (state_is_saving(io))                                                  \
			state_keep(io, kvm_call(fd, KVM_GET_##name, &value_, (io)->err)); \
		state_bytes(io, &value_, sizeof(value_));                                 \
		if (state_is_loaded(io))                                                  \
			state_keep(io, kvm_call(fd, KVM_SET_##name, &value_, (io)->err)); \
	} while (0)

/* A host without XSAVE has none, and refuses even that. */
static void snapshot_xcrs(int fd, struct state_io *io)
{
	struct kvm_xcrs xcrs = { 0 };

	if (state_is_saving(io))
		state_keep(io, kvm_call(fd, KVM_GET_XCRS, &xcrs, io->err));
	state_bytes(io, &xcrs, sizeof(xcrs));
	if (state_is_loaded(io) && xcrs.nr_xcrs)
		state_keep(io, kvm_call(fd, KVM_SET_XCRS, &xcrs, io->err));
}

static void snapshot_xsave(const struct machine *machine, int fd, struct state_io *io)
{
	uint8_t area[MAX_XSAVE_SIZE] = { 0 };
	size_t size = 0;

	if (state_is_saving(io)) {
		size = max_u64(kvm_capability(&machine->kvm, KVM_CAP_XSAVE2),
			       sizeof(struct kvm_xsave));
		if (size == sizeof(struct kvm_xsave))
			state_keep(io, kvm_call(fd, KVM_GET_XSAVE, area, io->err));
		else if (state_check(io, size <= sizeof(area)))
			state_keep(io, kvm_call(fd, KVM_GET_XSAVE2, area, io->err));
	}
	state_begin(io, "XSAV");
	snapshot_xcrs(fd, io);
	state_bytes(io, area, state_count(io, size, sizeof(area)));
	if (state_is_loaded(io))
		state_keep(io, kvm_call(fd, KVM_SET_XSAVE, area, io->err));
	state_end(io);
}

union nested_state {
	struct kvm_nested_state header;
	uint8_t bytes[MAX_NESTED_SIZE];
};

/* Returns its size, which is 0 on a host without nested virtualization. */
static size_t snapshot_nested(const struct machine *machine, const struct kvm_vcpu *vcpu,
			      union nested_state *nested, struct state_io *io)
{
	size_t size = 0;

	if (state_is_saving(io) && kvm_capability(&machine->kvm, KVM_CAP_NESTED_STATE)) {
		nested->header.size = sizeof(*nested);
		state_keep(io, kvm_call(vcpu->fd, KVM_GET_NESTED_STATE, nested, io->err));
		size = nested->header.size;
	}
	state_begin(io, "NEST");
	size = state_count(io, size, sizeof(*nested));
	state_bytes(io, nested, size);
	state_check(io, size == nested->header.size);
	/* Its exceptions would be saved in a form that is right only for the outer guest. */
	if (nested->header.flags & KVM_STATE_NESTED_GUEST_MODE)
		state_fail(io, -ENOTSUP,
			   "vCPU %u is running a nested guest\nstop the guest's own VMs first",
			   vcpu->id);
	state_end(io);
	return size;
}

static int set_sregs(const struct kvm_vcpu *vcpu, const struct kvm_sregs *sregs, bool flush,
		     struct error *err)
{
	struct kvm_sregs other = *sregs;

	/* The exit that would have left them here is what pebs_mmu() reads. */
	vcpu->run->s.regs.sregs = *sregs;
	/* KVM flushes the TLB only if a control register changes, but the tables may have. */
	other.cr3 ^= CR3_PWT;
	return (flush ? kvm_call(vcpu->fd, KVM_SET_SREGS, &other, err) : 0) ?:
		       kvm_call(vcpu->fd, KVM_SET_SREGS, sregs, err);
}

static void snapshot_modes(const struct machine *machine, const struct kvm_vcpu *vcpu,
			   struct state_io *io)
{
	union nested_state nested = { .bytes = { 0 } };
	struct kvm_sregs sregs = { 0 };
	bool has_nested, is_hypervisor;

	if (state_is_saving(io))
		state_keep(io, kvm_call(vcpu->fd, KVM_GET_SREGS, &sregs, io->err));
	state_bytes(io, &sregs, sizeof(sregs));
	has_nested = snapshot_nested(machine, vcpu, &nested, io);
	is_hypervisor = (sregs.cr4 & CR4_VMXE) || (sregs.efer & EFER_SVME);

	/* A vCPU must leave nested operation before the bit is cleared, and enter it after. */
	if (state_is_loaded(io) && has_nested && !is_hypervisor && io->mode == STATE_REWIND)
		state_keep(io, kvm_call(vcpu->fd, KVM_SET_NESTED_STATE, &nested, io->err));
	if (state_is_loaded(io))
		state_keep(io, set_sregs(vcpu, &sregs, io->mode == STATE_REWIND, io->err));
	if (state_is_loaded(io) && has_nested && is_hypervisor)
		state_keep(io, kvm_call(vcpu->fd, KVM_SET_NESTED_STATE, &nested, io->err));
}

/*
 * The order matters. Reading the MP state acts on a pending INIT or SIPI, which changes the rest.
 * The APIC's mode is in the special registers, and its deadline, an MSR, needs the timer's mode.
 * Setting the general registers drops a pending exception, which is among the events.
 */
static void snapshot_vcpu(struct machine *machine, const struct kvm_vcpu *vcpu, struct state_io *io)
{
	struct kvm_mp_state activity = { 0 };

	state_begin(io, "VCPU");
	if (state_is_saving(io))
		state_keep(io, kvm_call(vcpu->fd, KVM_GET_MP_STATE, &activity, io->err));
	state_u32(io, &activity.mp_state);
	snapshot_modes(machine, vcpu, io);
	snapshot_struct(io, vcpu->fd, REGS, struct kvm_regs);
	snapshot_struct(io, vcpu->fd, DEBUGREGS, struct kvm_debugregs);
	snapshot_xsave(machine, vcpu->fd, io);
	snapshot_struct(io, vcpu->fd, LAPIC, struct kvm_lapic_state);
	msrs_snapshot(machine, vcpu, io);
	snapshot_struct(io, vcpu->fd, VCPU_EVENTS, struct kvm_vcpu_events);
	if (state_is_loaded(io))
		state_keep(io, kvm_call(vcpu->fd, KVM_SET_MP_STATE, &activity, io->err));
	if (state_is_loaded(io))
		machine->arch->stopped_checks[vcpu->id] = 0;
	if (machine->config->pebs)
		pebs_snapshot(machine, vcpu, io);
	if (state_is_loaded(io) && io->mode == STATE_RESTORE)
		arch_handle_resume(vcpu);
	state_end(io);
}

static void snapshot_irqchip(const struct machine *machine, uint32_t id, struct state_io *io)
{
	struct kvm_irqchip chip = { .chip_id = id };

	if (state_is_saving(io))
		state_keep(io, kvm_call(machine->kvm.fd, KVM_GET_IRQCHIP, &chip, io->err));
	state_bytes(io, &chip.chip,
		    id == KVM_IRQCHIP_IOAPIC ? sizeof(chip.chip.ioapic) : sizeof(chip.chip.pic));
	if (state_is_loaded(io))
		state_keep(io, kvm_call(machine->kvm.fd, KVM_SET_IRQCHIP, &chip, io->err));
}

/*
 * Without EPT or NPT, KVM keeps shadows of the guest's page tables, and does not see us write to
 * those. It drops them all when any memslot is deleted. Only such a host emulates a smaller
 * MAXPHYADDR by default, which is how to tell.
 */
static int drop_shadow_tables(const struct machine *machine, struct error *err)
{
	const struct kvm_vm *vm = &machine->kvm;
	struct kvm_userspace_memory_region scratch = {
		.guest_phys_addr = SPARE_BASE,
		.memory_size = X86_PAGE_SIZE,
		.userspace_addr = (uintptr_t)machine->memory.regions[0].host,
	};
	int ret;

	if (!kvm_capability(vm, KVM_CAP_SMALLER_MAXPHYADDR))
		return 0;
	scratch.slot = kvm_capability(vm, KVM_CAP_NR_MEMSLOTS) - 1;
	ret = kvm_call(vm->fd, KVM_SET_USER_MEMORY_REGION, &scratch, err);
	scratch.memory_size = 0;
	return ret ?: kvm_call(vm->fd, KVM_SET_USER_MEMORY_REGION, &scratch, err);
}

void arch_snapshot(struct machine *machine, struct state_io *io)
{
	struct arch_machine *arch = machine->arch;

	if (state_is_loaded(io) && io->mode == STATE_REWIND)
		state_keep(io, drop_shadow_tables(machine, io->err));
	if (cpuid_snapshot(&arch->supported, machine->config, io) && !io->error)
		state_keep(io, cpus_init(machine, io->err));
	clocks_snapshot(machine, io);
	for (unsigned int i = 0; i < machine->config->cpus; i++)
		snapshot_vcpu(machine, &machine->vcpus[i], io);

	state_begin(io, "IRQS");
	for (uint32_t id = 0; id < KVM_NR_IRQCHIPS; id++)
		snapshot_irqchip(machine, id, io);
	state_end(io);

	cmos_snapshot(&arch->cmos, io);
	i8042_snapshot(&arch->i8042, io);
}

int arch_handle_load(struct machine *machine, struct kvm_vcpu *vcpu, struct error *err)
{
	return machine->config->pebs ? pebs_handle_load(machine, vcpu, err) : 0;
}

int arch_new_generation(struct machine *machine, struct error *err)
{
	struct kvm_irqchip chip = { .chip_id = KVM_IRQCHIP_IOAPIC };
	int ret = machine_write_generation_id(machine, GENERATION_ID, err) ?:
			  kvm_call(machine->kvm.fd, KVM_GET_IRQCHIP, &chip, err);

	/* The line goes to a PIC too, where it would surprise a guest that does not listen. */
	if (ret == 0 && !chip.chip.ioapic.redirtbl[EVENT_IRQ].fields.mask) {
		kvm_set_irq_line(&machine->kvm, EVENT_IRQ, true);
		kvm_set_irq_line(&machine->kvm, EVENT_IRQ, false);
	}
	return ret;
}
