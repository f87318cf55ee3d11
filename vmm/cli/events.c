// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/events.h"

#include <dirent.h>
#include <stdio.h>

#include "base/file.h"
#include "vmm/cli/suggest.h"
#include "vmm/vmm.h"

#define SPE_PMU "arm_spe"
/* Without jitter, the samples of a loop can all fall on the same few instructions. */
#define SPE_DEFAULTS "jitter,period=65536"
#define SPE_INTERVAL GENMASK(31, 8) /* PMSIRR_EL1.INTERVAL */

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define CACHE(cache, operation, result)                                                  \
	PERF_TYPE_HW_CACHE,                                                              \
		(PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
		 PERF_COUNT_HW_CACHE_RESULT_##result << 16)

static const struct named_event {
	const char *name;
	uint32_t type;
	uint64_t config;
} named_events[] = {
	{ "cycles", HARDWARE(CPU_CYCLES) },
	{ "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", HARDWARE(INSTRUCTIONS) },
	{ "branches", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", HARDWARE(BRANCH_MISSES) },
	{ "cache-references", HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", HARDWARE(CACHE_MISSES) },
	{ "bus-cycles", HARDWARE(BUS_CYCLES) },
	{ "ref-cycles", HARDWARE(REF_CPU_CYCLES) },
	{ "stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "L1-dcache-loads", CACHE(L1D, READ, ACCESS) },
	{ "L1-dcache-load-misses", CACHE(L1D, READ, MISS) },
	{ "L1-dcache-stores", CACHE(L1D, WRITE, ACCESS) },
	{ "L1-icache-loads", CACHE(L1I, READ, ACCESS) },
	{ "L1-icache-load-misses", CACHE(L1I, READ, MISS) },
	{ "LLC-loads", CACHE(LL, READ, ACCESS) },
	{ "LLC-load-misses", CACHE(LL, READ, MISS) },
	{ "LLC-stores", CACHE(LL, WRITE, ACCESS) },
	{ "LLC-store-misses", CACHE(LL, WRITE, MISS) },
	{ "dTLB-loads", CACHE(DTLB, READ, ACCESS) },
	{ "dTLB-load-misses", CACHE(DTLB, READ, MISS) },
	{ "dTLB-stores", CACHE(DTLB, WRITE, ACCESS) },
	{ "dTLB-store-misses", CACHE(DTLB, WRITE, MISS) },
	{ "iTLB-loads", CACHE(ITLB, READ, ACCESS) },
	{ "iTLB-load-misses", CACHE(ITLB, READ, MISS) },
	{ "task-clock", SOFTWARE(TASK_CLOCK) },
	{ "cpu-clock", SOFTWARE(CPU_CLOCK) },
	{ "context-switches", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "page-faults", SOFTWARE(PAGE_FAULTS) },
	{ "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", SOFTWARE(PAGE_FAULTS_MAJ) },
};

static bool find_generic(struct perf_event_attr *attr, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(named_events); i++) {
		if (strcasecmp(name, named_events[i].name) == 0) {
			attr->type = named_events[i].type;
			attr->config = named_events[i].config;
			return true;
		}
	}
	attr->type = PERF_TYPE_RAW;
	return event_is_raw(name, &attr->config);
}

/* "arm_spe_0" is called "arm_spe" too. */
static bool is_called(const char *root, const char *pmu, const char *name)
{
	size_t length = strlen(name);
	const char *rest = pmu + strnlen(pmu, length);

	return strncmp(pmu, name, length) == 0 &&
	       (!*rest || (*rest == '_' && !rest[1 + strspn(rest + 1, "0123456789")]));
}

/* Only a PMU of the cores can follow a thread. It is "cpu", or it lists its "cpus". */
static bool has_event(const char *root, const char *pmu, const char *name)
{
	char line[2];

	return (strcmp(pmu, "cpu") == 0 ||
		file_read_line(line, sizeof(line), "%s/%s/cpus", root, pmu) == 0) &&
	       file_read_line(line, sizeof(line), "%s/%s/events/%s", root, pmu, name) == 0;
}

/* The name of the first PMU that @matches, which the caller frees; or NULL. */
static char *find_pmu(const char *root, const char *name,
		      bool (*matches)(const char *root, const char *pmu, const char *name))
{
	struct dirent **entries = NULL;
	int count = scandir(root, &entries, NULL, versionsort);
	char *found = NULL;

	for (int i = 0; i < count; i++) {
		const char *pmu = entries[i]->d_name;

		if (!found && matches(root, pmu, name) && perf_pmu_type(root, pmu) >= 0)
			found = strdup(pmu);
		free(entries[i]);
	}
	free(entries);
	return found;
}

static int fail_unknown(const char *name, bool has_terms, const char *root, struct error *err)
{
	struct suggestion suggestion = { "" };

	for (size_t i = 0; i < ARRAY_SIZE(named_events); i++)
		suggestion_consider(&suggestion, name, "", named_events[i].name);
	suggestion_consider(&suggestion, name, "", SPE_PMU);
	if (has_terms)
		return error_set(err, -ENOENT,
				 "there is no PMU or event '%s'\n%sthis host's PMUs are in %s",
				 name, suggestion.text, root);
	return error_set(
		err, -ENOENT,
		"there is no event '%s'\n"
		"%suse one of perf's generic names, or r and the CPU's own number, as in r11",
		name, suggestion.text);
}

static int resolve_spe(struct perf_spec *event, const char *pmu, char *terms, const char *root,
		       struct error *err)
{
	char shortest[32] = "256", cpus[32] = "0", midr[32] = "0";
	int ret = event_apply_terms(event, root, pmu, (char[]){ SPE_DEFAULTS }, err);

	ret = ret ?: event_apply_terms(event, root, pmu, terms, err);
	file_read_line(shortest, sizeof(shortest), "%s/%s/caps/min_interval", root, pmu);
	file_read_line(cpus, sizeof(cpus), "%s/%s/cpumask", root, pmu);
	file_read_line(midr, sizeof(midr),
		       "/sys/devices/system/cpu/cpu%lu/regs/identification/midr_el1",
		       strtoul(cpus, NULL, 10));
	event->midr = strtoull(midr, NULL, 16);
	/* The driver would round it so in silence, and a record weighs what the CPU really uses. */
	event->attr.sample_period =
		max_u64(min_u64(event->attr.sample_period, SPE_INTERVAL) & SPE_INTERVAL,
			strtoull(shortest, NULL, 10));
	return ret;
}

/* @name is a generic event, a PMU, or an event that a PMU has in sysfs. @terms may be NULL. */
static int resolve(struct perf_spec *event, char *name, char *terms, const char *root,
		   struct error *err)
{
	char *pmu = NULL;
	bool is_pmu;
	int ret = 0;

	if (find_generic(&event->attr, name))
		return event_apply_terms(event, root, NULL, terms, err);
	event->is_spe = is_called(root, name, SPE_PMU);
	if (terms || event->is_spe)
		pmu = find_pmu(root, name, is_called);
	is_pmu = pmu;
	pmu = pmu ?: find_pmu(root, name, has_event);
	if (!pmu && strcmp(name, SPE_PMU) == 0)
		return perf_spe_missing(err);
	if (!pmu)
		return fail_unknown(name, terms, root, err);

	event->attr.type = (uint32_t)perf_pmu_type(root, pmu);
	if (!is_pmu)
		ret = event_apply_terms(event, root, pmu, name, err);
	if (ret == 0)
		ret = event->is_spe ? resolve_spe(event, pmu, terms, root, err) :
				      event_apply_terms(event, root, pmu, terms, err);
	free(pmu);
	return ret;
}

/* As in perf, to name one of a set leaves out the others. */
static int parse_modifiers(struct perf_spec *event, const char *modifiers, struct error *err)
{
	struct perf_event_attr *attr = &event->attr;
	bool sides = strpbrk(modifiers, "GH"), levels = strpbrk(modifiers, "ukh");

	if (modifiers[strspn(modifiers, "GHukh")])
		return error_set(
			err, -EINVAL,
			"%s has a modifier that vmm does not know\n"
			"use G for the guest, H for the host, u for user mode and k for the kernel",
			event->name);
	attr->exclude_guest = sides && !strchr(modifiers, 'G');
	attr->exclude_host = sides && !strchr(modifiers, 'H');
	attr->exclude_user = levels && !strchr(modifiers, 'u');
	attr->exclude_kernel = levels && !strchr(modifiers, 'k');
	attr->exclude_hv = levels && !strchr(modifiers, 'h');
	if (attr->type == PERF_TYPE_SOFTWARE && (attr->exclude_guest || attr->exclude_host))
		return error_set(err, -EINVAL,
				 "cannot count %s: Linux does not split software events by guest "
				 "and host\nleave out G and H",
				 event->name);
	return 0;
}

size_t event_length(const char *text)
{
	bool in_terms = false;
	size_t length = 0;

	for (; text[length] && (in_terms || !strchr(EVENT_SEPARATORS, text[length])); length++)
		in_terms ^= text[length] == '/';
	return length;
}

int event_parse(struct perf_spec *event, const char *text, size_t length, const char *root,
		struct error *err)
{
	char copy[sizeof(event->name)], *rest = copy, *name, *terms = NULL;

	if (length >= sizeof(copy))
		return error_set(err, -E2BIG,
				 "'%.64s...' is too long for an event\n"
				 "put commas between events, and keep each under %zu characters",
				 text, sizeof(copy));
	*event = (struct perf_spec){ "" };
	memcpy(event->name, text, length);
	memcpy(copy, event->name, sizeof(copy));
	if (strchr(copy, '/')) {
		name = strsep(&rest, "/");
		terms = strsep(&rest, "/");
		if (!rest)
			return error_set(err, -EINVAL,
					 "%s has no second slash\nwrite it like %s/%s/",
					 event->name, name, terms);
		rest += *rest == ':';
	} else {
		name = strsep(&rest, ":");
	}
	return resolve(event, name, terms, root, err) ?: parse_modifiers(event, rest ?: "", err);
}

/* The other software events happen in the host, or are caused by the sampling itself. */
static bool is_clock(const struct perf_event_attr *attr)
{
	return attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK;
}

int event_parse_for_profile(struct perf_spec *event, const char *text, const char *root,
			    struct error *err)
{
	const char *start = text + strspn(text, EVENT_SEPARATORS);
	struct perf_event_attr *attr = &event->attr;
	size_t length = event_length(start);
	int ret;

	if (!length || start[length + strspn(start + length, EVENT_SEPARATORS)])
		return error_set(err, -EINVAL,
				 "a profile has one event, and '%.128s' is not one\n"
				 "give one such as cycles, cache-misses or arm_spe//",
				 text);
	ret = event_parse(event, start, length, root, err);
	if (ret < 0)
		return ret;
	if (attr->exclude_guest || (attr->exclude_user && attr->exclude_kernel))
		return error_set(err, -EINVAL,
				 "%s leaves out the guest, and a profile has nothing else\n"
				 "leave out H and h; perf record profiles the host",
				 event->name);
	if (attr->type == PERF_TYPE_SOFTWARE &&
	    (!is_clock(attr) || attr->exclude_user || attr->exclude_kernel))
		return error_set(err, -EINVAL,
				 "%s is an event of the host's kernel, and not of the guest\n"
				 "use a hardware event, or task-clock with no modifier",
				 event->name);
	if (event->is_spe && attr->freq)
		return error_set(err, -EINVAL,
				 "SPE has a period, and no frequency\n"
				 "write it like arm_spe/period=4096/");
	if (attr->freq && attr->sample_freq > VMM_SAMPLE_MAX_HERTZ)
		return error_set(err, -ERANGE,
				 "%s asks for more than %d stacks a second\nlower its freq",
				 event->name, VMM_SAMPLE_MAX_HERTZ);
	attr->exclude_host = attr->type != PERF_TYPE_SOFTWARE;
	return 0;
}
