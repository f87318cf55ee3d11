// SPDX-License-Identifier: Apache-2.0
/* A vCPU in a snapshot: every register that KVM lists, among them SVE's, the PMU's and SPE's. */
#include <inttypes.h>

#include "arch/arm64/arm64.h"

#define MAX_REGISTERS	  4096
#define MAX_REGISTER_SIZE 256 /* a slice of an SVE vector */

#define REVIDR_EL1     ARM64_SYS_REG(3, 0, 0, 0, 6)
#define AIDR_EL1       ARM64_SYS_REG(3, 1, 0, 0, 7)
#define PMCNTENSET_EL0 ARM64_SYS_REG(3, 3, 9, 12, 1)
#define PMCNTENCLR_EL0 ARM64_SYS_REG(3, 3, 9, 12, 2)
#define PMOVSCLR_EL0   ARM64_SYS_REG(3, 3, 9, 12, 3)
#define PMCCNTR_EL0    ARM64_SYS_REG(3, 3, 9, 13, 0)
#define PMINTENSET_EL1 ARM64_SYS_REG(3, 0, 9, 14, 1)
#define PMINTENCLR_EL1 ARM64_SYS_REG(3, 0, 9, 14, 2)
#define PMOVSSET_EL0   ARM64_SYS_REG(3, 3, 9, 14, 3)
#define PMEVCNTR0_EL0  ARM64_SYS_REG(3, 3, 14, 8, 0)
#define NR_PMEVCNTRS   31

/* Two names for one register. Some kernels give each the meaning that it has for the guest. */
static const struct {
	uint64_t set, clear;
} pairs[] = {
	{ PMCNTENSET_EL0, PMCNTENCLR_EL0 },
	{ PMINTENSET_EL1, PMINTENCLR_EL1 },
	{ PMOVSSET_EL0, PMOVSCLR_EL0 },
};

static bool is_saved(uint64_t id)
{
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		if (id == pairs[i].clear)
			return false;
	}
	return id != KVM_REG_ARM_TIMER_CNT && id != KVM_REG_ARM_PTIMER_CNT;
}

/* What describes the CPU or its firmware, and cannot change once the guest has run. */
static bool is_constant(uint64_t id)
{
	const uint64_t id_space = KVM_REG_ARM64_SYSREG_OP0_MASK | KVM_REG_ARM64_SYSREG_OP1_MASK |
				  KVM_REG_ARM64_SYSREG_CRN_MASK;

	switch (id & KVM_REG_ARM_COPROC_MASK) {
	case KVM_REG_ARM_CORE:
		return false;
	case KVM_REG_ARM64_SYSREG:
		return (id & id_space) == (MIDR_EL1 & id_space);
	case KVM_REG_ARM64_SVE:
		return id == KVM_REG_ARM64_SVE_VLS;
	default:
		return true;
	}
}

/* The guest reads these from the CPU itself, so they cannot follow it to another. */
static bool names_the_model(uint64_t id)
{
	return id == MIDR_EL1 || id == REVIDR_EL1 || id == AIDR_EL1;
}

static size_t register_size(uint64_t id)
{
	return BIT(FIELD_GET(KVM_REG_SIZE_MASK, id));
}

static int find_registers(struct machine *machine, struct error *err)
{
	struct kvm_reg_list *list = calloc(1, sizeof(*list) + MAX_REGISTERS * sizeof(list->reg[0]));
	size_t kept = 0;
	int ret;

	if (!list)
		return error_no_memory(err);
	list->n = MAX_REGISTERS;
	ret = kvm_call(machine->vcpus[0].fd, KVM_GET_REG_LIST, list, err);
	if (ret < 0) {
		free(list);
		return ret;
	}
	for (size_t i = 0; i < list->n; i++) {
		if (is_saved(list->reg[i]))
			list->reg[kept++] = list->reg[i];
	}
	list->n = kept;
	machine->arch->registers = list;
	return 0;
}

static int access_register(const struct kvm_vcpu *vcpu, unsigned long request, uint64_t id,
			   void *value)
{
	struct kvm_one_reg reg = { .id = id, .addr = (uintptr_t)value };

	return kvm_ioctl(vcpu->fd, request, &reg);
}

/* Before Linux 6.15, a counter that has run adds what it counted to the value that is set. */
static int correct_counter(const struct kvm_vcpu *vcpu, uint64_t id, uint64_t wanted,
			   struct error *err)
{
	uint64_t got;
	int ret = cpu_get_register(vcpu, id, &got, err);

	return ret < 0 || got == wanted ? ret : cpu_set_register(vcpu, id, 2 * wanted - got, err);
}

static int load_register(const struct kvm_vcpu *vcpu, uint64_t id, void *value, bool rewind,
			 struct error *err)
{
	uint8_t own[MAX_REGISTER_SIZE];

	if (rewind && is_constant(id))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		if (id == pairs[i].set)
			cpu_set_register(vcpu, pairs[i].clear, UINT64_MAX, err);
	}
	/* One that cannot be set is no matter if it has the right value already. */
	if (access_register(vcpu, KVM_SET_ONE_REG, id, value) < 0 &&
	    (access_register(vcpu, KVM_GET_ONE_REG, id, own) < 0 ||
	     memcmp(own, value, register_size(id)) != 0))
		return error_set(err, -ENOEXEC,
				 OTHER_CPU ": this host's KVM refuses %#" PRIx64
					   " in register %#" PRIx64 "\n" OTHER_CPU_CURE,
				 load_le(value, min_u64(register_size(id), 8)), id);
	if (rewind && (id == PMCCNTR_EL0 || id - PMEVCNTR0_EL0 < NR_PMEVCNTRS))
		return correct_counter(vcpu, id, load_le(value, 8), err);
	return 0;
}

static void snapshot_registers(struct machine *machine, const struct kvm_vcpu *vcpu,
			       struct state_io *io)
{
	const struct kvm_reg_list *list;
	size_t count;

	if (state_is_saving(io) && !machine->arch->registers)
		state_keep(io, find_registers(machine, io->err));
	list = state_is_saving(io) ? machine->arch->registers : NULL;

	count = state_count(io, list ? list->n : 0, MAX_REGISTERS);
	for (size_t i = 0; i < count; i++) {
		uint64_t id = state_value(io, 8, list ? list->reg[i] : 0);
		uint8_t value[MAX_REGISTER_SIZE] = { 0 };
		int ret;

		if (!state_check(io, register_size(id) <= sizeof(value)))
			return;
		ret = list ? access_register(vcpu, KVM_GET_ONE_REG, id, value) : 0;
		if (ret < 0)
			state_keep(io,
				   error_code(io->err, ret, "cannot read register %#" PRIx64, id));
		state_bytes(io, value, register_size(id));
		if (state_is_loaded(io) &&
		    !(machine_is_portable(machine->config) && names_the_model(id)))
			state_keep(io, load_register(vcpu, id, value, io->mode == STATE_REWIND,
						     io->err));
	}
}

void cpu_snapshot(struct machine *machine, const struct kvm_vcpu *vcpu, struct state_io *io)
{
	struct kvm_vcpu_events events = { 0 };
	struct kvm_mp_state power = { 0 };

	state_begin(io, "VCPU");
	snapshot_registers(machine, vcpu, io);
	if (state_is_saving(io))
		state_keep(io, kvm_call(vcpu->fd, KVM_GET_MP_STATE, &power, io->err) ?:
				       kvm_call(vcpu->fd, KVM_GET_VCPU_EVENTS, &events, io->err));
	state_u32(io, &power.mp_state);
	state_bytes(io, &events, sizeof(events));
	if (state_is_loaded(io))
		state_keep(io, kvm_call(vcpu->fd, KVM_SET_MP_STATE, &power, io->err));
	if (state_is_loaded(io) && events.exception.serror_pending)
		state_keep(io, kvm_call(vcpu->fd, KVM_SET_VCPU_EVENTS, &events, io->err));
	state_end(io);
}
