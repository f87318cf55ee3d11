// SPDX-License-Identifier: Apache-2.0
/* What stands between an event's slashes. sysfs says which bits of which word each term sets. */
#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "vmm/cli/events.h"
#include "vmm/cli/suggest.h"

struct context {
	struct perf_spec *event;
	const char *root, *pmu;
	struct error *err;
};

bool event_is_raw(const char *text, __u64 *config)
{
	size_t digits = *text == 'r' ? strspn(text + 1, "0123456789abcdefABCDEF") : 0;

	if (!digits || digits > 16 || text[1 + digits])
		return false;
	*config = strtoull(text + 1, NULL, 16);
	return true;
}

/* A term with no value is 1. As in perf, a leading 0 does not mean octal. */
static int parse_value(const char *name, const char *text, uint64_t *value, struct error *err)
{
	char *end;

	*value = 1;
	if (!text)
		return 0;
	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	if (!isdigit((unsigned char)*text) || *end || errno)
		return error_set(err, -EINVAL,
				 "%s is '%s', which is not a number of 64 bits\n"
				 "write it like %s=4096 or %s=0x1000",
				 name, text, name, name);
	return 0;
}

static __u64 *find_word(struct perf_spec *event, const char *name)
{
	static const char *const names[] = { "config", "config1", "config2", "config3" };
	__u64 *const words[] = { &event->attr.config, &event->attr.config1, &event->attr.config2,
				 &event->config3 };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcmp(name, names[i]) == 0)
			return words[i];
	}
	return NULL;
}

/* "0-7,32-35" or "16". Returns 0 for anything else. */
static uint64_t parse_bits(char *ranges)
{
	uint64_t mask = 0;

	for (char *range; (range = strsep(&ranges, ","));) {
		unsigned long low = strtoul(range, &range, 10);
		unsigned long high = *range == '-' ? strtoul(range + 1, &range, 10) : low;

		if (*range || low > high || high > 63)
			return 0;
		mask |= GENMASK(high, low);
	}
	return mask;
}

/* @format is like "config:0-7,32-35". The value fills those bits from the lowest. */
static int set_field(const struct context *context, const char *name, char *format, uint64_t value)
{
	__u64 *word = find_word(context->event, strsep(&format, ":"));
	uint64_t mask = format ? parse_bits(format) : 0;
	int width = __builtin_popcountll(mask);

	if (!word || !mask)
		return error_set(context->err, -ENOTSUP,
				 "vmm does not understand the format of %s\nleave that term out",
				 name);
	if (width < 64 && value >> width)
		return error_set(context->err, -ERANGE, "%s has only %d bit%s\nuse at most %llu",
				 name, width, width == 1 ? "" : "s", (1ULL << width) - 1);
	*word &= ~mask;
	for (; mask; mask &= mask - 1, value >>= 1)
		*word |= (value & 1) << __builtin_ctzll(mask);
	return 0;
}

static int set_rate(const struct context *context, const char *name, const char *text)
{
	uint64_t value;
	int ret = parse_value(name, text, &value, context->err);

	if (ret < 0)
		return ret;
	if (!value || value > INT64_MAX)
		return error_set(context->err, -ERANGE,
				 "%s is out of range\nuse a number from 1 to 2^63 - 1", name);
	context->event->attr.freq = strcmp(name, "freq") == 0;
	context->event->attr.sample_period = value;
	return 0;
}

static void suggest_from(struct suggestion *suggestion, const struct context *context,
			 const char *folder, const char *typed)
{
	const struct dirent *entry;
	char path[PATH_MAX];
	DIR *directory;

	snprintf(path, sizeof(path), "%s/%s/%s", context->root, context->pmu, folder);
	directory = opendir(path);
	if (!directory)
		return;
	while ((entry = readdir(directory))) {
		if (!strchr(entry->d_name, '.'))
			suggestion_consider(suggestion, typed, "", entry->d_name);
	}
	closedir(directory);
}

static int fail_unknown(const struct context *context, const char *name)
{
	struct suggestion suggestion = { "" };

	suggestion_consider(&suggestion, name, "", "period");
	suggestion_consider(&suggestion, name, "", "freq");
	if (!context->pmu)
		return error_set(context->err, -EINVAL,
				 "a generic event has no term '%s'\n%suse period, freq or name",
				 name, suggestion.text);
	suggest_from(&suggestion, context, "format", name);
	suggest_from(&suggestion, context, "events", name);
	return error_set(context->err, -EINVAL,
			 "%s has no term '%s'\n%suse period, or a name in %s/%s/format or events",
			 context->pmu, name, suggestion.text, context->root, context->pmu);
}

static bool read_pmu_file(char *line, size_t size, const struct context *context,
			  const char *folder, const char *name)
{
	return context->pmu && file_read_line(line, size, "%s/%s/%s/%s", context->root,
					      context->pmu, folder, name) == 0;
}

/* A term that is not the name of an event */
static int apply_setting(const struct context *context, char *term)
{
	struct perf_spec *event = context->event;
	const char *name = strsep(&term, "=");
	char format[128];
	uint64_t value;
	__u64 *word;
	int ret;

	if (term && *term && strcmp(name, "name") == 0) {
		snprintf(event->name, sizeof(event->name), "%s", term);
		return 0;
	}
	if (strcmp(name, "period") == 0 || strcmp(name, "freq") == 0)
		return set_rate(context, name, term ?: "");
	word = context->pmu ? find_word(event, name) : NULL;
	if (!word && !read_pmu_file(format, sizeof(format), context, "format", name))
		return fail_unknown(context, name);
	ret = parse_value(name, term, &value, context->err);
	if (ret < 0)
		return ret;
	if (!word)
		return set_field(context, name, format, value);
	*word = value;
	return 0;
}

/* An event that sysfs names is a list of settings. */
static int apply_term(const struct context *context, char *term)
{
	char settings[512], *rest = settings;
	int ret = 0;

	if (!read_pmu_file(settings, sizeof(settings), context, "events", term)) {
		if (context->pmu && event_is_raw(term, &context->event->attr.config))
			return 0;
		return apply_setting(context, term);
	}
	while (ret == 0 && rest)
		ret = apply_setting(context, strsep(&rest, ","));
	return ret;
}

int event_apply_terms(struct perf_spec *event, const char *root, const char *pmu, char *terms,
		      struct error *err)
{
	const struct context context = { event, root, pmu, err };
	int ret = 0;

	for (char *term; ret == 0 && (term = strsep(&terms, EVENT_SEPARATORS));)
		ret = *term ? apply_term(&context, term) : 0;
	return ret;
}
