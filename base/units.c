// SPDX-License-Identifier: Apache-2.0
#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#define BLANKS " \t\r\n"

struct unit {
	const char *names; /* separated by spaces */
	uint64_t scale;
};

static const struct unit size_units[] = {
	{ "b byte bytes", 1 },	{ "k kb ki kib", KiB }, { "m mb mi mib", MiB },
	{ "g gb gi gib", GiB }, { "t tb ti tib", TiB }, { NULL, 0 },
};

static const struct unit time_units[] = {
	{ "us usec", 1000 },
	{ "ms msec", NS_PER_MS },
	{ "s sec secs second seconds", NS_PER_SEC },
	{ "m min mins minute minutes", 60 * NS_PER_SEC },
	{ "h hr hour hours", 3600 * NS_PER_SEC },
	{ "d day days", 86400 * NS_PER_SEC },
	{ NULL, 0 },
};

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, BLANKS);
}

bool text_is(const char *text, const char *word)
{
	size_t length = strlen(word);

	text = skip_blanks(text);
	return strncasecmp(text, word, length) == 0 && !*skip_blanks(text + length);
}

/* The scan_ functions advance *@cursor, and return 0, -EINVAL or -ERANGE. */
static int scan_digits(const char **cursor, uint64_t *value)
{
	if (!isdigit((unsigned char)**cursor))
		return -EINVAL;
	for (*value = 0; isdigit((unsigned char)**cursor); (*cursor)++) {
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, **cursor - '0', value))
			return -ERANGE;
	}
	return 0;
}

/* With no unit at the cursor, *@scale stays as it is. */
static int scan_unit(const char **cursor, const struct unit *units, uint64_t *scale)
{
	size_t length = 0;

	while (isalpha((unsigned char)(*cursor)[length]))
		length++;
	if (!length)
		return 0;
	for (; units->names; units++) {
		for (const char *name = units->names; *name;) {
			size_t name_length = strcspn(name, " ");

			if (name_length == length && strncasecmp(name, *cursor, length) == 0) {
				*cursor += length;
				*scale = units->scale;
				return 0;
			}
			name = skip_blanks(name + name_length);
		}
	}
	return -EINVAL;
}

/* A decimal fraction and its unit, in integers so that the locale has no say. */
static int scan_quantity(const char **cursor, const struct unit *units, uint64_t scale,
			 uint64_t *value)
{
	uint64_t whole = 0, numerator = 0, denominator = 1;
	unsigned __int128 total;
	int ret = 0;

	*cursor = skip_blanks(*cursor);
	if (**cursor != '.')
		ret = scan_digits(cursor, &whole);
	if (ret == 0 && **cursor == '.') {
		const char *digit = ++*cursor;

		ret = scan_digits(cursor, &numerator);
		for (; ret == 0 && digit < *cursor; digit++) {
			if (__builtin_mul_overflow(denominator, 10, &denominator))
				ret = -ERANGE;
		}
	}
	if (ret < 0)
		return ret;
	*cursor = skip_blanks(*cursor);
	if (scan_unit(cursor, units, &scale) < 0)
		return -EINVAL;
	*cursor = skip_blanks(*cursor);

	total = (unsigned __int128)whole * scale +
		(unsigned __int128)numerator * scale / denominator;
	if (total > UINT64_MAX)
		return -ERANGE;
	*value = (uint64_t)total;
	return 0;
}

static int bad_quantity(struct error *err, int code, const char *text, const char *kind,
			const char *examples)
{
	if (code == -ERANGE)
		return error_set(err, code, "'%.64s' is too large", text);
	return error_set(err, -EINVAL, "'%.64s' is not %s\nwrite it like %s", text, kind, examples);
}

int parse_count(const char *text, uint64_t *count, struct error *err)
{
	const char *cursor = skip_blanks(text);
	uint64_t value = 0;
	int ret = scan_digits(&cursor, &value);

	if (ret < 0 || *skip_blanks(cursor))
		return bad_quantity(err, ret, text, "a whole number", "1 or 16");
	*count = value;
	return 0;
}

int parse_size(const char *text, uint64_t bare_unit, uint64_t *bytes, struct error *err)
{
	const char *cursor = text;
	uint64_t value = 0;
	int ret = scan_quantity(&cursor, size_units, bare_unit, &value);

	if (ret < 0 || *cursor)
		return bad_quantity(err, ret, text, "a size", "64K, 512M or 1.5G");
	*bytes = value;
	return 0;
}

int parse_duration(const char *text, uint64_t *ns, struct error *err)
{
	const char *cursor = text;
	uint64_t total = 0;

	do {
		uint64_t part = 0;
		int ret = scan_quantity(&cursor, time_units, NS_PER_SEC, &part);

		/* Only a unit can join two parts: "1 2" and "1.2.3" are mistakes. */
		if (ret == 0 && *cursor) {
			const char *last = cursor - 1;

			while (strchr(BLANKS, *last))
				last--;
			if (!isalpha((unsigned char)*last))
				ret = -EINVAL;
		}
		if (ret == 0 && (__builtin_add_overflow(total, part, &total) || total > INT64_MAX))
			ret = -ERANGE;
		if (ret < 0)
			return bad_quantity(err, ret, text, "a duration", "500ms, 2s or 5m");
	} while (*cursor);
	*ns = total;
	return 0;
}

int parse_bool(const char *text, bool *value, struct error *err)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (text_is(text, words[i])) {
			*value = i % 2;
			return 0;
		}
	}
	return error_set(err, -EINVAL, "'%.64s' is neither true nor false", text);
}

static int scan_cpu_range(const char **cursor, cpu_set_t *cpus)
{
	uint64_t first, last;
	int ret = scan_digits(cursor, &first);

	if (ret < 0)
		return ret;
	last = first;
	*cursor = skip_blanks(*cursor);
	if (**cursor == '-') {
		*cursor = skip_blanks(*cursor + 1);
		ret = scan_digits(cursor, &last);
	}
	if (ret < 0 || last < first)
		return -EINVAL;
	if (last >= CPU_SETSIZE)
		return -ERANGE;
	for (uint64_t cpu = first; cpu <= last; cpu++)
		CPU_SET(cpu, cpus);
	return 0;
}

int parse_cpu_list(const char *text, cpu_set_t *cpus, struct error *err)
{
	const char *cursor = skip_blanks(text);
	cpu_set_t set;

	CPU_ZERO(&set);
	do {
		int ret = scan_cpu_range(&cursor, &set);

		if (ret < 0)
			return bad_quantity(err, ret, text, "a list of CPUs", "2 or 0-3,8");
		cursor += strspn(cursor, BLANKS ",");
	} while (*cursor);
	*cpus = set;
	return 0;
}

struct unit_text size_text(uint64_t bytes)
{
	static const char *const suffixes[] = { "", "K", "M", "G", "T" };
	struct unit_text out;
	size_t unit = 0;

	for (; bytes && bytes % 1024 == 0 && unit + 1 < ARRAY_SIZE(suffixes); unit++)
		bytes /= 1024;
	snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", bytes, suffixes[unit]);
	return out;
}

struct unit_text duration_text(uint64_t ns)
{
	struct unit_text out;

	snprintf(out.text, sizeof(out.text), "%" PRIu64 ".%09" PRIu64 "s", ns / NS_PER_SEC,
		 ns % NS_PER_SEC);
	return out;
}

struct unit_text cpu_list_text(const cpu_set_t *cpus)
{
	struct unit_text out = { "" };

	for (unsigned int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		size_t used = strlen(out.text);
		bool follows = cpu > 0 && CPU_ISSET(cpu - 1, cpus);
		bool precedes = cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus);
		const char *separator = follows ? "-" : ",";

		if (CPU_ISSET(cpu, cpus) && !(follows && precedes))
			snprintf(out.text + used, sizeof(out.text) - used, "%s%u",
				 used ? separator : "", cpu);
	}
	return out;
}
