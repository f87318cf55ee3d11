// SPDX-License-Identifier: Apache-2.0
/* Connects the host ABI of docs/host-abi.md to spe_buffer.c and the pin pool. */
#include "arch/arm64/arm64.h"
#include "base/loop.h"
#include "kvm/host/kvm_spe.h"
#include "kvm/stats.h"
#include "pin/backend_kvm.h"

#define NO_SPE "cannot give the guest SPE: "
/* The first with grants and holds, and that is safe on CPUs with the errata */
#define LEAST_ABI_VERSION 2U

static struct kvm_arm_spe_run *spe_run(const struct kvm_vcpu *vcpu)
{
	return (struct kvm_arm_spe_run *)(vcpu->run->s.padding + KVM_ARM_SPE_RUN_OFFSET);
}

int spe_choose(struct machine *machine, struct error *err)
{
	struct host_pmu *spe = &machine->arch->host_spe;
	unsigned int version = kvm_capability(&machine->kvm, KVM_CAP_ARM_SPE_PIN);
	bool has_abi = version > 0;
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
	if (version < LEAST_ABI_VERSION)
		return error_set(
			err, -ENODEV,
			NO_SPE
			"the host's kernel has version %u of the SPE patches, and vmm needs %u\n"
			"build a new one with kvm/host/build-deb, and boot it; --pmu works without",
			version, LEAST_ABI_VERSION);
	return pmu_narrow_affinity(machine, spe, err);
}

int spe_configure(struct machine *machine, struct error *err)
{
	const int intid = SPE_INTID;
	int ret = cpus_set_attribute(machine, KVM_ARM_VCPU_SPE_CTRL, KVM_ARM_VCPU_SPE_IRQ, &intid,
				     err);

	if (ret == 0)
		ret = kvm_set_attribute(machine->vcpus[0].fd, KVM_ARM_VCPU_SPE_CTRL,
					KVM_ARM_VCPU_SPE_ID, &machine->arch->host_spe.type, err);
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

static uint64_t read_counter(const __u64 *counter)
{
	return __atomic_load_n(counter, __ATOMIC_RELAXED);
}

static uint64_t buffer_count_enables(void *opaque, unsigned int window)
{
	const struct machine *machine = opaque;

	return read_counter(&spe_run(&machine->vcpus[window])->enables);
}

int spe_finish(struct machine *machine, struct error *err)
{
	const struct pin_hardware hardware = {
		.is_active = buffer_is_active,
		.revoke = buffer_revoke,
		.count_enables = buffer_count_enables,
		.opaque = machine,
		.keeps_grants = true,
	};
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
			.mode = machine->config->pin.mode,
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

	if (answer.syndrome) {
		run->answer = KVM_ARM_SPE_ANSWER_SYNDROME;
		run->value = answer.syndrome;
	} else if (answer.limit && machine->config->pin.mode != PIN_ALL) {
		run->answer = KVM_ARM_SPE_ANSWER_GRANT;
		run->value = answer.limit;
	} else {
		run->answer = answer.limit ? KVM_ARM_SPE_ANSWER_ALL : KVM_ARM_SPE_ANSWER_HOLD;
		run->value = 0;
	}
}

void arch_add_pin_stats(const struct machine *machine, struct pin_stats *stats)
{
	for (unsigned int i = 0; i < machine->config->cpus; i++) {
		const struct kvm_arm_spe_run *run = spe_run(&machine->vcpus[i]);

		stats->exits += machine->arch->spe_buffers[i].exits;
		stats->buffer_faults += read_counter(&run->faults);
		stats->sampled_ns += read_counter(&run->sampled_ns);
		stats->missed_ns += read_counter(&run->missed_ns);
	}
	kvm_stat_read(machine->kvm.fd, "spe_pauses", &stats->pauses);
}
