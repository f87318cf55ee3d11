// SPDX-License-Identifier: Apache-2.0
/* The vCPUs' CPUID and MSRs, as firmware would leave them. */
#include "arch/x86/x86.h"

#define IA32_MISC_ENABLE   0x1a0
#define IA32_MTRR_DEF_TYPE 0x2ff
#define AMD_HWCR	   0xc0010015

#define MISC_ENABLE_FAST_STRINGS BIT(0)
#define MTRR_WRITE_BACK		 6
#define MTRR_ENABLE		 BIT(11)
#define HWCR_TSC_FREQ_SEL	 BIT(24)

_Static_assert(sizeof(struct cpuid_leaf) == sizeof(struct kvm_cpuid_entry2) &&
		       offsetof(struct cpuid, leaves) == offsetof(struct kvm_cpuid2, entries) &&
		       CPUID_HAS_SUBLEAF == KVM_CPUID_FLAG_SIGNIFCANT_INDEX,
	       "struct cpuid is KVM's");

/* A struct kvm_msrs with one entry */
struct one_msr {
	uint32_t count, padding;
	struct kvm_msr_entry entry;
};

/* Both requests return how many MSRs they got through. */
static int check_msr(int done, uint32_t index, struct error *err)
{
	if (done == 0)
		return error_set(err, -EPERM, "KVM refuses MSR %#x", index);
	return done < 0 ? done : 0;
}

int cpu_get_msr(int fd, uint32_t index, uint64_t *value, struct error *err)
{
	struct one_msr request = { .count = 1, .entry.index = index };
	int done = kvm_call(fd, KVM_GET_MSRS, &request, err);

	*value = request.entry.data;
	return check_msr(done, index, err);
}

int cpu_set_msr(const struct kvm_vcpu *vcpu, uint32_t index, uint64_t value, struct error *err)
{
	struct one_msr request = { .count = 1, .entry = { .index = index, .data = value } };

	return check_msr(kvm_call(vcpu->fd, KVM_SET_MSRS, &request, err), index, err);
}

static int set_msr_bits(const struct kvm_vcpu *vcpu, uint32_t index, uint64_t bits,
			struct error *err)
{
	uint64_t value;

	return cpu_get_msr(vcpu->fd, index, &value, err) ?:
		       cpu_set_msr(vcpu, index, value | bits, err);
}

static int set_msrs(const struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	int ret = set_msr_bits(vcpu, IA32_MISC_ENABLE, MISC_ENABLE_FAST_STRINGS, err);

	ret = ret ?: cpu_set_msr(vcpu, IA32_MTRR_DEF_TYPE, MTRR_ENABLE | MTRR_WRITE_BACK, err);
	if (ret < 0 || !cpuid_is_amd(&machine->arch->supported))
		return ret;
	/* Older KVM refuses this bit. Without it, Linux only logs a firmware bug. */
	ret = set_msr_bits(vcpu, AMD_HWCR, HWCR_TSC_FREQ_SEL, err);
	return ret == -EPERM ? 0 : ret;
}

static int change_msrs(const struct machine *machine, const struct kvm_vcpu *vcpu,
		       struct error *err)
{
	cpu_template_for_each (change, &machine->config->cpu_template) {
		uint64_t value;
		int ret;

		if (change->kind != CPU_MSR)
			continue;
		ret = cpu_get_msr(vcpu->fd, (uint32_t)change->id, &value, err);
		if (ret == 0 && cpu_change_apply(change, value) != value)
			ret = cpu_set_msr(vcpu, (uint32_t)change->id,
					  cpu_change_apply(change, value), err);
		if (ret < 0)
			return error_hint(err, ret, CPU_TEMPLATE_CURE);
	}
	return 0;
}

/* The template comes first, since the machine's own edits describe what the machine really has. */
static int set_cpuid(const struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	struct cpuid cpuid = machine->arch->supported;
	int ret = cpuid_apply_template(&cpuid, &machine->config->cpu_template, err);

	if (ret < 0)
		return ret;
	cpuid_set_virtual(&cpuid, kvm_capability(&machine->kvm, KVM_CAP_TSC_DEADLINE_TIMER));
	cpuid_hide_unusable_amx(&cpuid);
	cpuid_hide_debug_store(&cpuid);
	if (!pmu_is_kvms(machine))
		cpuid_hide_pmu(&cpuid);
	if (cpuid_set_topology(&cpuid, vcpu->id, (unsigned int)machine->config->cpus,
			       machine->config->smt) < 0)
		return error_set(err, -E2BIG, "CPUID has more than %d leaves", CPUID_MAX_LEAVES);
	if (machine->config->pebs && pebs_edit_cpuid(machine, &cpuid, err) < 0)
		return -E2BIG;
	return kvm_call(vcpu->fd, KVM_SET_CPUID2, &cpuid, err);
}

int cpus_probe(struct machine *machine, struct error *err)
{
	struct cpuid *supported = &machine->arch->supported;

	supported->count = CPUID_MAX_LEAVES;
	return kvm_call(machine->kvm.system_fd, KVM_GET_SUPPORTED_CPUID, supported, err);
}

bool cpus_have_la57(const struct machine *machine)
{
	struct cpuid cpuid = machine->arch->supported;
	struct error unused;

	cpuid_apply_template(&cpuid, &machine->config->cpu_template, &unused);
	return cpuid_has_la57(&cpuid);
}

int cpus_init(struct machine *machine, struct error *err)
{
	int ret = machine_check_capabilities(machine, err);

	for (unsigned int i = 0; ret == 0 && i < machine->config->cpus; i++) {
		const struct kvm_vcpu *vcpu = &machine->vcpus[i];

		ret = set_cpuid(machine, vcpu, err);
		ret = ret ?: set_msrs(machine, vcpu, err);
		ret = ret ?: change_msrs(machine, vcpu, err);
		if (machine->config->pebs)
			ret = ret ?: pebs_init_vcpu(machine, vcpu, err);
		else if (pmu_is_kvms(machine))
			ret = ret ?: pmu_hide_pebs(vcpu, err);
	}
	return ret < 0 ? error_wrap(err, ret, "cannot set the vCPUs up") : 0;
}
