// SPDX-License-Identifier: Apache-2.0
/* The guest's PMU. KVM gives every VM one unless it is told not to. */
#include "arch/x86/pebs/store.h"
#include "arch/x86/pmu_filter.h"
#include "arch/x86/x86.h"

#define CAPABILITIES_PEBS (GENMASK(11, 6) | BIT(14))

_Static_assert(offsetof(struct pmu_filter, events) == sizeof(struct kvm_pmu_event_filter) &&
		       KVM_PMU_EVENT_ALLOW == 0,
	       "struct pmu_filter is KVM's");

bool pmu_is_kvms(const struct machine *machine)
{
	return machine->config->pmu;
}

int pmu_choose(struct machine *machine, struct error *err)
{
	if (!pmu_is_kvms(machine) || cpuid_has_pmu(&machine->arch->supported))
		return 0;
	return error_set(err, -ENODEV,
			 "cannot give the guest a PMU: KVM offers none on this host\n"
			 "use a host that has counters (many VMs do not), one kind of core and "
			 "kvm.enable_pmu=1, or leave out --pmu");
}

static int disable(const struct machine *machine, struct error *err)
{
	const struct pmu_filter nothing = { 0 };

	if (kvm_capability(&machine->kvm, KVM_CAP_PMU_CAPABILITY) & KVM_PMU_CAP_DISABLE)
		return kvm_enable_capability(&machine->kvm, KVM_CAP_PMU_CAPABILITY,
					     KVM_PMU_CAP_DISABLE, err);
	/* Before Linux 5.18. AMD's first four counters are there whatever CPUID says. */
	if (cpuid_has_pmu(&machine->arch->supported))
		return kvm_call(machine->kvm.fd, KVM_SET_PMU_EVENT_FILTER, &nothing, err);
	return 0;
}

static int set_filter(const struct machine *machine, struct error *err)
{
	const struct host_pmu pmu = { .root = HOST_PMU_ROOT, .name = "cpu" };
	struct pmu_events events;
	struct pmu_filter filter;
	int ret = host_pmu_parse_events(&pmu, machine->config->pmu_allow, &events, err);

	ret = ret ?: pmu_filter_build(&filter, &events, err);
	return ret ?: kvm_call(machine->kvm.fd, KVM_SET_PMU_EVENT_FILTER, &filter, err);
}

int pmu_configure(struct machine *machine, struct error *err)
{
	if (!pmu_is_kvms(machine))
		return disable(machine, err);
	return machine->config->pmu_allow ? set_filter(machine, err) : 0;
}

/* KVM presets all that it supports, and by this MSR alone lets a guest write IA32_PEBS_ENABLE. */
int pmu_hide_pebs(const struct kvm_vcpu *vcpu, struct error *err)
{
	uint64_t value;
	int ret = cpu_get_msr(vcpu->fd, MSR_PERF_CAPABILITIES, &value, err);

	if (ret < 0 || !(value & CAPABILITIES_PEBS))
		return ret == -EPERM ? 0 : ret;
	return cpu_set_msr(vcpu, MSR_PERF_CAPABILITIES, value & ~CAPABILITIES_PEBS, err);
}
