// SPDX-License-Identifier: Apache-2.0
/* Sets a VM up for PEBS from either source, and keeps the pins in step with the guest's MSRs. */
#include "arch/x86/pebs/pebs.h"

#include "base/loop.h"
#include "pin/backend_mlock.h"
#include "pin/backend_uring.h"

#define MSR_MISC_ENABLE	      0x1a0
#define MISC_PERFMON	      BIT(7)
#define MISC_BTS_UNAVAILABLE  BIT(11)
#define MISC_PEBS_UNAVAILABLE BIT(12)

/* For each vCPU of a Linux guest: a page of DS area, a buffer of 64 KiB, and some tables */
#define USUAL_BYTES (96 * KiB)

int pebs_choose(struct machine *machine, struct error *err)
{
	const struct kvm_vm *kvm = &machine->kvm;
	bool is_model = machine->config->pebs == PEBS_MODEL;
	struct pebs *pebs = calloc(1, sizeof(*pebs));

	machine->arch->pebs = pebs;
	if (!pebs || !(pebs->vcpus = calloc(machine->config->cpus, sizeof(*pebs->vcpus))))
		return error_no_memory(err);
	pebs->source = is_model ? &pebs_model : &pebs_hardware;

	if (!kvm_capability(kvm, KVM_CAP_X86_USER_SPACE_MSR) ||
	    !kvm_capability(kvm, KVM_CAP_X86_MSR_FILTER) ||
	    (pebs->source->synced_registers & ~(uint64_t)kvm_capability(kvm, KVM_CAP_SYNC_REGS)))
		return error_set(err, -ENODEV,
				 "cannot give the guest PEBS: the host's KVM cannot filter MSRs\n"
				 "run the host on Linux 6.0 or later");
	return is_model ? 0 : pebs_hardware_probe(machine, err);
}

int pebs_edit_cpuid(const struct machine *machine, struct cpuid *cpuid, struct error *err)
{
	return machine->arch->pebs->source->edit_cpuid(machine, cpuid, err);
}

int pebs_init_vcpu(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	const struct pebs *pebs = machine->arch->pebs;
	uint64_t misc = 0;
	int ret = 0;

	/* KVM checks this against CPUID. The model answers for it itself. */
	if (pebs->source == &pebs_hardware)
		ret = cpu_set_msr(vcpu, MSR_PERF_CAPABILITIES, pebs->capabilities, err);
	/* KVM starts with PEBS unavailable, and the guest may not change that. */
	ret = ret ?: cpu_get_msr(vcpu->fd, MSR_MISC_ENABLE, &misc, err);
	misc = (misc | MISC_PERFMON | MISC_BTS_UNAVAILABLE) & ~MISC_PEBS_UNAVAILABLE;
	ret = ret ?: cpu_set_msr(vcpu, MSR_MISC_ENABLE, misc, err);
	if (ret < 0)
		return error_wrap(err, ret, "cannot give the guest PEBS");
	vcpu->run->kvm_valid_regs |= pebs->source->synced_registers;
	return 0;
}

static int filter_msrs(const struct kvm_vm *kvm, const struct pebs_source *source,
		       struct error *err)
{
	struct kvm_msr_filter filter = { .flags = KVM_MSR_FILTER_DEFAULT_ALLOW };
	uint64_t none_allowed = 0;
	int ret = kvm_enable_capability(kvm, KVM_CAP_X86_USER_SPACE_MSR, KVM_MSR_EXIT_REASON_FILTER,
					err);

	for (size_t i = 0; i < source->nr_msrs; i++) {
		filter.ranges[i] = (struct kvm_msr_filter_range){
			.flags = source->filter_flags,
			.base = source->msrs[i].first,
			.nmsrs = source->msrs[i].count,
			.bitmap = (uint8_t *)&none_allowed,
		};
	}
	ret = ret ?: kvm_call(kvm->fd, KVM_X86_SET_MSR_FILTER, &filter, err);
	return ret < 0 ? error_wrap(err, ret, "cannot watch the guest's PEBS registers") : 0;
}

static struct pin_backend choose_backend(struct machine *machine)
{
	enum pin_mode mode = machine->config->pin.mode;
	struct pebs *pebs = machine->arch->pebs;
	struct error why;

	if (mode == PIN_OFF)
		return (struct pin_backend){ 0 };
	if (pin_uring_create(&pebs->uring, &machine->memory, mode == PIN_ALL, &why) == 0)
		return pin_backend_uring(pebs->uring);
	log_warning(machine->log,
		    "%s, so PEBS buffers will only be locked, and the host may still move them\n"
		    "to pin them, allow io_uring: see kernel.io_uring_disabled, the seccomp "
		    "profile and ulimit -l",
		    why.text);
	return pin_backend_mlock(&machine->memory, mode == PIN_ALL);
}

static bool window_is_active(void *opaque, unsigned int window)
{
	const struct pebs *pebs = opaque;

	return pebs->vcpus[window / PEBS_PARTS].store.active;
}

static void window_revoke(void *opaque, unsigned int window)
{
	struct pebs *pebs = opaque;

	pebs_store_revoke(&pebs->vcpus[window / PEBS_PARTS].store, window % PEBS_PARTS);
}

static uint64_t window_enables(void *opaque, unsigned int window)
{
	const struct pebs *pebs = opaque;

	return pebs->vcpus[window / PEBS_PARTS].store.enables;
}

int pebs_configure(struct machine *machine, struct error *err)
{
	struct pebs *pebs = machine->arch->pebs;
	const struct pin_hardware hardware = {
		.is_active = window_is_active,
		.revoke = window_revoke,
		.count_enables = window_enables,
		.opaque = pebs,
		.usual_bytes = USUAL_BYTES / PEBS_PARTS,
	};
	unsigned int count = (unsigned int)machine->config->cpus;
	int ret = filter_msrs(&machine->kvm, pebs->source, err);

	if (ret < 0)
		return ret;
	ret = machine_create_pins(machine, count * PEBS_PARTS, choose_backend(machine), hardware,
				  err);
	if (ret < 0)
		return ret;
	pebs->can_pre_fault = kvm_capability(&machine->kvm, KVM_CAP_PRE_FAULT_MEMORY);
	for (unsigned int i = 0; i < count; i++) {
		pebs->vcpus[i].store.pool = machine->pins;
		pebs->vcpus[i].store.first_window = i * PEBS_PARTS;
		pebs->vcpus[i].store.max_pinned = machine->config->pin.window;
	}
	return 0;
}

struct x86_mmu pebs_mmu(const struct machine *machine, const struct kvm_vcpu *vcpu)
{
	const struct kvm_sregs *sregs = &vcpu->run->s.regs.sregs;

	return (struct x86_mmu){ &machine->memory, sregs->cr0, sregs->cr3, sregs->cr4,
				 sregs->efer };
}

/*
 * Enter pinned pages in the EPT. Before the pin, this could map a page that the pin then replaces.
 * What it misses costs a record some delay, and no more.
 */
static void pre_fault(const struct kvm_vcpu *vcpu, const struct footprint *footprint)
{
	const struct footprint_page *pages = footprint->pages;

	for (size_t first = 0, end; first < footprint->nr_pages; first = end) {
		struct kvm_pre_fault_memory range = { .gpa = pages[first].frame << X86_PAGE_SHIFT };

		end = first + 1;
		while (end < footprint->nr_pages && pages[end].frame == pages[end - 1].frame + 1)
			end++;
		range.size = (end - first) << X86_PAGE_SHIFT;
		/* KVM takes what it has done off the range. */
		while (range.size) {
			if (kvm_ioctl(vcpu->fd, KVM_PRE_FAULT_MEMORY, &range) < 0)
				return;
		}
	}
}

void pebs_follow(struct machine *machine, const struct kvm_vcpu *vcpu, uint64_t ds_area,
		 bool enabled)
{
	const struct pebs *pebs = machine->arch->pebs;
	struct pebs_vcpu *state = &pebs->vcpus[vcpu->id];
	struct x86_mmu mmu = pebs_mmu(machine, vcpu);
	struct pebs_pinned pinned;

	state->store.address = ds_area;
	state->enabled = enabled;
	if (!enabled) {
		pebs_store_disable(&state->store);
		return;
	}
	pinned = pebs_store_enable(&state->store, &mmu, clock_now_ns());
	if (!pinned.usable)
		machine->pebs_stats.bad_buffers++;
	for (enum pebs_part part = 0; part < PEBS_PARTS; part++) {
		if (pinned.fresh[part] && pebs->can_pre_fault)
			pre_fault(vcpu, &state->store.views[part].footprint);
	}
}

int pebs_handle_msr(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	struct pebs *pebs = machine->arch->pebs;
	uint32_t msr = vcpu->run->msr.index;
	int ret = pebs->source->access_msr(machine, vcpu, err);

	if (vcpu->run->exit_reason == KVM_EXIT_X86_WRMSR &&
	    (msr == MSR_PEBS_ENABLE || msr == MSR_DS_AREA))
		pebs->vcpus[vcpu->id].exits++;
	vcpu->run->msr.error = ret == -EPERM;
	return ret < 0 && ret != -EPERM ? ret : EXIT_RESUME;
}

/* KVM serves the faults of PEBS as it does any other, so none is counted and no time is missed. */
void arch_add_pin_stats(const struct machine *machine, struct pin_stats *stats)
{
	for (unsigned int i = 0; i < machine->config->cpus; i++)
		stats->exits += machine->arch->pebs->vcpus[i].exits;
}

/* The hardware's registers are KVM's, and among the MSRs. */
void pebs_snapshot(struct machine *machine, const struct kvm_vcpu *vcpu, struct state_io *io)
{
	if (machine->config->pebs == PEBS_MODEL)
		pebs_pmu_snapshot(&machine->arch->pebs->vcpus[vcpu->id].pmu, io);
}

int pebs_handle_load(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	return machine->arch->pebs->source->resume(machine, vcpu, err);
}

void pebs_destroy(struct machine *machine)
{
	struct pebs *pebs = machine->arch->pebs;

	if (!pebs)
		return;
	for (unsigned int i = 0; pebs->vcpus && i < machine->config->cpus; i++) {
		pebs_store_free(&pebs->vcpus[i].store);
		pebs_model_free(&pebs->vcpus[i]);
	}
	pin_uring_destroy(pebs->uring);
	free(pebs->vcpus);
	free(pebs);
}
