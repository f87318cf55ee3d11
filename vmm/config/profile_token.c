// SPDX-License-Identifier: Apache-2.0
#include "vmm/config/profile_token.h"

#include "arch/common/cmdline.h"
#include "base/keys.h"
#include "base/units.h"

#define TOKEN "vmm.profile="

enum kind {
	KIND_PMU,
	KIND_SPE,
	KIND_PEBS,
	KIND_PEBS_MODEL,
	NR_KINDS
};

static const char *const names[NR_KINDS] = { "pmu", "spe", "pebs", "pebs-model" };

static int add_kind(void *opaque, const char *word, const char *value, struct error *err)
{
	uint64_t *kinds = opaque;

	if (value)
		return error_set(err, -EINVAL, "'%.64s' takes no value\nleave that out", word);
	for (enum kind kind = 0; kind < NR_KINDS; kind++) {
		if (text_is(word, names[kind])) {
			*kinds |= BIT(kind);
			return 0;
		}
	}
	if (text_is(word, "none"))
		return 0;
	return error_set(err, -EINVAL,
			 "'%.64s' is not a kind of profiling\nlist some of pmu,spe,pebs,pebs-model",
			 word);
}

static int parse_kinds(const char *text, size_t size, uint64_t *kinds, struct error *err)
{
	char *list = strndup(text, size);
	int ret = list ? list_parse(list, add_kind, kinds, err) : error_no_memory(err);

	free(list);
	return ret;
}

int profile_kinds_parse(const char *text, uint64_t *result, struct error *err)
{
	uint64_t kinds = 0;
	int ret = parse_kinds(text, strlen(text), &kinds, err);

	if (ret == 0)
		*result = kinds;
	return ret;
}

static int read_tokens(const char *line, uint64_t *kinds, struct error *err)
{
	size_t size = 0;
	int ret = 0;

	while (ret == 0 && (line = cmdline_next_value(line, TOKEN, &size))) {
		ret = parse_kinds(line, size, kinds, err);
		line += size + (line[size] == '"');
	}
	return ret < 0 ? error_wrap(err, ret, "the kernel's argument vmm.profile") : 0;
}

int profile_token_honour(struct machine_config *machine, uint64_t allowed, struct error *err)
{
	uint64_t wanted = 0;
	int ret = read_tokens(machine->cmdline, &wanted, err) ?:
			  read_tokens(machine->append, &wanted, err);

	if (ret < 0)
		return ret;
	/* The guest may ask for what it has anyway, and for what comes with a grant. */
	allowed |= (machine->pmu ? BIT(KIND_PMU) : 0) | (machine->spe ? BIT(KIND_SPE) : 0);
	if (machine->pebs)
		allowed |= BIT(machine->pebs == PEBS_MODEL ? KIND_PEBS_MODEL : KIND_PEBS);
	if (allowed & (BIT(KIND_SPE) | BIT(KIND_PEBS)))
		allowed |= BIT(KIND_PMU);
	if (wanted & ~allowed) {
		const char *name = names[__builtin_ctzll(wanted & ~allowed)];

		return error_set(err, -EPERM,
				 "the kernel's arguments ask for " TOKEN
				 "%s, which is not granted\n"
				 "leave that out, or have the operator add --allow-profile %s",
				 name, name);
	}
	if ((wanted & BIT(KIND_PEBS)) && (wanted & BIT(KIND_PEBS_MODEL)))
		return error_set(err, -EINVAL,
				 TOKEN " asks for both pebs and pebs-model\nleave one of them out");
	machine->pmu |= (wanted & BIT(KIND_PMU)) != 0;
	machine->spe |= (wanted & BIT(KIND_SPE)) != 0;
	if (wanted & (BIT(KIND_PEBS) | BIT(KIND_PEBS_MODEL)))
		machine->pebs = wanted & BIT(KIND_PEBS) ? PEBS_HARDWARE : PEBS_MODEL;
	return 0;
}
