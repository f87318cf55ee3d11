// SPDX-License-Identifier: Apache-2.0
/* The vCPUs' features and registers. */
#include "arch/arm64/arm64.h"
#include "kvm/host/kvm_spe.h"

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
static uint32_t wanted_features(const struct machine *machine)
{
	const struct kvm_vm *kvm = &machine->kvm;
	uint32_t features = 1U << KVM_ARM_VCPU_PSCI_0_2;

	if (kvm_capability(kvm, KVM_CAP_ARM_SVE))
		features |= 1U << KVM_ARM_VCPU_SVE;
	if (kvm_capability(kvm, KVM_CAP_ARM_PTRAUTH_ADDRESS) &&
	    kvm_capability(kvm, KVM_CAP_ARM_PTRAUTH_GENERIC))
		features |= 1U << KVM_ARM_VCPU_PTRAUTH_ADDRESS | 1U << KVM_ARM_VCPU_PTRAUTH_GENERIC;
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

	type->features[0] = wanted_features(machine);
	for (unsigned int i = 0; ret == 0 && i < machine->config->cpus; i++) {
		ret = cpu_reset(machine, &machine->vcpus[i], err);
		if (ret == 0 && (type->features[0] & 1U << sve))
			ret = kvm_call(machine->vcpus[i].fd, KVM_ARM_VCPU_FINALIZE, &sve, err);
	}
	return ret < 0 ? error_wrap(err, ret, "cannot set the vCPUs up") : 0;
}
