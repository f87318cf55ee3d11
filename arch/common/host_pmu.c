// SPDX-License-Identifier: Apache-2.0
#include "arch/common/host_pmu.h"

#include <ctype.h>
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/units.h"

#define SEPARATORS ", \t\r\n"

static bool read_pmu(struct host_pmu *pmu, const char *root, const char *name,
		     const char *cpus_file)
{
	char line[4096];
	struct error ignored;
	uint64_t type;

	if (file_read_line(line, sizeof(line), "%s/%s/type", root, name) < 0 ||
	    parse_count(line, &type, &ignored) < 0 || type > INT_MAX ||
	    file_read_line(line, sizeof(line), "%s/%s/%s", root, name, cpus_file) < 0 ||
	    parse_cpu_list(line, &pmu->cpus, &ignored) < 0)
		return false;
	pmu->root = root;
	pmu->type = (int)type;
	snprintf(pmu->name, sizeof(pmu->name), "%s", name);
	return true;
}

/* 0 with no CPU in common; otherwise it grows with their number, then with the highest one. */
static unsigned int score(const cpu_set_t *cpus, const cpu_set_t *within)
{
	unsigned int count = 0, highest = 0;

	for (unsigned int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, cpus) && CPU_ISSET(cpu, within)) {
			count++;
			highest = cpu;
		}
	}
	return count * CPU_SETSIZE + highest;
}

int host_pmu_choose(struct host_pmu *pmu, const char *root, const char *prefix,
		    const char *cpus_file, const cpu_set_t *within)
{
	DIR *directory = opendir(root);
	const struct dirent *entry;
	unsigned int best = 0;
	int ret = -ENOENT;

	if (!directory)
		return ret;
	while ((entry = readdir(directory))) {
		struct host_pmu candidate;

		if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0 ||
		    !read_pmu(&candidate, root, entry->d_name, cpus_file) ||
		    score(&candidate.cpus, within) < best)
			continue;
		*pmu = candidate;
		best = score(&candidate.cpus, within);
		ret = best ? 0 : -ENXIO;
	}
	closedir(directory);
	return ret;
}

int host_pmu_parse_id(const char *text, struct host_pmu_id *id, struct error *err)
{
	const char *colon = strchrnul(text, ':');
	char *number = strndup(text, (size_t)(colon - text));
	uint64_t type;
	cpu_set_t cpus;
	int ret = number ? parse_count(number, &type, err) : error_no_memory(err);

	free(number);
	memset(&cpus, 0xff, sizeof(cpus));
	if (ret == 0 && *colon)
		ret = parse_cpu_list(colon + 1, &cpus, err);
	if (ret == 0 && (!type || type > INT_MAX))
		return error_set(err, -ERANGE,
				 "no PMU has the type %" PRIu64 "\ntake it from " HOST_PMU_ROOT
				 "/NAME/type",
				 type);
	if (ret == 0)
		*id = (struct host_pmu_id){ (int)type, cpus };
	return ret;
}

bool host_pmu_from_id(struct host_pmu *pmu, const struct host_pmu_id *id, const char *name)
{
	if (!id->type)
		return false;
	*pmu = (struct host_pmu){ .root = HOST_PMU_ROOT, .type = id->type, .cpus = id->cpus };
	snprintf(pmu->name, sizeof(pmu->name), "%s", name);
	return true;
}

/* "17", "0x11" or perf's "r11". Returns where the number ends, or NULL. */
static const char *scan_event_number(const char *text, uint16_t *number)
{
	bool raw = text[0] == 'r';
	unsigned long value;
	char *end;

	if (!(raw ? isxdigit((unsigned char)text[1]) : isdigit((unsigned char)text[0])))
		return NULL;
	value = strtoul(text + raw, &end, raw || text[1] == 'x' ? 16 : 10);
	if (value > UINT16_MAX)
		return NULL;
	*number = (uint16_t)value;
	return end;
}

static bool parse_numbers(const char *word, struct pmu_event_range *range)
{
	word = scan_event_number(word, &range->first);
	range->last = range->first;
	if (word && *word == '-')
		word = scan_event_number(word + 1, &range->last);
	return word && !*word && range->first <= range->last;
}

/* sysfs has "event=0x11" or "event=0xc4,umask=0x01"; the unit mask is the upper byte. */
static bool read_event(const struct host_pmu *pmu, const char *name, struct pmu_event_range *range)
{
	const char *event, *umask;
	uint16_t number, mask = 0;
	char line[256];

	if (strchr(name, '/') ||
	    file_read_line(line, sizeof(line), "%s/%s/events/%s", pmu->root, pmu->name, name) < 0)
		return false;
	event = strstr(line, "event=");
	umask = strstr(line, "umask=");
	if (!event || !scan_event_number(event + strlen("event="), &number) ||
	    (umask && !scan_event_number(umask + strlen("umask="), &mask)))
		return false;
	/* AMD's event numbers above 0xff would spill into the unit mask. */
	if (umask && number > UINT8_MAX)
		return false;
	range->first = range->last = (uint16_t)(number | mask << 8);
	return true;
}

static bool parse_name(const struct host_pmu *pmu, const char *word, struct pmu_event_range *range)
{
	/* perf's generic names, and what drivers call them, in order of preference */
	static const char *const aliases[][2] = {
		{ "cycles", "cpu-cycles" },
		{ "cycles", "cpu_cycles" },
		{ "cpu-cycles", "cpu_cycles" },
		{ "instructions", "inst_retired" },
		{ "branches", "branch-instructions" },
		{ "branches", "br_retired" },
		{ "branch-instructions", "br_retired" },
		{ "branch-misses", "br_mis_pred_retired" },
		{ "branch-misses", "br_mis_pred" },
		{ "cache-references", "l1d_cache" },
		{ "cache-misses", "l1d_cache_refill" },
		{ "bus-cycles", "bus_cycles" },
		{ "stalled-cycles-frontend", "stall_frontend" },
		{ "stalled-cycles-backend", "stall_backend" },
	};

	if (read_event(pmu, word, range))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++) {
		if (strcmp(word, aliases[i][0]) == 0 && read_event(pmu, aliases[i][1], range))
			return true;
	}
	return false;
}

int host_pmu_parse_events(const struct host_pmu *pmu, const char *list, struct pmu_events *events,
			  struct error *err)
{
	events->count = 0;
	while (*(list += strspn(list, SEPARATORS))) {
		size_t length = strcspn(list, SEPARATORS);
		struct pmu_event_range range = { 0 };
		char word[64] = "";

		for (size_t i = 0; i < length && i < sizeof(word) - 1; i++)
			word[i] = (char)tolower((unsigned char)list[i]);
		if (length >= sizeof(word) ||
		    (!parse_numbers(word, &range) && !parse_name(pmu, word, &range)))
			return error_set(
				err, -EINVAL,
				"--pmu-allow: the PMU %s has no event '%s'\n"
				"use a name from %s/%s/events, a number such as 0x11, or a "
				"range such as 0x20-0x2f",
				pmu->name, word, pmu->root, pmu->name);
		if (events->count == PMU_MAX_EVENT_RANGES)
			return error_set(err, -E2BIG,
					 "--pmu-allow takes at most %d entries\n"
					 "join them in ranges such as 0x20-0x2f",
					 PMU_MAX_EVENT_RANGES);
		events->ranges[events->count++] = range;
		list += length;
	}
	if (!events->count)
		return error_set(
			err, -EINVAL,
			"--pmu-allow names no event\nlist some, such as cycles,instructions");
	return 0;
}
