// SPDX-License-Identifier: Apache-2.0
/* Architectural performance monitoring version 2, from chapter 20 of the Intel SDM, volume 3. */
#include "arch/x86/pebs/pmu.h"

#define NR_COUNTERS  (PEBS_COUNTERS + PMU_FIXED_COUNTERS)
#define COUNTER_MASK GENMASK(PMU_COUNTER_BITS - 1, 0)

/* In the global MSRs */
#define FIRST_FIXED_BIT 32
#define GENERAL_BITS	GENMASK(PEBS_COUNTERS - 1, 0)
#define COUNTER_BITS	(GENERAL_BITS | (BIT(PMU_FIXED_COUNTERS) - 1) << FIRST_FIXED_BIT)
#define STATUS_COND_CHG BIT(63)

/* Each fixed counter has four bits of IA32_FIXED_CTR_CTRL. */
#define FIXED_OS  BIT(0)
#define FIXED_USR BIT(1)
#define FIXED_PMI BIT(3)

#define RDPMC_FIXED BIT(30)

/* Records of format 4 without the adaptive groups, written after the event; full-width writes. */
#define PERF_CAPABILITIES (BIT(6) | BIT(7) | 4 << 8 | BIT(13))

#define ICE_LAKE_SERVER 0x000606a6 /* family 6, model 0x6a */
#define LEAF_PMU	0xa
#define LEAF_KVM	0x40000001
#define LEAF_AMD	0x80000001
#define ARCH_EVENTS	7

#define LEAF1_ECX_VMX	 (1U << 5)
#define LEAF7_EDX_IBT	 (1U << 20)
#define LEAF7_1_EAX_FRED (1U << 17)
#define LEAF_AMD_ECX_SVM (1U << 2)
/* PV_UNHALT, PV_SEND_IPI and PV_SCHED_YIELD */
#define KVM_HYPERCALL_FEATURES (1U << 7 | 1U << 11 | 1U << 13)

static void hide_features(struct cpuid *cpuid)
{
	const struct cpuid_leaf hidden[] = {
		/* These use VMCALL, which on AMD KVM tries to rewrite in read-only code. */
		{ LEAF_KVM, .eax = cpuid_is_amd(cpuid) ? KVM_HYPERCALL_FEATURES : 0 },
		/* pebs_rdpmc.c needs ENDBR64 to do nothing, and faults to go through the IDT. */
		{ 7, 0, .edx = LEAF7_EDX_IBT },
		{ 7, 1, .eax = LEAF7_1_EAX_FRED },
		/* In a nested guest, a kick would find page tables that we cannot follow. */
		{ 1, .ecx = LEAF1_ECX_VMX },
		{ LEAF_AMD, .ecx = LEAF_AMD_ECX_SVM },
	};

	for (size_t i = 0; i < ARRAY_SIZE(hidden); i++) {
		struct cpuid_leaf *leaf = cpuid_find(cpuid, hidden[i].function, hidden[i].index);

		if (!leaf)
			continue;
		leaf->eax &= ~hidden[i].eax;
		leaf->ecx &= ~hidden[i].ecx;
		leaf->edx &= ~hidden[i].edx;
	}
}

int pebs_pmu_edit_cpuid(struct cpuid *cpuid)
{
	struct cpuid_leaf *pmu = cpuid_add(cpuid, LEAF_PMU, 0);
	struct cpuid_leaf *vendor = cpuid_add(cpuid, 0, 0), *features = cpuid_add(cpuid, 1, 0);

	if (!pmu || !vendor || !features)
		return -E2BIG;
	hide_features(cpuid);

	vendor->eax = (uint32_t)max_u64(vendor->eax, LEAF_PMU);
	vendor->ebx = (uint32_t)load_le("Genu", 4);
	vendor->edx = (uint32_t)load_le("ineI", 4);
	vendor->ecx = (uint32_t)load_le("ntel", 4);
	features->eax = ICE_LAKE_SERVER;
	features->ecx |= LEAF1_ECX_DTES64 | LEAF1_ECX_PDCM;
	features->edx |= LEAF1_EDX_DS;
	pmu->eax = ARCH_EVENTS << 24 | PMU_COUNTER_BITS << 16 | PEBS_COUNTERS << 8 | 2;
	pmu->ebx = pmu->ecx = 0;
	pmu->edx = PMU_COUNTER_BITS << 5 | PMU_FIXED_COUNTERS;
	return 0;
}

/* An MSR that holds what was written to it. */
struct plain_msr {
	uint32_t first, count;
	size_t offset;
	uint64_t valid;
};

static const struct plain_msr *find_plain(uint32_t msr, size_t *offset)
{
#define AT(member) offsetof(struct pebs_pmu, member)
	static const struct plain_msr table[] = {
		{ MSR_PMC0, PEBS_COUNTERS, AT(counters), COUNTER_MASK },
		{ MSR_A_PMC0, PEBS_COUNTERS, AT(counters), COUNTER_MASK },
		{ MSR_FIXED_CTR0, PMU_FIXED_COUNTERS, AT(counters[PEBS_COUNTERS]), COUNTER_MASK },
		{ MSR_PERFEVTSEL0, PEBS_COUNTERS, AT(evtsel), UINT32_MAX },
		{ MSR_FIXED_CTR_CTRL, 1, AT(fixed_ctrl), BIT(4 * PMU_FIXED_COUNTERS) - 1 },
		{ MSR_PERF_GLOBAL_CTRL, 1, AT(global_ctrl), COUNTER_BITS },
		{ MSR_PEBS_ENABLE, 1, AT(pebs_enable), GENERAL_BITS },
		{ MSR_DS_AREA, 1, AT(ds_area), UINT64_MAX },
	};
#undef AT

	for (const struct plain_msr *plain = table; plain < table + ARRAY_SIZE(table); plain++) {
		if (msr - plain->first < plain->count) {
			*offset = plain->offset + (msr - plain->first) * sizeof(uint64_t);
			return plain;
		}
	}
	return NULL;
}

bool pebs_pmu_read(const struct pebs_pmu *pmu, uint32_t msr, uint64_t *value)
{
	size_t offset;

	if (find_plain(msr, &offset))
		memcpy(value, (const char *)pmu + offset, sizeof(*value));
	else if (msr == MSR_PERF_GLOBAL_STATUS)
		*value = pmu->global_status;
	else if (msr == MSR_PERF_GLOBAL_OVF_CTRL)
		*value = 0;
	else if (msr == MSR_PERF_CAPABILITIES)
		*value = PERF_CAPABILITIES;
	else
		return false;
	return true;
}

static bool acknowledge(struct pebs_pmu *pmu, uint64_t bits)
{
	if (bits & ~(COUNTER_BITS | STATUS_OVF_BUFFER | STATUS_COND_CHG))
		return false;
	pmu->global_status &= ~bits;
	pmu->interrupting &= ~bits;
	pmu->interrupted = false;
	return true;
}

bool pebs_pmu_write(struct pebs_pmu *pmu, uint32_t msr, uint64_t value)
{
	size_t offset;
	const struct plain_msr *plain = find_plain(msr, &offset);

	if (!plain)
		return msr == MSR_PERF_GLOBAL_OVF_CTRL && acknowledge(pmu, value);
	/* The old counter MSRs take 32 bits, and extend the sign. */
	if (plain->first == MSR_PMC0)
		value = (uint64_t)(int64_t)(int32_t)value & COUNTER_MASK;
	if ((value & ~plain->valid) || (msr == MSR_DS_AREA && !x86_is_canonical(value, 57)))
		return false;
	memcpy((char *)pmu + offset, &value, sizeof(value));
	/*
	 * Hardware masks the LVT entry from a PMI until the guest unmasks it, which no monitor can
	 * see. A handler writes this MSR or acknowledges, so take either as the sign.
	 */
	if (msr == MSR_PERF_GLOBAL_CTRL)
		pmu->interrupted = false;
	return true;
}

/* Loaded as the guest would write them, which checks the values. */
static void snapshot_msrs(struct pebs_pmu *pmu, uint32_t first, uint32_t count, struct state_io *io)
{
	for (uint32_t msr = first; msr < first + count; msr++) {
		uint64_t value = 0;

		pebs_pmu_read(pmu, msr, &value);
		state_u64(io, &value);
		if (state_is_loaded(io))
			state_check(io, pebs_pmu_write(pmu, msr, value));
	}
}

void pebs_pmu_snapshot(struct pebs_pmu *pmu, struct state_io *io)
{
	state_begin(io, "PEBS");
	snapshot_msrs(pmu, MSR_A_PMC0, PEBS_COUNTERS, io);
	snapshot_msrs(pmu, MSR_FIXED_CTR0, PMU_FIXED_COUNTERS, io);
	snapshot_msrs(pmu, MSR_PERFEVTSEL0, PEBS_COUNTERS, io);
	snapshot_msrs(pmu, MSR_FIXED_CTR_CTRL, 1, io);
	snapshot_msrs(pmu, MSR_PERF_GLOBAL_CTRL, 1, io);
	snapshot_msrs(pmu, MSR_PEBS_ENABLE, 1, io);
	snapshot_msrs(pmu, MSR_DS_AREA, 1, io);
	state_u64(io, &pmu->global_status);
	state_u64(io, &pmu->interrupting);
	state_bool(io, &pmu->interrupted);
	state_check(io, !(pmu->global_status & ~(COUNTER_BITS | STATUS_OVF_BUFFER)) &&
				!(pmu->interrupting & ~pmu->global_status));
	state_end(io);
}

bool pebs_pmu_rdpmc(const struct pebs_pmu *pmu, uint32_t ecx, uint64_t *value)
{
	if (ecx < PEBS_COUNTERS)
		*value = pmu->counters[ecx];
	else if (ecx - RDPMC_FIXED < PMU_FIXED_COUNTERS)
		*value = pmu->counters[PEBS_COUNTERS + ecx - RDPMC_FIXED];
	else
		return false;
	return true;
}

static uint64_t global_bit(unsigned int counter)
{
	return BIT(counter < PEBS_COUNTERS ? counter : counter - PEBS_COUNTERS + FIRST_FIXED_BIT);
}

/* How a counter of either kind is set up, in the bits of an event selector. 0 while it is off. */
static uint64_t control(const struct pebs_pmu *pmu, unsigned int counter)
{
	uint64_t fixed;

	if (!(pmu->global_ctrl & global_bit(counter)))
		return 0;
	if (counter < PEBS_COUNTERS)
		return pmu->evtsel[counter] & EVTSEL_EN ? pmu->evtsel[counter] : 0;
	fixed = pmu->fixed_ctrl >> 4 * (counter - PEBS_COUNTERS);
	return (fixed & FIXED_OS ? EVTSEL_OS : 0) | (fixed & FIXED_USR ? EVTSEL_USR : 0) |
	       (fixed & FIXED_PMI ? EVTSEL_INT : 0);
}

bool pebs_pmu_is_counting(const struct pebs_pmu *pmu)
{
	for (unsigned int i = 0; i < NR_COUNTERS; i++) {
		if (control(pmu, i) & (EVTSEL_USR | EVTSEL_OS))
			return true;
	}
	return false;
}

static void set_status(struct pebs_pmu *pmu, uint64_t bit, bool interrupt)
{
	pmu->global_status |= bit;
	if (interrupt)
		pmu->interrupting |= bit;
}

/* The counters of @batch have wrapped. Write their record, and reload them. */
static enum pebs_outcome assist(struct pebs_pmu *pmu, struct pebs_store *store,
				const struct x86_mmu *mmu, const struct pebs_batch *batch)
{
	struct pebs_delivery delivery = pebs_store_deliver(store, mmu, batch);

	for (unsigned int i = 0; i < batch->nr_counters; i++) {
		unsigned int counter = batch->guest_counter[i];
		uint64_t reset = delivery.reset[counter] & COUNTER_MASK;

		/* A sample can span many periods, and still makes only one record. */
		pmu->counters[counter] =
			reset + pmu->counters[counter] % (COUNTER_MASK + 1 - reset);
	}
	if (delivery.at_threshold)
		set_status(pmu, STATUS_OVF_BUFFER, true);
	return delivery.written ? PEBS_RECORDED : PEBS_DROPPED;
}

enum pebs_outcome pebs_pmu_count(struct pebs_pmu *pmu, struct pebs_store *store,
				 const struct x86_mmu *mmu, const struct pebs_sample *sample)
{
	struct pebs_record record = { .ip = sample->ip, .tsc = sample->tsc };
	struct pebs_batch batch = { .records = &record, .nr_records = 1 };

	for (unsigned int i = 0; i < NR_COUNTERS; i++) {
		uint64_t setup = control(pmu, i), sum = pmu->counters[i] + sample->events;

		if (!(setup & (sample->user ? EVTSEL_USR : EVTSEL_OS)))
			continue;
		pmu->counters[i] = sum & COUNTER_MASK;
		if (sum <= COUNTER_MASK)
			continue;
		if (pmu->pebs_enable & global_bit(i)) {
			record.applicable_counters |= BIT(batch.nr_counters);
			batch.guest_counter[batch.nr_counters++] = (uint8_t)i;
		} else {
			set_status(pmu, global_bit(i), setup & EVTSEL_INT);
		}
	}
	return batch.nr_counters ? assist(pmu, store, mmu, &batch) : PEBS_NO_RECORD;
}
