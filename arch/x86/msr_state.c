// SPDX-License-Identifier: Apache-2.0
/* A vCPU's MSRs in a snapshot. */
#include <inttypes.h>

#include "arch/x86/pebs/store.h"
#include "arch/x86/x86.h"

#define MAX_MSRS   1024
#define BATCH_SIZE 255 /* the most that KVM takes */

#define MSR_TSC		       0x10
#define MSR_KVM_WALL_CLOCK     0x11
#define MSR_KVM_SYSTEM_TIME    0x12
#define MSR_ARCH_CAPABILITIES  0x10a
#define MSR_KVM_WALL_CLOCK_NEW 0x4b564d00
#define MSR_HYPER_V	       0x40000000
#define NR_HYPER_V_MSRS	       0x200

/* RSBA and RRSBA, the two bits of IA32_ARCH_CAPABILITIES that admit a flaw. Others deny one. */
#define ADMITTED_FLAWS (BIT(2) | BIT(19))

/* A struct kvm_msrs */
struct msr_batch {
	uint32_t count, padding;
	struct kvm_msr_entry entries[BATCH_SIZE];
};

/* A struct kvm_msr_list */
struct msr_list {
	uint32_t count;
	uint32_t indices[MAX_MSRS];
};

static bool is_state(uint32_t index)
{
	switch (index) {
	case MSR_TSC:		  /* goes with the clock */
	case MSR_KVM_SYSTEM_TIME: /* an old name of another */
	case MSR_KVM_WALL_CLOCK:  /* these two are commands, which write to guest memory */
	case MSR_KVM_WALL_CLOCK_NEW:
		return false;
	default:
		/* The guest is not offered these, and setting them would turn them on. */
		return index - MSR_HYPER_V >= NR_HYPER_V_MSRS;
	}
}

/*
 * Linux 6.12 presets IA32_PERF_CAPABILITIES even with no PMU. The guest cannot read that value, and
 * a later kernel or another host refuses it, so it is neither saved nor taken from a snapshot.
 */
static bool is_hidden(const struct machine *machine, uint32_t index)
{
	return index == MSR_PERF_CAPABILITIES && !pmu_is_kvms(machine);
}

static void drop_hidden(const struct machine *machine, struct msr_batch *batch)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < batch->count; i++) {
		if (!is_hidden(machine, batch->entries[i].index))
			batch->entries[kept++] = batch->entries[i];
	}
	batch->count = kept;
}

/* KVM's list leaves the MTRRs out. */
static void add_mtrrs(struct msr_list *list)
{
	static const uint32_t ranges[][2] = {
		{ 0x200, 0x20f }, { 0x250, 0x250 }, { 0x258, 0x259 },
		{ 0x268, 0x26f }, { 0x2ff, 0x2ff },
	};

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		for (uint32_t index = ranges[i][0]; index <= ranges[i][1] && list->count < MAX_MSRS;
		     index++)
			list->indices[list->count++] = index;
	}
}

/* The list is the host's, so it has MSRs that these vCPUs do not. */
static int find_msrs(struct machine *machine, struct error *err)
{
	struct msr_list *list = malloc(sizeof(*list));
	uint32_t kept = 0;
	int ret;

	if (!list)
		return error_no_memory(err);
	list->count = MAX_MSRS;
	ret = kvm_call(machine->kvm.system_fd, KVM_GET_MSR_INDEX_LIST, list, err);
	if (ret < 0) {
		free(list);
		return ret;
	}
	add_mtrrs(list);
	for (uint32_t i = 0; i < list->count; i++) {
		uint32_t index = list->indices[i];
		uint64_t value;

		if (is_state(index) && !is_hidden(machine, index) &&
		    cpu_get_msr(machine->vcpus[0].fd, index, &value, err) == 0)
			list->indices[kept++] = index;
	}
	list->count = kept;
	machine->arch->msrs = list;
	return 0;
}

static int get_batch(const struct kvm_vcpu *vcpu, struct msr_batch *batch, struct error *err)
{
	int done = kvm_call(vcpu->fd, KVM_GET_MSRS, batch, err);

	if (done >= 0 && (uint32_t)done < batch->count)
		return error_set(err, -EIO, "KVM refuses MSR %#x", batch->entries[done].index);
	return done;
}

/* KVM stops at one that it refuses. That is no matter if it has the right value already. */
static int set_batch(const struct kvm_vcpu *vcpu, struct msr_batch *batch, struct error *err)
{
	for (;;) {
		int done = kvm_call(vcpu->fd, KVM_SET_MSRS, batch, err);
		struct kvm_msr_entry refused;
		uint64_t value;

		if (done < 0 || (uint32_t)done == batch->count)
			return done;
		refused = batch->entries[done++];
		if (cpu_get_msr(vcpu->fd, refused.index, &value, err) < 0)
			value = 0;
		if (value != refused.data)
			return error_set(err, -ENOEXEC,
					 "this host's KVM refuses %#" PRIx64
					 " in MSR %#x\n" OTHER_CPU_CURE,
					 (uint64_t)refused.data, refused.index);
		batch->count -= (uint32_t)done;
		memmove(batch->entries, batch->entries + done, batch->count * sizeof(refused));
	}
}

/* The guest chose its defences when it booted, and KVM would let it believe anything. */
static void check_flaws(const struct kvm_vcpu *vcpu, const struct msr_batch *batch,
			struct state_io *io)
{
	for (const struct kvm_msr_entry *entry = batch->entries;
	     entry < batch->entries + batch->count; entry++) {
		uint64_t own, flaws;
		struct error unused;

		if (entry->index != MSR_ARCH_CAPABILITIES ||
		    cpu_get_msr(vcpu->fd, entry->index, &own, &unused) < 0)
			continue;
		flaws = (entry->data ^ ADMITTED_FLAWS) & ~(own ^ ADMITTED_FLAWS);
		if (flaws)
			state_fail(io, -ENOEXEC,
				   OTHER_CPU
				   ": this one has flaws that the guest does not expect, "
				   "the bits %#" PRIx64 " of MSR %#x\n"
				   "boot the guest with a CPU template that fixes those bits",
				   flaws, entry->index);
	}
}

void msrs_snapshot(struct machine *machine, const struct kvm_vcpu *vcpu, struct state_io *io)
{
	const struct msr_list *list;
	size_t count;

	if (state_is_saving(io) && !machine->arch->msrs)
		state_keep(io, find_msrs(machine, io->err));
	list = state_is_saving(io) ? machine->arch->msrs : NULL;

	state_begin(io, "MSRS");
	count = state_count(io, list ? list->count : 0, MAX_MSRS);
	for (size_t first = 0; first < count; first += BATCH_SIZE) {
		struct msr_batch batch = { .count = (uint32_t)min_u64(count - first, BATCH_SIZE) };

		for (uint32_t i = 0; list && i < batch.count; i++)
			batch.entries[i].index = list->indices[first + i];
		if (state_is_saving(io))
			state_keep(io, get_batch(vcpu, &batch, io->err));
		for (uint32_t i = 0; i < batch.count; i++) {
			state_u32(io, &batch.entries[i].index);
			batch.entries[i].data = state_value(io, 8, batch.entries[i].data);
		}
		if (io->mode == STATE_RESTORE && !io->error && machine_is_portable(machine->config))
			check_flaws(vcpu, &batch, io);
		if (state_is_loaded(io)) {
			drop_hidden(machine, &batch);
			state_keep(io, set_batch(vcpu, &batch, io->err));
		}
	}
	state_end(io);
}
