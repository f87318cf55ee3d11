// SPDX-License-Identifier: Apache-2.0
/* Connects the host ABI of docs/host-abi.md to spe_buffer.c and the pin pool. */
#include "arch/arm64/arm64.h"
#include "base/loop.h"
#include "kvm/host/kvm_spe.h"
#include "pin/backend_kvm.h"

#define NO_SPE "cannot give the guest SPE: "

static struct kvm_arm_spe_run *spe_run(const struct kvm_vcpu *vcpu)
{
	return (struct kvm_arm_spe_run *)(vcpu->run->s.padding + KVM_ARM_SPE_RUN_OFFSET);
}

int spe_choose(struct machine *machine, struct error *err)
{
	struct host_pmu *spe = &machine->arch->host_spe;
	bool has_abi =
		kvm_capability(&machine->kvm, KVM_CAP_ARM_SPE_PIN) >= KVM_ARM_SPE_PIN_VERSION;
	bool has_device = host_pmu_from_id(spe, &machine->config->spe_id, "--spe-id") ||
			  host_pmu_choose(spe, HOST_PMU_ROOT, "arm_spe_", "cpumask",
					  &machine->affinity) != -ENOENT;

	if (!has_device && access(HOST_PMU_ROOT, F_OK) < 0)
		return error_set(err, -ENODEV,
				 NO_SPE "this process cannot see " HOST_PMU_ROOT "\n"
					"mount /sys, or give --spe-id and --pmu-id");
	if (!has_device)
		return error_set(err, -ENODEV,
				 NO_SPE
				 "the host has no arm_spe device%s\n"
				 "it needs a CPU with SPE, the arm_spe_pmu module and kpti=off%s; "
				 "--pmu works without these",
				 has_abi ? "" : ", and its KVM has no KVM_CAP_ARM_SPE_PIN",
				 has_abi ? "" : ", and a kernel with the patches in kvm/host");
	if (!has_abi)
		return error_set(err, -ENODEV,
				 NO_SPE "the host's KVM has no KVM_CAP_ARM_SPE_PIN\n"
					"boot a kernel with the patches in kvm/host, in VHE mode; "
					"--pmu works without them");
	return pmu_narrow_affinity(machine, spe, err);
}

int spe_configure(struct machine *machine, struct error *err)
{
	const int intid = SPE_INTID;
	int ret = cpus_set_attribute(machine, KVM_ARM_VCPU_SPE_CTRL, KVM_ARM_VCPU_SPE_IRQ, &intid,
				     err);

	ret = ret   ?:
		      kvm_set_attribute(machine->vcpus[0].fd, KVM_ARM_VCPU_SPE_CTRL,
					KVM_ARM_VCPU_SPE_ID, &machine->arch->host_spe.type, err);
	if (ret == -EPERM)
		return error_set(err, ret,
				 NO_SPE
				 "on this CPU an erratum lets SPE write to read-only memory\n"
				 "if you trust your guests, boot the host with "
				 "kvm-arm.ignore_spe_errata=1");
	return ret < 0 ? error_wrap(err, ret, "cannot give the guest SPE") : 0;
}

static bool buffer_is_active(void *opaque, unsigned int window)
{
	const struct machine *machine = opaque;

	return __atomic_load_n(&spe_run(&machine->vcpus[window])->enabled, __ATOMIC_RELAXED);
}

static void buffer_revoke(void *opaque, unsigned int window)
{
	const struct machine *machine = opaque;

	pin_backend_kvm_revoke(&machine->kvm, machine->vcpus[window].id);
}

int spe_finish(struct machine *machine, struct error *err)
{
	const struct pin_hardware hardware = { buffer_is_active, buffer_revoke, machine };
	unsigned int count = (unsigned int)machine->config->cpus;
	int ret = cpus_set_attribute(machine, KVM_ARM_VCPU_SPE_CTRL, KVM_ARM_VCPU_SPE_INIT, NULL,
				     err);

	if (ret < 0)
		return error_wrap(err, ret, "cannot start the guest's SPE");
	ret = machine_create_pins(machine, count, pin_backend_kvm(&machine->kvm), hardware, err);
	if (ret < 0)
		return ret;

	machine->arch->spe_buffers = calloc(count, sizeof(struct spe_buffer));
	if (!machine->arch->spe_buffers)
		return error_no_memory(err);
	for (unsigned int i = 0; i < count; i++) {
		machine->arch->spe_buffers[i] = (struct spe_buffer){
			.pool = machine->pins,
			.window = i,
			.repair_faults = machine->config->pin.mode == PIN_ON_DEMAND,
		};
	}
	return 0;
}

void spe_handle_exit(struct machine *machine, const struct kvm_vcpu *vcpu)
{
	struct kvm_arm_spe_run *run = spe_run(vcpu);
	struct spe_question question = {
		.mmu = { run->sctlr, run->tcr, run->ttbr0, run->ttbr1 },
		.pmblimitr = run->pmblimitr,
		.pmbptr = run->pmbptr,
		.event = run->event,
		.max_record = run->max_record,
	};
	struct spe_answer answer =
		spe_buffer_answer(&machine->arch->spe_buffers[vcpu->id], &question, clock_now_ns());

	run->answer = answer.limit ? KVM_ARM_SPE_ANSWER_LIMIT : KVM_ARM_SPE_ANSWER_SYNDROME;
	run->value = answer.limit ?: answer.syndrome;
}

uint64_t arch_buffer_faults(const struct machine *machine)
{
	uint64_t faults = 0;

	for (unsigned int i = 0; machine->config->spe && i < machine->config->cpus; i++)
		faults += __atomic_load_n(&spe_run(&machine->vcpus[i])->faults, __ATOMIC_RELAXED);
	return faults;
}
