// SPDX-License-Identifier: Apache-2.0
/* CPU templates as text. */
#include "arch/common/cpu_template.h"

#include <ctype.h>
#include <elf.h>
#include <inttypes.h>
#include <stdio.h>

#include "arch/arch.h"
#include "base/units.h"

#define MAX_CHANGES 1024
#define MAX_WORDS   4

/* The bits of a register's ID that give its size, and their value for 64 bits */
#define REGISTER_SIZE	 GENMASK(55, 52)
#define REGISTER_SIZE_64 3

static const struct syntax {
	const char *name, *form;
	size_t nr_words;
	unsigned int width;    /* of its bitmap, or 0 if it has none */
	uint32_t architecture; /* or 0 for all */
} syntaxes[] = {
	[CPU_CAPABILITY] = { "needs", "needs=NUMBER", 1 },
	[CPU_VENDOR] = { "vendor", "vendor=intel|amd", 1, 0, EM_X86_64 },
	[CPU_CPUID] = { "cpuid", "cpuid:LEAF:SUBLEAF:eax|ebx|ecx|edx=BITS", 4, 32, EM_X86_64 },
	[CPU_MSR] = { "msr", "msr:NUMBER=BITS", 2, 64, EM_X86_64 },
	[CPU_FEATURES] = { "features", "features=BITS", 1, 32, EM_AARCH64 },
	[CPU_REGISTER] = { "reg", "reg:ID=BITS, with the ID of a register of up to 64 bits", 2, 64,
			   EM_AARCH64 },
};

static const char *const vendors[] = { [CPU_INTEL] = "intel", [CPU_AMD] = "amd", NULL };
static const char *const registers[] = { "eax", "ebx", "ecx", "edx", NULL };

static bool read_choice(const char *text, const char *const *choices, uint64_t *index)
{
	for (*index = 0; choices[*index]; ++*index) {
		if (text_is(text, choices[*index]))
			return true;
	}
	return false;
}

/* In decimal, or after 0x or 0b. */
static bool read_number(const char *text, uint64_t max, uint64_t *number)
{
	int base = 10;
	char *end;

	text += strspn(text, " \t");
	if (strncasecmp(text, "0x", 2) == 0 || strncasecmp(text, "0b", 2) == 0) {
		base = tolower((unsigned char)text[1]) == 'x' ? 16 : 2;
		text += 2;
	}
	if (!isxdigit((unsigned char)*text))
		return false;
	errno = 0;
	*number = strtoull(text, &end, base);
	return !errno && end != text && text_is(end, "") && *number <= max;
}

/* Bits that are left out at the front stay as they are, so any number of x may stand there. */
static bool read_bitmap(const char *text, unsigned int width, struct cpu_change *change)
{
	text += strspn(text, " \t");
	if (strncasecmp(text, "0b", 2) == 0)
		text += 2;
	if (!*text)
		return false;
	for (; *text && strchr("01xX_", *text); text++) {
		if (*text == '_')
			continue;
		if (change->mask & BIT(width - 1))
			return false;
		change->mask = change->mask << 1 | (*text == '0' || *text == '1');
		change->bits = change->bits << 1 | (*text == '1');
	}
	return text_is(text, "");
}

static bool read_place(const char *const *words, const char *value, struct cpu_change *change)
{
	uint64_t subleaf, reg;

	switch (change->kind) {
	case CPU_CAPABILITY:
		return read_number(value, UINT32_MAX, &change->id);
	case CPU_VENDOR:
		return read_choice(value, vendors, &change->id);
	case CPU_CPUID:
		if (!read_number(words[2], UINT32_MAX, &subleaf) ||
		    !read_choice(words[3], registers, &reg))
			return false;
		change->subleaf = (uint32_t)subleaf;
		change->reg = (uint32_t)reg;
		return read_number(words[1], UINT32_MAX, &change->id);
	case CPU_MSR:
		return read_number(words[1], UINT32_MAX, &change->id);
	case CPU_REGISTER:
		return read_number(words[1], UINT64_MAX, &change->id) &&
		       FIELD_GET(REGISTER_SIZE, change->id) <= REGISTER_SIZE_64;
	default:
		return true;
	}
}

static int add_changes(struct cpu_template *template, const struct cpu_change *changes,
		       size_t count, const char *name, struct error *err)
{
	const uint32_t architecture = syntaxes[changes->kind].architecture;
	struct cpu_change *all;

	if (architecture && architecture != arch_elf_machine)
		return error_set(err, -ENOTSUP, "'%.64s' is only for %s\n" CPU_TEMPLATE_CURE, name,
				 architecture == EM_X86_64 ? "x86-64" : "arm64");
	if (template->count + count > MAX_CHANGES)
		return error_set(err, -E2BIG, "a template can have at most %d changes",
				 MAX_CHANGES);
	all = reallocarray(template->changes, template->count + count, sizeof(*all));
	if (!all)
		return error_no_memory(err);
	memcpy(all + template->count, changes, count * sizeof(*all));
	template->changes = all;
	template->count += count;
	return 0;
}

static int add_change(struct cpu_template *template, const char *name, const char *value,
		      struct error *err)
{
	const char *words[MAX_WORDS] = { "", "", "", "" };
	char copy[256], *rest = copy;
	struct cpu_change change = { 0 };
	const struct syntax *syntax;
	size_t nr_words = 0;

	if (snprintf(copy, sizeof(copy), "%s", name) >= (int)sizeof(copy))
		return error_set(err, -E2BIG, "'%.64s...' is too long for a change", name);
	while (rest && nr_words < MAX_WORDS)
		words[nr_words++] = strsep(&rest, ":");
	while (change.kind < ARRAY_SIZE(syntaxes) && !text_is(copy, syntaxes[change.kind].name))
		change.kind++;
	if (change.kind == ARRAY_SIZE(syntaxes))
		return error_set(
			err, -EINVAL,
			"'%.64s' is neither a template nor a change\n"
			"choose none, C3, T2, T2S, T2CL, T2A or V1N1, or see cpu-templates.md",
			name);
	syntax = &syntaxes[change.kind];
	if (!value || rest || nr_words != syntax->nr_words || !read_place(words, value, &change))
		return error_set(err, -EINVAL, "'%.64s' is not a valid change\nwrite %s", name,
				 syntax->form);
	if (syntax->width && !read_bitmap(value, syntax->width, &change))
		return error_set(err, -EINVAL,
				 "'%.80s' is not a bitmap of up to %u bits\n"
				 "write 0b, and then 0, 1 or x for each bit, such as 0b10xx",
				 value, syntax->width);
	return add_changes(template, &change, 1, name, err);
}

static int add_item(void *opaque, const char *name, const char *value, struct error *err)
{
	struct cpu_template *template = opaque;
	size_t count;
	const struct cpu_change *changes = value ? NULL : cpu_template_find(name, &count);

	if (changes)
		return add_changes(template, changes, count, name, err);
	if (value || !text_is(name, "none"))
		return add_change(template, name, value, err);
	template->count = 0;
	return 0;
}

static bool duplicate_template(void *member)
{
	struct cpu_template *template = member, original = *template;
	const size_t size = original.count * sizeof(*original.changes);

	*template = (struct cpu_template){ size ? malloc(size) : NULL };
	if (!template->changes)
		return !size;
	memcpy(template->changes, original.changes, size);
	template->count = original.count;
	return true;
}

static void free_template(void *member)
{
	struct cpu_template *template = member;

	free(template->changes);
	*template = (struct cpu_template){ 0 };
}

static int add_list(const struct key *key, void *member, const char *text, struct error *err)
{
	struct cpu_template *template = member, draft = *template;
	int ret = duplicate_template(&draft) ? list_parse(text, add_item, &draft, err) :
					       error_no_memory(err);

	free_template(ret < 0 ? &draft : template);
	if (ret == 0)
		*template = draft;
	return ret;
}

static void print_change(const struct cpu_change *change, struct key_printer *printer)
{
	const struct syntax *syntax = &syntaxes[change->kind];
	char bits[64 + 1] = "";

	for (unsigned int i = 0; i < syntax->width; i++) {
		uint64_t bit = BIT(syntax->width - 1 - i);

		bits[i] = "x01"[!!(change->mask & bit) + !!(change->bits & bit)];
	}
	if (change->kind == CPU_CAPABILITY)
		key_print(printer, "needs=%" PRIu64, change->id);
	else if (change->kind == CPU_VENDOR)
		key_print(printer, "vendor=%s", vendors[change->id]);
	else if (change->kind == CPU_CPUID)
		key_print(printer, "cpuid:%#" PRIx64 ":%u:%s=0b%s", change->id, change->subleaf,
			  registers[change->reg], bits);
	else if (change->kind == CPU_FEATURES)
		key_print(printer, "features=0b%s", bits);
	else
		key_print(printer, "%s:%#" PRIx64 "=0b%s", syntax->name, change->id, bits);
}

static void print_template(const struct key *key, const void *member, struct key_printer *printer)
{
	cpu_template_for_each (change, (const struct cpu_template *)member)
		print_change(change, printer);
}

const struct value_type cpu_template_type = { sizeof(struct cpu_template), add_list, print_template,
					      .duplicate = duplicate_template,
					      .free = free_template };
