/* SPDX-License-Identifier: Apache-2.0 */
/* Changes to the CPU that a guest is shown. docs/cpu-templates.md has their syntax. */
#ifndef ARCH_COMMON_CPU_TEMPLATE_H
#define ARCH_COMMON_CPU_TEMPLATE_H

#include "base/keys.h"

#define CPU_TEMPLATE_CURE "use a template that fits this host"

enum cpu_change_kind {
	CPU_CAPABILITY, /* KVM must have this one */
	/* On x86-64 */
	CPU_VENDOR, /* the host must be of this enum cpu_vendor */
	CPU_CPUID,
	CPU_MSR,
	/* On arm64 */
	CPU_FEATURES, /* the first word of those that KVM_ARM_VCPU_INIT takes */
	CPU_REGISTER,
};

enum cpu_vendor {
	CPU_INTEL,
	CPU_AMD,
};

struct cpu_change {
	enum cpu_change_kind kind;
	uint64_t id;	       /* of the capability, vendor, leaf, MSR or register */
	uint64_t mask, bits;   /* the bits in @mask get these values */
	uint32_t subleaf, reg; /* of CPUID; EAX is 0 */
};

struct cpu_template {
	struct cpu_change *changes; /* in the order in which they apply */
	size_t count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): @change is declared. */
#define cpu_template_for_each(change, template)                     \
	for (const struct cpu_change *change = (template)->changes; \
	     (change) && (change) < (template)->changes + (template)->count; (change)++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint64_t cpu_change_apply(const struct cpu_change *change, uint64_t value)
{
	return (value & ~change->mask) | change->bits;
}

/* For a struct cpu_template. Each value adds to it. It prints a name as the changes it stands for.
 */
extern const struct value_type cpu_template_type;

/* cpu_template_names.c: the changes that @name stands for and their number, or NULL. */
const struct cpu_change *cpu_template_find(const char *name, size_t *count);

#endif
