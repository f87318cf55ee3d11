// SPDX-License-Identifier: Apache-2.0
/*
 * PEBS from a timer. While a counter counts, the timer kicks the vCPU out of the guest, and the
 * place where it was found stands for the time since the last kick.
 */
#include "arch/x86/pebs/pebs.h"
#include "arch/x86/pebs/rdpmc.h"

/* An event is a nanosecond. The intervals vary, or they could keep step with the guest's loops. */
#define TICK_NS NS_PER_MS

#define MSR_TSC 0x10

#define APIC_LVTPC   0x340
#define LVT_MASKED   BIT(16)
#define LVT_MODE     GENMASK(10, 8)
#define LVT_MODE_NMI 4

static int edit_cpuid(const struct machine *machine, struct cpuid *cpuid, struct error *err)
{
	int ret = pebs_pmu_edit_cpuid(cpuid);

	return ret < 0 ? error_set(err, ret, "cannot model PEBS: CPUID has too many leaves") : 0;
}

static struct pebs_vcpu *state_of(const struct machine *machine, const struct kvm_vcpu *vcpu)
{
	return &machine->arch->pebs->vcpus[vcpu->id];
}

/* On the vCPU's thread, which is where the signal has to go. */
static int start_timer(struct pebs_vcpu *state, struct error *err)
{
	uint64_t ns = TICK_NS / 2 + (uint64_t)rand_r(&state->jitter_seed) % TICK_NS;
	const struct itimerspec once = { .it_value.tv_nsec = (long)ns };

	if (!state->has_timer) {
		if (kvm_kick_timer_create(&state->timer) < 0) {
			int ret = error_errno(err, "cannot create the timer of the PEBS model");

			return error_hint(err, ret, "raise ulimit -i");
		}
		state->has_timer = true;
	}
	state->due_ns = clock_now_ns() + ns;
	if (timer_settime(state->timer, 0, &once, NULL) < 0)
		return error_errno(err, "cannot start the timer of the PEBS model");
	state->ticking = true;
	return 0;
}

void pebs_model_free(struct pebs_vcpu *state)
{
	if (state->has_timer)
		timer_delete(state->timer);
	mmu_view_free(&state->code_view);
}

/* Whether RDPMC can be made to work. With @now, make it so. */
static bool offer_rdpmc(struct machine *machine, const struct kvm_vcpu *vcpu, bool now)
{
	const struct kvm_dtable *table = &vcpu->run->s.regs.sregs.idt;
	const struct guest_range idt = { table->base, table->limit + 1U };
	struct mmu_view *view = &state_of(machine, vcpu)->code_view;
	struct x86_mmu mmu = pebs_mmu(machine, vcpu);

	if (now ? rdpmc_plant_trap(view, &mmu, idt) : rdpmc_can_trap(view, &mmu, idt))
		return true;
	if (!atomic_exchange(&machine->arch->pebs->warned, true))
		log_warning(machine->log,
			    "the guest cannot use the PEBS model, which needs its #GP handler to "
			    "start with ENDBR64\n"
			    "use a guest kernel with CONFIG_X86_KERNEL_IBT");
	return false;
}

static bool is_selector(uint32_t msr)
{
	return msr - MSR_PERFEVTSEL0 < PEBS_COUNTERS;
}

static int access_msr(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	struct pebs_vcpu *state = state_of(machine, vcpu);
	struct pebs_pmu *pmu = &state->pmu;
	struct kvm_run *run = vcpu->run;
	uint64_t value = run->msr.data;
	uint32_t msr = run->msr.index;

	if (run->exit_reason == KVM_EXIT_X86_RDMSR) {
		if (!pebs_pmu_read(pmu, msr, &value))
			return -EPERM;
		/*
		 * A fault in RDPMC would kill the guest. A counter that it finds enabled is the
		 * firmware's, though, and with all of them so Linux goes on without a PMU.
		 */
		if (is_selector(msr) && !value && !offer_rdpmc(machine, vcpu, false))
			value = EVTSEL_EN;
		run->msr.data = value;
		return 0;
	}
	if (!pebs_pmu_write(pmu, msr, value))
		return -EPERM;
	if (msr == MSR_DS_AREA || msr == MSR_PEBS_ENABLE)
		pebs_follow(machine, vcpu, pmu->ds_area, pmu->pebs_enable != 0);
	/* The code of a guest that never sets a counter up is left alone. */
	if ((is_selector(msr) && (value & EVTSEL_EN)) || (msr == MSR_FIXED_CTR_CTRL && value))
		offer_rdpmc(machine, vcpu, true);
	return !state->ticking && pebs_pmu_is_counting(pmu) ? start_timer(state, err) : 0;
}

static unsigned int privilege_level(const struct kvm_vcpu *vcpu)
{
	return vcpu->run->s.regs.sregs.ss.dpl;
}

bool pebs_handle_port(struct machine *machine, const struct kvm_vcpu *vcpu)
{
	struct kvm_run *run = vcpu->run;
	struct kvm_regs *regs = &run->s.regs.regs;
	struct rdpmc_registers now;
	struct pebs_vcpu *state;
	struct x86_mmu mmu;

	if (machine->config->pebs != PEBS_MODEL || run->io.port != RDPMC_TRAP_PORT ||
	    run->io.direction != KVM_EXIT_IO_OUT || privilege_level(vcpu) != 0)
		return false;
	state = state_of(machine, vcpu);
	mmu = pebs_mmu(machine, vcpu);
	now = (struct rdpmc_registers){ .rcx = regs->rcx,
					.rsp = regs->rsp,
					.cs = run->s.regs.sregs.cs.selector };
	if (!rdpmc_emulate(&state->code_view, &mmu, &state->pmu, &now))
		return false;

	/* KVM steps over the OUT only if RIP is still at it. */
	regs->rax = now.rax;
	regs->rdx = now.rdx;
	regs->rsp = now.rsp;
	regs->rip = now.rip;
	regs->rflags = now.rflags;
	run->kvm_dirty_regs |= KVM_SYNC_X86_REGS;
	return true;
}

/* No ioctl fires an LVT entry, but one that asks for an NMI is easily imitated. */
static int raise_interrupt(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	struct kvm_lapic_state apic = { 0 };
	uint64_t entry;
	int ret = kvm_call(vcpu->fd, KVM_GET_LAPIC, &apic, err);

	if (ret < 0)
		return ret;
	entry = load_le(apic.regs + APIC_LVTPC, sizeof(uint32_t));
	if ((entry & LVT_MASKED) || FIELD_GET(LVT_MODE, entry) != LVT_MODE_NMI)
		return 0;
	state_of(machine, vcpu)->pmu.interrupted = true;
	machine->pebs_stats.model_interrupts++;
	return kvm_call(vcpu->fd, KVM_NMI, NULL, err);
}

static int take_sample(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	struct pebs_vcpu *state = state_of(machine, vcpu);
	struct x86_mmu mmu = pebs_mmu(machine, vcpu);
	struct pebs_sample sample = {
		.ip = vcpu->run->s.regs.regs.rip,
		.user = privilege_level(vcpu) != 0,
		.events = TICK_NS,
	};
	struct kvm_mp_state activity = { KVM_MP_STATE_RUNNABLE };
	enum pebs_outcome outcome;
	int ret = sample.user ? 0 : kvm_call(vcpu->fd, KVM_GET_MP_STATE, &activity, err);

	if (ret < 0 || activity.mp_state != KVM_MP_STATE_RUNNABLE)
		return ret;
	ret = cpu_get_msr(vcpu->fd, MSR_TSC, &sample.tsc, err);
	if (ret < 0)
		return ret;
	outcome = pebs_pmu_count(&state->pmu, &state->store, &mmu, &sample);
	machine->pebs_stats.model_records += outcome == PEBS_RECORDED;
	machine->pebs_stats.model_drops += outcome == PEBS_DROPPED;
	return pebs_pmu_wants_interrupt(&state->pmu) ? raise_interrupt(machine, vcpu, err) : 0;
}

int pebs_handle_kick(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	struct pebs_vcpu *state;

	if (machine->config->pebs != PEBS_MODEL)
		return 0;
	state = state_of(machine, vcpu);
	/* Another's kick, such as the sampler's, must not count as a tick. */
	if (state->ticking && clock_now_ns() < state->due_ns)
		return 0;
	state->ticking = false;
	if (!pebs_pmu_is_counting(&state->pmu))
		return 0;
	return take_sample(machine, vcpu, err) ?: start_timer(state, err);
}

static int resume(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	struct pebs_vcpu *state = state_of(machine, vcpu);

	pebs_follow(machine, vcpu, state->pmu.ds_area, state->pmu.pebs_enable != 0);
	return pebs_pmu_is_counting(&state->pmu) ? start_timer(state, err) : 0;
}

static const struct msr_range msrs[] = {
	{ MSR_PMC0, PEBS_COUNTERS },
	{ MSR_PERFEVTSEL0, PEBS_COUNTERS },
	{ MSR_FIXED_CTR0, PMU_FIXED_COUNTERS },
	{ MSR_PERF_CAPABILITIES, 1 },
	{ MSR_FIXED_CTR_CTRL, MSR_PERF_GLOBAL_OVF_CTRL + 1 - MSR_FIXED_CTR_CTRL },
	{ MSR_PEBS_ENABLE, 1 },
	{ MSR_A_PMC0, PEBS_COUNTERS },
	{ MSR_DS_AREA, 1 },
};

const struct pebs_source pebs_model = {
	.msrs = msrs,
	.nr_msrs = ARRAY_SIZE(msrs),
	.filter_flags = KVM_MSR_FILTER_READ | KVM_MSR_FILTER_WRITE,
	.synced_registers = KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS,
	.edit_cpuid = edit_cpuid,
	.access_msr = access_msr,
	.resume = resume,
};
