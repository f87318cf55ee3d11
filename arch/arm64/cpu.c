// SPDX-License-Identifier: Apache-2.0
/* The vCPUs' features and registers. */
#include <inttypes.h>

#include "arch/arm64/arm64.h"
#include "kvm/host/kvm_spe.h"

#define FEATURE_SVE	 (1U << KVM_ARM_VCPU_SVE)
#define FEATURES_PTRAUTH (1U << KVM_ARM_VCPU_PTRAUTH_ADDRESS | 1U << KVM_ARM_VCPU_PTRAUTH_GENERIC)

int cpu_get_register(const struct kvm_vcpu *vcpu, uint64_t id, uint64_t *value, struct error *err)
{
	struct kvm_one_reg request = { .id = id, .addr = (uintptr_t)value };

	*value = 0;
	return kvm_call(vcpu->fd, KVM_GET_ONE_REG, &request, err);
}

int cpu_set_register(const struct kvm_vcpu *vcpu, uint64_t id, uint64_t value, struct error *err)
{
	struct kvm_one_reg request = { .id = id, .addr = (uintptr_t)&value };

	return kvm_call(vcpu->fd, KVM_SET_ONE_REG, &request, err);
}

int cpus_set_attribute(const struct machine *machine, uint32_t group, uint64_t attribute,
		       const void *value, struct error *err)
{
	int ret = 0;

	for (unsigned int i = 0; ret == 0 && i < machine->config->cpus; i++)
		ret = kvm_set_attribute(machine->vcpus[i].fd, group, attribute, value, err);
	return ret;
}

/* Code should run in the guest as it does on the host, so it gets SVE and pointer authentication.
 */
static uint32_t host_features(const struct kvm_vm *kvm)
{
	uint32_t features = kvm_capability(kvm, KVM_CAP_ARM_SVE) ? FEATURE_SVE : 0;

	if (kvm_capability(kvm, KVM_CAP_ARM_PTRAUTH_ADDRESS) &&
	    kvm_capability(kvm, KVM_CAP_ARM_PTRAUTH_GENERIC))
		features |= FEATURES_PTRAUTH;
	return features;
}

/* Under a template, a guest gets those two only on request. The others are the machine's affair. */
static int add_optional_features(const struct machine *machine, uint32_t *features,
				 struct error *err)
{
	const struct cpu_template *template = &machine->config->cpu_template;
	const uint32_t offered = host_features(&machine->kvm);
	uint64_t wanted = template->count ? 0 : offered;

	cpu_template_for_each (change, template) {
		if (change->kind == CPU_FEATURES)
			wanted = cpu_change_apply(change, wanted);
	}
	if (wanted & ~(offered | *features))
		return error_set(err, -ENOTSUP,
				 "the CPU template asks for the vCPU features %#" PRIx64
				 ", which this guest cannot have here\n" CPU_TEMPLATE_CURE,
				 wanted & ~(offered | *features));
	*features |= (uint32_t)wanted;
	return 0;
}

static int change_registers(const struct machine *machine, const struct kvm_vcpu *vcpu,
			    struct error *err)
{
	cpu_template_for_each (change, &machine->config->cpu_template) {
		uint64_t value;
		int ret;

		if (change->kind != CPU_REGISTER)
			continue;
		ret = cpu_get_register(vcpu, change->id, &value, err);
		if (ret == 0 && cpu_change_apply(change, value) != value)
			ret = cpu_set_register(vcpu, change->id, cpu_change_apply(change, value),
					       err);
		if (ret < 0)
			return error_set(
				err, ret,
				"KVM refuses the CPU template's change to register %#" PRIx64
				"\n" CPU_TEMPLATE_CURE
				"; ID registers can only be lowered, and from Linux 6.7 on",
				change->id);
	}
	return 0;
}

static uint32_t needed_features(const struct machine *machine)
{
	uint32_t features = 1U << KVM_ARM_VCPU_PSCI_0_2;

	if (machine->config->pmu)
		features |= 1U << KVM_ARM_VCPU_PMU_V3;
	if (machine->config->spe)
		features |= 1U << KVM_ARM_VCPU_SPE;
	return features;
}

int cpu_reset(const struct machine *machine, const struct kvm_vcpu *vcpu, struct error *err)
{
	struct kvm_vcpu_init init = machine->arch->cpu_type;

	/* The guest starts the others through PSCI. */
	if (vcpu->id)
		init.features[0] |= 1U << KVM_ARM_VCPU_POWER_OFF;
	return kvm_call(vcpu->fd, KVM_ARM_VCPU_INIT, &init, err);
}

int cpus_init(struct machine *machine, struct error *err)
{
	const int sve = KVM_ARM_VCPU_SVE;
	struct kvm_vcpu_init *type = &machine->arch->cpu_type;
	int ret = kvm_call(machine->kvm.fd, KVM_ARM_PREFERRED_TARGET, type, err);

	type->features[0] = needed_features(machine);
	ret = ret ?: machine_check_capabilities(machine, err);
	ret = ret ?: add_optional_features(machine, &type->features[0], err);
	for (unsigned int i = 0; ret == 0 && i < machine->config->cpus; i++) {
		ret = cpu_reset(machine, &machine->vcpus[i], err);
		if (ret == 0 && (type->features[0] & FEATURE_SVE))
			ret = kvm_call(machine->vcpus[i].fd, KVM_ARM_VCPU_FINALIZE, &sve, err);
		if (ret == 0)
			ret = change_registers(machine, &machine->vcpus[i], err);
	}
	return ret < 0 ? error_wrap(err, ret, "cannot set the vCPUs up") : 0;
}
