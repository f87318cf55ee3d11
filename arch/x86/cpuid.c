// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/cpuid.h"

#include <inttypes.h>

#define LEAF_VENDOR	  0x0
#define LEAF_FEATURES	  0x1
#define LEAF_CACHES	  0x4
#define LEAF_MORE	  0x7
#define LEAF_PERFMON	  0xa
#define LEAF_TOPOLOGY	  0xb
#define LEAF_XSAVE	  0xd
#define LEAF_ARCH_LBR	  0x1c
#define LEAF_TOPOLOGY_V2  0x1f
#define LEAF_PERFMON_EXT  0x23
#define LEAF_AMD_FEATURES 0x80000001
#define LEAF_SIZES	  0x80000008
#define LEAF_AMD_IBS	  0x8000001b
#define LEAF_AMD_CACHES	  0x8000001d
#define LEAF_AMD_IDS	  0x8000001e
#define LEAF_AMD_PERFMON  0x80000022
#define LEAF_AMD_TOPOLOGY 0x80000026

#define FEATURES_EBX_COUNT	  GENMASK(23, 16)
#define FEATURES_EBX_APIC_ID	  GENMASK(31, 24)
#define FEATURES_ECX_DTES64	  BIT(2)
#define FEATURES_ECX_DS_CPL	  BIT(4)
#define FEATURES_ECX_PDCM	  BIT(15)
#define FEATURES_ECX_TSC_DEADLINE BIT(24)
#define FEATURES_ECX_HYPERVISOR	  BIT(31)
#define FEATURES_EDX_DS		  BIT(21)
#define FEATURES_EDX_HTT	  BIT(28)
#define CACHES_EAX_TYPE		  GENMASK(4, 0)
#define CACHES_EAX_LEVEL	  GENMASK(7, 5)
#define CACHES_EAX_SHARING	  GENMASK(25, 14)
#define CACHES_EAX_CORES	  GENMASK(31, 26)
#define MORE_ECX_LA57		  BIT(16)
#define MORE_EDX_ARCH_LBR	  BIT(19)
#define MORE_EDX_AMX		  (BIT(22) | BIT(24) | BIT(25))
#define MORE_1_EAX_AMX_FP16	  BIT(21)
#define MORE_1_EDX_AMX_COMPLEX	  BIT(8)
#define PERFMON_EAX_VERSION	  GENMASK(7, 0)
#define XSAVE_EAX_TILE_DATA	  BIT(18)
#define TOPOLOGY_ECX_TYPE	  GENMASK(15, 8)
#define AMD_ECX_CMP_LEGACY	  BIT(1)
#define AMD_ECX_IBS		  BIT(10)
#define AMD_ECX_PERFCTR_CORE	  BIT(23)
#define AMD_ECX_PERFCTR_NB	  BIT(24)
#define AMD_ECX_PERFCTR_LLC	  BIT(28)
#define SIZES_EAX_PHYSICAL	  GENMASK(7, 0)
#define SIZES_EAX_GUEST_PHYSICAL  GENMASK(23, 16)
#define SIZES_ECX_NC		  GENMASK(7, 0)
#define SIZES_ECX_APIC_ID_SIZE	  GENMASK(15, 12)
#define IDS_EBX_THREADS		  GENMASK(15, 8)

#define TOPOLOGY_THREAD	      1
#define TOPOLOGY_CORE	      2
#define DEFAULT_PHYSICAL_BITS 36

struct place {
	unsigned int id, nr_cpus;
	unsigned int id_bits;	  /* how many bits of an APIC ID number the CPU */
	unsigned int thread_bits; /* and how many of those the thread in its core */
	bool amd;
};

static void set_field(uint32_t *reg, uint64_t mask, uint64_t value)
{
	*reg = (uint32_t)((*reg & ~mask) | FIELD_PREP(mask, value));
}

static void clear_leaf(struct cpuid_leaf *leaf)
{
	leaf->eax = leaf->ebx = leaf->ecx = leaf->edx = 0;
}

static uint32_t position_of(const struct cpuid *cpuid, uint32_t function, uint32_t index)
{
	uint32_t i;

	for (i = 0; i < cpuid->count; i++) {
		const struct cpuid_leaf *leaf = &cpuid->leaves[i];

		if (leaf->function == function &&
		    (leaf->index == index || !(leaf->flags & CPUID_HAS_SUBLEAF)))
			break;
	}
	return i;
}

struct cpuid_leaf *cpuid_find(struct cpuid *cpuid, uint32_t function, uint32_t index)
{
	uint32_t i = position_of(cpuid, function, index);

	return i < cpuid->count ? &cpuid->leaves[i] : NULL;
}

struct cpuid_leaf cpuid_get(const struct cpuid *cpuid, uint32_t function, uint32_t index)
{
	uint32_t i = position_of(cpuid, function, index);

	return i < cpuid->count ? cpuid->leaves[i] : (struct cpuid_leaf){ 0 };
}

struct cpuid_leaf *cpuid_add(struct cpuid *cpuid, uint32_t function, uint32_t index)
{
	uint32_t i = position_of(cpuid, function, index);

	if (i == CPUID_MAX_LEAVES)
		return NULL;
	if (i == cpuid->count)
		cpuid->leaves[cpuid->count++] = (struct cpuid_leaf){ function, index };
	return &cpuid->leaves[i];
}

bool cpuid_is_amd(const struct cpuid *cpuid)
{
	uint32_t start = cpuid_get(cpuid, LEAF_VENDOR, 0).ebx;

	return start == load_le("Auth", 4) || start == load_le("Hygo", 4);
}

unsigned int cpuid_physical_bits(const struct cpuid *cpuid)
{
	uint32_t eax = cpuid_get(cpuid, LEAF_SIZES, 0).eax;
	/* KVM gives the second number where it can map less than the CPU can address. */
	uint64_t bits =
		FIELD_GET(SIZES_EAX_GUEST_PHYSICAL, eax) ?: FIELD_GET(SIZES_EAX_PHYSICAL, eax);

	return (unsigned int)bits ?: DEFAULT_PHYSICAL_BITS;
}

bool cpuid_has_la57(const struct cpuid *cpuid)
{
	return cpuid_get(cpuid, LEAF_MORE, 0).ecx & MORE_ECX_LA57;
}

bool cpuid_has_pmu(const struct cpuid *cpuid)
{
	if (cpuid_is_amd(cpuid))
		return cpuid_get(cpuid, LEAF_AMD_FEATURES, 0).ecx & AMD_ECX_PERFCTR_CORE;
	return cpuid_get(cpuid, LEAF_PERFMON, 0).eax & PERFMON_EAX_VERSION;
}

uint32_t *cpuid_register(struct cpuid_leaf *leaf, unsigned int index)
{
	return (uint32_t *[]){ &leaf->eax, &leaf->ebx, &leaf->ecx, &leaf->edx }[index];
}

/* A leaf that is missing has no features to hide. */
static int change_leaf(struct cpuid *cpuid, const struct cpu_change *change, struct error *err)
{
	struct cpuid_leaf *leaf = cpuid_find(cpuid, (uint32_t)change->id, change->subleaf);
	uint32_t *reg = leaf ? cpuid_register(leaf, change->reg) : NULL;

	if (reg)
		*reg = (uint32_t)cpu_change_apply(change, *reg);
	else if (change->bits)
		return error_set(err, -ENOTSUP,
				 "the CPU template sets bits in CPUID %#" PRIx64
				 ".%u, and this host has no such leaf\n" CPU_TEMPLATE_CURE,
				 change->id, change->subleaf);
	return 0;
}

int cpuid_apply_template(struct cpuid *cpuid, const struct cpu_template *template,
			 struct error *err)
{
	const bool is_amd = cpuid_is_amd(cpuid);

	cpu_template_for_each (change, template) {
		int ret = change->kind == CPU_CPUID ? change_leaf(cpuid, change, err) : 0;

		if (ret < 0)
			return ret;
		if (change->kind == CPU_VENDOR && (change->id == CPU_AMD) != is_amd)
			return error_set(err, -ENOTSUP,
					 "the CPU template is for %s, and this host's CPU is not\n"
					 "choose %s, or leave the template out",
					 is_amd ? "Intel" : "AMD",
					 is_amd ? "T2A" : "C3, T2, T2S or T2CL");
	}
	return 0;
}

void cpuid_set_virtual(struct cpuid *cpuid, bool tsc_deadline)
{
	struct cpuid_leaf *leaf = cpuid_find(cpuid, LEAF_FEATURES, 0);

	if (!leaf)
		return;
	set_field(&leaf->ecx, FEATURES_ECX_HYPERVISOR, true);
	set_field(&leaf->ecx, FEATURES_ECX_TSC_DEADLINE, tsc_deadline);
}

/* Intel counts the APIC IDs that could share a cache, and AMD the processors that do. */
static void place_cache(struct cpuid_leaf *leaf, const struct place *place)
{
	uint64_t ids = BIT(place->id_bits), all = place->amd ? place->nr_cpus : ids;

	if (!(leaf->eax & CACHES_EAX_TYPE))
		return;
	set_field(&leaf->eax, CACHES_EAX_SHARING,
		  FIELD_GET(CACHES_EAX_LEVEL, leaf->eax) < 3 ? BIT(place->thread_bits) - 1 :
							       all - 1);
	if (leaf->function == LEAF_CACHES)
		set_field(&leaf->eax, CACHES_EAX_CORES, min_u64(ids >> place->thread_bits, 64) - 1);
}

static void place_leaf(struct cpuid_leaf *leaf, const struct place *place)
{
	switch (leaf->function) {
	case LEAF_FEATURES:
		set_field(&leaf->ebx, FEATURES_EBX_APIC_ID, place->id);
		set_field(&leaf->ebx, FEATURES_EBX_COUNT,
			  place->amd ? place->nr_cpus : min_u64(BIT(place->id_bits), UINT8_MAX));
		set_field(&leaf->edx, FEATURES_EDX_HTT, place->nr_cpus > 1);
		break;
	case LEAF_CACHES:
	case LEAF_AMD_CACHES:
		place_cache(leaf, place);
		break;
	case LEAF_TOPOLOGY:
	case LEAF_TOPOLOGY_V2:
		/* Levels that the host has and we do not end the list. */
		leaf->flags |= CPUID_HAS_SUBLEAF;
		clear_leaf(leaf);
		leaf->ecx = leaf->index;
		leaf->edx = place->id;
		break;
	case LEAF_AMD_FEATURES:
		set_field(&leaf->ecx, AMD_ECX_CMP_LEGACY, place->amd && place->nr_cpus > 1);
		break;
	case LEAF_SIZES:
		if (place->amd) {
			set_field(&leaf->ecx, SIZES_ECX_NC, place->nr_cpus - 1);
			set_field(&leaf->ecx, SIZES_ECX_APIC_ID_SIZE, place->id_bits);
		}
		break;
	case LEAF_AMD_IDS:
		clear_leaf(leaf);
		leaf->eax = place->id;
		leaf->ebx = place->id >> place->thread_bits;
		set_field(&leaf->ebx, IDS_EBX_THREADS, BIT(place->thread_bits) - 1);
		break;
	case LEAF_AMD_TOPOLOGY:
		clear_leaf(leaf);
		break;
	default:
		break;
	}
}

static int add_levels(struct cpuid *cpuid, uint32_t function, const struct place *place)
{
	const struct {
		uint32_t type, shift, count;
	} levels[] = {
		{ TOPOLOGY_THREAD, place->thread_bits, 1U << place->thread_bits },
		{ TOPOLOGY_CORE, place->id_bits, place->nr_cpus },
		{ 0 },
	};

	if (cpuid_get(cpuid, LEAF_VENDOR, 0).eax < function)
		return 0;
	for (uint32_t i = 0; i < ARRAY_SIZE(levels); i++) {
		struct cpuid_leaf *leaf = cpuid_add(cpuid, function, i);

		if (!leaf)
			return -E2BIG;
		place_leaf(leaf, place);
		leaf->eax = levels[i].shift;
		leaf->ebx = levels[i].count;
		set_field(&leaf->ecx, TOPOLOGY_ECX_TYPE, levels[i].type);
	}
	return 0;
}

int cpuid_set_topology(struct cpuid *cpuid, unsigned int id, unsigned int nr_cpus, bool smt)
{
	struct place place = { .id = id, .nr_cpus = nr_cpus, .amd = cpuid_is_amd(cpuid) };

	place.thread_bits = smt && nr_cpus > 1;
	while (BIT(place.id_bits) < nr_cpus)
		place.id_bits++;
	for (uint32_t i = 0; i < cpuid->count; i++)
		place_leaf(&cpuid->leaves[i], &place);
	return add_levels(cpuid, LEAF_TOPOLOGY, &place) ?:
							  add_levels(cpuid, LEAF_TOPOLOGY_V2, &place);
}

void cpuid_hide_pmu(struct cpuid *cpuid)
{
	for (uint32_t i = 0; i < cpuid->count; i++) {
		struct cpuid_leaf *leaf = &cpuid->leaves[i];

		switch (leaf->function) {
		case LEAF_FEATURES:
			set_field(&leaf->ecx, FEATURES_ECX_PDCM, 0);
			break;
		case LEAF_MORE:
			if (leaf->index == 0)
				set_field(&leaf->edx, MORE_EDX_ARCH_LBR, 0);
			break;
		case LEAF_AMD_FEATURES:
			set_field(&leaf->ecx,
				  AMD_ECX_IBS | AMD_ECX_PERFCTR_CORE | AMD_ECX_PERFCTR_NB |
					  AMD_ECX_PERFCTR_LLC,
				  0);
			break;
		case LEAF_PERFMON:
		case LEAF_ARCH_LBR:
		case LEAF_PERFMON_EXT:
		case LEAF_AMD_IBS:
		case LEAF_AMD_PERFMON:
			clear_leaf(leaf);
			break;
		default:
			break;
		}
	}
}

void cpuid_hide_unusable_amx(struct cpuid *cpuid)
{
	struct cpuid_leaf *first = cpuid_find(cpuid, LEAF_MORE, 0);
	struct cpuid_leaf *second = cpuid_find(cpuid, LEAF_MORE, 1);

	if (cpuid_get(cpuid, LEAF_XSAVE, 0).eax & XSAVE_EAX_TILE_DATA)
		return;
	if (first)
		set_field(&first->edx, MORE_EDX_AMX, 0);
	if (second) {
		set_field(&second->eax, MORE_1_EAX_AMX_FP16, 0);
		set_field(&second->edx, MORE_1_EDX_AMX_COMPLEX, 0);
	}
}

void cpuid_hide_debug_store(struct cpuid *cpuid)
{
	struct cpuid_leaf *leaf = cpuid_find(cpuid, LEAF_FEATURES, 0);

	if (!leaf)
		return;
	set_field(&leaf->ecx, FEATURES_ECX_DTES64 | FEATURES_ECX_DS_CPL, 0);
	set_field(&leaf->edx, FEATURES_EDX_DS, 0);
}
