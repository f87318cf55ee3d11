// SPDX-License-Identifier: Apache-2.0
/*
 * The templates that Firecracker's clients ask for by name. Those for x86-64 list what a word keeps
 * wherever later CPUs have added features, so that they hold on hosts of any age. None of them
 * denies a flaw that the host has.
 */
#include "arch/common/cpu_template.h"
#include "base/units.h"

/* clang-format off */
enum { EAX, EBX, ECX, EDX };

#define SET(leaf, subleaf, reg, mask, bits) { CPU_CPUID, leaf, mask, bits, subleaf, reg }
#define HIDE(leaf, subleaf, reg, mask)	    SET(leaf, subleaf, reg, mask, 0)
#define KEEP(leaf, subleaf, reg, mask)	    HIDE(leaf, subleaf, reg, UINT32_MAX & ~(uint64_t)(mask))
#define SIGNATURE(value)		    SET(0x1, 0, EAX, 0x0fff3fff, value)

/* CPUID 0x1 */
#define HOST_ECX	(GENMASK(8, 2) | GENMASK(11, 10) | GENMASK(15, 14) | BIT(18)) /* VMX, power, debug */
#define FMA		BIT(12)
#define MOVBE		BIT(22)
#define HOST_EDX	(BIT(18) | GENMASK(22, 21) | BIT(27) | GENMASK(31, 29))
#define MCE_MTRR	(BIT(7) | BIT(12))

/* CPUID 0x7 */
#define IVY_BRIDGE_EBX	(BIT(0) | BIT(1) | BIT(7) | BIT(13) | BIT(20)) /* with SMAP */
#define HASWELL_EBX	(BIT(3) | BIT(5) | BIT(8) | BIT(10)) /* BMI1, AVX2, BMI2, INVPCID */
#define ERMS		BIT(9)
#define MITIGATIONS	(BIT(10) | GENMASK(29, 26) | BIT(31))

/* CPUID 0xd */
#define X87_SSE_AVX	GENMASK(2, 0)
#define XSAVEOPT	BIT(0)

/* CPUID 0x80000001 and 0x80000008 */
#define SVM		BIT(2)
#define LZCNT		BIT(5)
#define AMD_SSE		GENMASK(7, 6)
#define PREFETCHW	BIT(8)
#define MONITORX	BIT(29)
#define MMXEXT_FFXSR	(BIT(22) | BIT(25))
#define PAGE_1GB	BIT(26)
#define CLZERO		BIT(0)
#define WBNOINVD	BIT(9)

#define ARCH_CAPABILITIES 0x10a
#define RSBA_RRSBA	  (BIT(2) | BIT(19))
/* Its bits that Skylake and Cascade Lake have in common, and those that Cascade Lake may have */
#define OF_SKYLAKE	  UINT64_C(0x0c020c48)
#define OF_CASCADE_LAKE	  UINT64_C(0x1d0ae1ff)

#define HASWELL								\
	SIGNATURE(0x306f2),						\
	HIDE(0x1, 0, ECX, HOST_ECX),					\
	SET(0x1, 0, EDX, HOST_EDX | MCE_MTRR, MCE_MTRR),		\
	KEEP(0x7, 0, EBX, IVY_BRIDGE_EBX | HASWELL_EBX),		\
	SET(0x7, 0, EBX, ERMS, ERMS),					\
	KEEP(0x7, 0, ECX, 0),						\
	KEEP(0x7, 0, EDX, MITIGATIONS),					\
	KEEP(0x7, 1, EAX, 0),						\
	KEEP(0x7, 1, ECX, 0),						\
	KEEP(0x7, 1, EDX, 0),						\
	KEEP(0xd, 0, EAX, X87_SSE_AVX),					\
	KEEP(0xd, 1, EAX, XSAVEOPT),					\
	KEEP(0xd, 1, ECX, 0),						\
	HIDE(0x80000001, 0, ECX, PREFETCHW | MONITORX),			\
	HIDE(0x80000001, 0, EDX, PAGE_1GB),				\
	HIDE(0x80000008, 0, EBX, WBNOINVD)

static const struct cpu_change t2[] = { { CPU_VENDOR, CPU_INTEL }, HASWELL };

static const struct cpu_change c3[] = {
	{ CPU_VENDOR, CPU_INTEL }, HASWELL,
	SIGNATURE(0x306e4),
	HIDE(0x1, 0, ECX, FMA | MOVBE),
	HIDE(0x7, 0, EBX, HASWELL_EBX),
	HIDE(0x80000001, 0, ECX, LZCNT),
};

static const struct cpu_change t2s[] = {
	{ CPU_VENDOR, CPU_INTEL }, HASWELL,
	{ CPU_MSR, ARCH_CAPABILITIES, ~OF_SKYLAKE, RSBA_RRSBA },
};

static const struct cpu_change t2cl[] = {
	{ CPU_VENDOR, CPU_INTEL }, HASWELL,
	{ CPU_MSR, ARCH_CAPABILITIES, ~OF_CASCADE_LAKE, 0 },
};

static const struct cpu_change t2a[] = {
	{ CPU_VENDOR, CPU_AMD }, HASWELL,
	HIDE(0x80000001, 0, ECX, SVM | AMD_SSE),
	HIDE(0x80000001, 0, EDX, MMXEXT_FFXSR),
	HIDE(0x80000008, 0, EBX, CLZERO),
	HIDE(0x8000000a, 0, EDX, UINT32_MAX),
};

/* KVM's IDs of the registers */
#define ID_AA64PFR0_EL1	 UINT64_C(0x603000000013c020)
#define ID_AA64ISAR0_EL1 UINT64_C(0x603000000013c030)
#define ID_AA64ISAR1_EL1 UINT64_C(0x603000000013c031)
#define ID_AA64MMFR2_EL1 UINT64_C(0x603000000013c03a)

#define FIELD(id, low, value) { CPU_REGISTER, id, GENMASK((low) + 3, low), (uint64_t)(value) << (low) }

/* A Neoverse V1 with the instructions of an N1 */
static const struct cpu_change v1n1[] = {
	FIELD(ID_AA64PFR0_EL1, 32, 0),	/* SVE */
	FIELD(ID_AA64PFR0_EL1, 48, 0),	/* DIT */
	FIELD(ID_AA64ISAR0_EL1, 12, 1),	/* SHA2 */
	FIELD(ID_AA64ISAR0_EL1, 32, 0),	/* SHA3 */
	FIELD(ID_AA64ISAR0_EL1, 36, 0),	/* SM3 */
	FIELD(ID_AA64ISAR0_EL1, 40, 0),	/* SM4 */
	FIELD(ID_AA64ISAR0_EL1, 48, 0),	/* FHM */
	FIELD(ID_AA64ISAR0_EL1, 52, 0),	/* TS */
	FIELD(ID_AA64ISAR0_EL1, 60, 0),	/* RNDR */
	FIELD(ID_AA64ISAR1_EL1, 0, 1),	/* DPB */
	FIELD(ID_AA64ISAR1_EL1, 12, 0),	/* JSCVT */
	FIELD(ID_AA64ISAR1_EL1, 16, 0),	/* FCMA */
	FIELD(ID_AA64ISAR1_EL1, 20, 1),	/* LRCPC */
	FIELD(ID_AA64ISAR1_EL1, 44, 0),	/* BF16 */
	FIELD(ID_AA64ISAR1_EL1, 48, 0),	/* DGH */
	FIELD(ID_AA64ISAR1_EL1, 52, 0),	/* I8MM */
	FIELD(ID_AA64MMFR2_EL1, 32, 0),	/* AT */
};

#define NAMED(changes) { #changes, changes, ARRAY_SIZE(changes) }
/* clang-format on */

const struct cpu_change *cpu_template_find(const char *name, size_t *count)
{
	static const struct {
		const char *name;
		const struct cpu_change *changes;
		size_t count;
	} templates[] = { NAMED(c3), NAMED(t2), NAMED(t2s), NAMED(t2cl), NAMED(t2a), NAMED(v1n1) };

	for (size_t i = 0; i < ARRAY_SIZE(templates); i++) {
		if (text_is(name, templates[i].name)) {
			*count = templates[i].count;
			return templates[i].changes;
		}
	}
	return NULL;
}
