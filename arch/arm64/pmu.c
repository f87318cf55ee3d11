// SPDX-License-Identifier: Apache-2.0
/*
 * The guest's PMU. KVM backs it with one PMU of the host, which counts only on its own CPUs, and
 * leaves it to us to keep the vCPUs there.
 */
#include "arch/arm64/arm64.h"
#include "base/units.h"

int pmu_narrow_affinity(struct machine *machine, const struct host_pmu *pmu, struct error *err)
{
	cpu_set_t shared;

	CPU_AND(&shared, &machine->affinity, &pmu->cpus);
	if (!CPU_COUNT(&shared))
		return error_set(err, -EINVAL,
				 "the vCPUs would run on CPUs %s, but %s is only on CPUs %s\n"
				 "choose among those with --affinity",
				 cpu_list_text(&machine->affinity).text, pmu->name,
				 cpu_list_text(&pmu->cpus).text);
	if (!CPU_EQUAL(&shared, &machine->affinity))
		log_info(machine->log,
			 "the vCPUs run on CPUs %s, which share %s; --affinity chooses others",
			 cpu_list_text(&shared).text, pmu->name);
	machine->affinity = shared;
	return 0;
}

int pmu_choose(struct machine *machine, struct error *err)
{
	struct host_pmu *pmu = &machine->arch->host_pmu;

	if (!host_pmu_from_id(pmu, &machine->config->pmu_id, "--pmu-id") &&
	    host_pmu_choose(pmu, HOST_PMU_ROOT, "", "cpus", &machine->affinity) == -ENOENT)
		return error_set(
			err, -ENODEV,
			"cannot give the guest a PMU: " HOST_PMU_ROOT " shows none\n"
			"use a host with a PMU and CONFIG_ARM_PMUV3, and mount /sys or give --pmu-id");
	if (!kvm_capability(&machine->kvm, KVM_CAP_ARM_PMU_V3))
		return error_set(err, -ENODEV,
				 "cannot give the guest a PMU: KVM does not support %s\n"
				 "use a host with an Arm PMUv3, or leave out --pmu",
				 pmu->name);
	return pmu_narrow_affinity(machine, pmu, err);
}

/* The PMU and the filter belong to the VM, but are set through a vCPU. */
static int set_for_vm(const struct machine *machine, uint64_t attribute, const void *value,
		      struct error *err)
{
	return kvm_set_attribute(machine->vcpus[0].fd, KVM_ARM_VCPU_PMU_V3_CTRL, attribute, value,
				 err);
}

/* A first filter that allows makes KVM deny every other event. */
static int allow_events(const struct machine *machine, uint32_t first, uint32_t last,
			struct error *err)
{
	int ret = 0;

	while (ret == 0 && first <= last) {
		struct kvm_pmu_event_filter filter = {
			.base_event = (uint16_t)first,
			.nevents = (uint16_t)min_u64(last - first + 1, UINT16_MAX),
			.action = KVM_PMU_EVENT_ALLOW,
		};

		ret = set_for_vm(machine, KVM_ARM_VCPU_PMU_V3_FILTER, &filter, err);
		first += filter.nevents;
	}
	if (ret == -EINVAL)
		return error_set(err, ret,
				 "--pmu-allow: event %#x is beyond those of %s\n"
				 "before Armv8.1, the last event is 0x3ff",
				 last, machine->arch->host_pmu.name);
	return ret;
}

static int set_filter(const struct machine *machine, struct error *err)
{
	struct pmu_events events;
	int ret = host_pmu_parse_events(&machine->arch->host_pmu, machine->config->pmu_allow,
					&events, err);

	for (size_t i = 0; ret == 0 && i < events.count; i++)
		ret = allow_events(machine, events.ranges[i].first, events.ranges[i].last, err);
	return ret;
}

int pmu_configure(struct machine *machine, struct error *err)
{
	const struct host_pmu *pmu = &machine->arch->host_pmu;
	const int intid = PMU_INTID;
	int ret = set_for_vm(machine, KVM_ARM_VCPU_PMU_V3_SET_PMU, &pmu->type, err);

	ret = ret   ?:
		      cpus_set_attribute(machine, KVM_ARM_VCPU_PMU_V3_CTRL, KVM_ARM_VCPU_PMU_V3_IRQ,
					 &intid, err);
	if (ret < 0)
		return error_wrap(err, ret, "cannot give the guest the PMU %s", pmu->name);
	return machine->config->pmu_allow ? set_filter(machine, err) : 0;
}

int pmu_finish(struct machine *machine, struct error *err)
{
	int ret = cpus_set_attribute(machine, KVM_ARM_VCPU_PMU_V3_CTRL, KVM_ARM_VCPU_PMU_V3_INIT,
				     NULL, err);

	return ret < 0 ? error_wrap(err, ret, "cannot start the guest's PMU") : 0;
}
