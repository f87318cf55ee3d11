// SPDX-License-Identifier: Apache-2.0
/* PEBS from the host's CPU. KVM does the work; two of the guest's writes come by here first. */
#include "arch/x86/pebs/pebs.h"
#include "base/loop.h"

#define NO_PEBS	 "cannot give the guest PEBS: "
#define OR_MODEL "; --pebs=model works on any host"

#define CAPABILITIES_PEBS_FORMAT GENMASK(11, 8)
#define CAPABILITIES_LBR_FORMAT	 GENMASK(5, 0)
#define FORMAT_ARCHITECTURAL	 0xf

/* For how long PEBS may be on, over all vCPUs, before no record at all is worth a word. */
#define SILENCE_NS (2 * NS_PER_SEC)

int pebs_hardware_probe(struct machine *machine, struct error *err)
{
	const struct cpuid *supported = &machine->arch->supported;
	struct cpuid_leaf features = cpuid_get(supported, 1, 0);
	uint64_t *capabilities = &machine->arch->pebs->capabilities;
	int ret;

	if (cpuid_is_amd(supported))
		return error_set(err, -ENODEV,
				 NO_PEBS "the host's CPU is not Intel's\n"
					 "use a Xeon from Ice Lake on" OR_MODEL);
	if (!cpuid_has_pmu(supported))
		return error_set(err, -ENODEV,
				 NO_PEBS "the host's KVM has no PMU\n"
					 "it needs bare metal, cores of one kind and "
					 "kvm.enable_pmu=1" OR_MODEL);

	ret = cpu_get_msr(machine->kvm.system_fd, MSR_PERF_CAPABILITIES, capabilities, err);
	if (ret < 0 && ret != -EPERM)
		return error_wrap(err, ret, "cannot give the guest PEBS");
	/* That kind names its buffer in other MSRs, so there is no DS area to find and pin. */
	if (ret == 0 && FIELD_GET(CAPABILITIES_PEBS_FORMAT, *capabilities) == FORMAT_ARCHITECTURAL)
		return error_set(
			err, -ENODEV,
			NO_PEBS
			"the host's CPU has architectural PEBS, whose buffer vmm cannot pin\n"
			"use --pmu for counters without it" OR_MODEL);
	if (ret < 0 || !(*capabilities & CAPABILITIES_PEBS_FORMAT) ||
	    !(features.edx & LEAF1_EDX_DS) || !(features.ecx & LEAF1_ECX_DTES64))
		return error_set(err, -ENODEV,
				 NO_PEBS "the host's KVM does not offer it\n"
					 "it needs a Xeon from Ice Lake on, Linux 6.0 or later, "
					 "and the mediated PMU off" OR_MODEL);
	/* Nobody asked for branch records. */
	*capabilities &= ~CAPABILITIES_LBR_FORMAT;
	return 0;
}

/* The model number stays the host's, as KVM demands. */
static int edit_cpuid(const struct machine *machine, struct cpuid *cpuid, struct error *err)
{
	struct cpuid_leaf *features = cpuid_add(cpuid, 1, 0);

	if (!features)
		return error_set(err, -E2BIG, NO_PEBS "CPUID has too many leaves");
	features->ecx |= LEAF1_ECX_DTES64 | LEAF1_ECX_PDCM;
	features->edx |= LEAF1_EDX_DS;
	return 0;
}

/* KVM can leave a guest's PEBS off and tell nobody. Look at what the last enable has brought. */
static void watch_for_silence(struct machine *machine, struct pebs_vcpu *state,
			      const struct x86_mmu *mmu)
{
	struct pebs *pebs = machine->arch->pebs;

	if (!state->store.active || pebs->has_recorded)
		return;
	if (pebs_store_progress(&state->store, mmu) != state->progress) {
		pebs->has_recorded = true;
		return;
	}
	pebs->silent_ns += clock_now_ns() - state->enabled_ns;
	if (pebs->silent_ns >= SILENCE_NS && !atomic_exchange(&pebs->warned, true))
		log_warning(machine->log,
			    "the guest has had PEBS on for a while, and got no record\n"
			    "unless its event is rare, stop any precise perf session on the host, "
			    "and the host's NMI watchdog: sysctl kernel.nmi_watchdog=0");
}

static void note_progress(const struct machine *machine, struct pebs_vcpu *state,
			  const struct x86_mmu *mmu)
{
	if (state->store.active && !machine->arch->pebs->has_recorded) {
		state->progress = pebs_store_progress(&state->store, mmu);
		state->enabled_ns = clock_now_ns();
	}
}

static int access_msr(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	const struct pebs *pebs = machine->arch->pebs;
	struct pebs_vcpu *state = &pebs->vcpus[vcpu->id];
	struct x86_mmu mmu = pebs_mmu(machine, vcpu);
	uint64_t value = vcpu->run->msr.data, old_area = state->store.address;
	uint32_t msr = vcpu->run->msr.index;
	bool was_enabled = state->enabled;
	int ret;

	watch_for_silence(machine, state, &mmu);
	if (msr == MSR_DS_AREA)
		pebs_follow(machine, vcpu, value, was_enabled);
	else
		pebs_follow(machine, vcpu, old_area, value != 0);
	ret = cpu_set_msr(vcpu, msr, value, err);
	if (ret == -EPERM)
		pebs_follow(machine, vcpu, old_area, was_enabled);

	note_progress(machine, state, &mmu);
	return ret;
}

static int resume(struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	struct pebs_vcpu *state = &machine->arch->pebs->vcpus[vcpu->id];
	struct x86_mmu mmu = pebs_mmu(machine, vcpu);
	uint64_t ds_area = 0, enable = 0;
	int ret = cpu_get_msr(vcpu->fd, MSR_DS_AREA, &ds_area, err) ?:
			  cpu_get_msr(vcpu->fd, MSR_PEBS_ENABLE, &enable, err);

	if (ret < 0)
		return ret;
	pebs_follow(machine, vcpu, ds_area, enable != 0);
	note_progress(machine, state, &mmu);
	return 0;
}

/* Only these mean the same from the monitor as from the guest; other PMU MSRs do not. */
static const struct msr_range msrs[] = { { MSR_PEBS_ENABLE, 1 }, { MSR_DS_AREA, 1 } };

const struct pebs_source pebs_hardware = {
	.msrs = msrs,
	.nr_msrs = ARRAY_SIZE(msrs),
	.filter_flags = KVM_MSR_FILTER_WRITE,
	.synced_registers = KVM_SYNC_X86_SREGS,
	.edit_cpuid = edit_cpuid,
	.access_msr = access_msr,
	.resume = resume,
};
