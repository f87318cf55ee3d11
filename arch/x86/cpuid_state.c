// SPDX-License-Identifier: Apache-2.0
#include "arch/x86/cpuid_state.h"

#include <stdio.h>

#include "arch/common/machine.h"

#define SIGNATURE_MODEL	     GENMASK(7, 4)
#define SIGNATURE_FAMILY     GENMASK(11, 8)
#define SIGNATURE_EXT_MODEL  GENMASK(19, 16)
#define SIGNATURE_EXT_FAMILY GENMASK(27, 20)

enum cpuid_register {
	EAX,
	EBX,
	ECX,
	EDX
};

/* The registers in which each bit is a feature */
static const struct feature_word {
	uint32_t function, index;
	enum cpuid_register reg;
} feature_words[] = {
	{ 0x1, 0, ECX },	{ 0x1, 0, EDX },	{ 0x7, 0, EBX },
	{ 0x7, 0, ECX },	{ 0x7, 0, EDX },	{ 0x7, 1, EAX },
	{ 0x7, 1, EDX },	{ 0x7, 2, EDX },	{ 0xd, 0, EAX },
	{ 0xd, 1, EAX },	{ 0xd, 1, ECX },	{ 0x40000001, 0, EAX },
	{ 0x80000001, 0, ECX }, { 0x80000001, 0, EDX }, { 0x80000007, 0, EDX },
	{ 0x80000008, 0, EBX }, { 0x8000000a, 0, EDX }, { 0x80000021, 0, EAX },
};

static uint32_t features(const struct cpuid *cpuid, const struct feature_word *word)
{
	struct cpuid_leaf leaf = cpuid_get(cpuid, word->function, word->index);

	return *cpuid_register(&leaf, word->reg);
}

struct model_name {
	char text[64];
};

/* The stepping does not count. */
static struct model_name model_name(const struct cpuid *cpuid)
{
	struct cpuid_leaf leaf = cpuid_get(cpuid, 0, 0);
	const uint32_t vendor[] = { leaf.ebx, leaf.edx, leaf.ecx };
	uint32_t eax = cpuid_get(cpuid, 1, 0).eax;
	uint64_t family = FIELD_GET(SIGNATURE_FAMILY, eax) + FIELD_GET(SIGNATURE_EXT_FAMILY, eax);
	uint64_t model = FIELD_GET(SIGNATURE_EXT_MODEL, eax) << 4 | FIELD_GET(SIGNATURE_MODEL, eax);
	struct model_name name;

	snprintf(name.text, sizeof(name.text), "%.12s family %u model %u", (const char *)vendor,
		 (unsigned int)family, (unsigned int)model);
	return name;
}

static bool is_same_vendor(const struct cpuid *saved, const struct cpuid *host)
{
	return cpuid_get(saved, 0, 0).ebx == cpuid_get(host, 0, 0).ebx;
}

/* Take out of @cpuid what the guest has not been shown. */
static void hide_unseen(struct cpuid *cpuid, const struct machine_config *config,
			struct state_io *io)
{
	if (!io->error)
		state_keep(io, cpuid_apply_template(cpuid, &config->cpu_template, io->err));
	if (!machine_is_portable(config))
		return;
	cpuid_hide_unusable_amx(cpuid);
	cpuid_hide_debug_store(cpuid);
	cpuid_hide_pmu(cpuid);
}

/* Returns whether the guest could tell @host from @saved. */
static bool compare(const struct cpuid *saved, const struct cpuid *host,
		    const struct machine_config *config, struct state_io *io)
{
	bool differs = machine_is_portable(config);
	struct cpuid seen = *saved;

	if (machine_is_portable(config) ?
		    !is_same_vendor(saved, host) :
		    strcmp(model_name(saved).text, model_name(host).text) != 0)
		state_fail(io, -ENOEXEC, OTHER_CPU ": %s, and this is %s\n" OTHER_CPU_CURE,
			   model_name(saved).text, model_name(host).text);
	hide_unseen(&seen, config, io);
	for (size_t i = 0; i < ARRAY_SIZE(feature_words); i++) {
		const struct feature_word *word = &feature_words[i];
		uint32_t then = features(saved, word), now = features(host, word);
		/* What a template has made up was not there on the first host either. */
		uint32_t missing = then & features(&seen, word) & ~now;

		if (missing)
			state_fail(
				io, -ENOEXEC,
				OTHER_CPU
				": this one lacks the features %#x of CPUID %#x.%u, E%cX\n" OTHER_CPU_CURE
				", with the same kernel and microcode",
				missing, word->function, word->index, 'A' + (int)word->reg);
		differs |= then != now;
	}
	return differs;
}

bool cpuid_snapshot(struct cpuid *cpuid, const struct machine_config *config, struct state_io *io)
{
	struct cpuid saved = *cpuid;
	bool replace;

	state_begin(io, "CPID");
	saved.count = (uint32_t)state_count(io, saved.count, CPUID_MAX_LEAVES);
	for (struct cpuid_leaf *leaf = saved.leaves; leaf < saved.leaves + saved.count; leaf++) {
		state_u32(io, &leaf->function);
		state_u32(io, &leaf->index);
		state_u32(io, &leaf->flags);
		state_u32(io, &leaf->eax);
		state_u32(io, &leaf->ebx);
		state_u32(io, &leaf->ecx);
		state_u32(io, &leaf->edx);
	}
	replace = io->mode == STATE_RESTORE && compare(&saved, cpuid, config, io) &&
		  state_is_loaded(io);
	if (replace)
		*cpuid = saved;
	state_end(io);
	return replace;
}
