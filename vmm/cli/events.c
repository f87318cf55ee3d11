// SPDX-License-Identifier: Apache-2.0
/* The names of events, as perf spells them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vmm/cli/report.h"
#include "vmm/cli/stat/stat.h"
#include "vmm/cli/suggest.h"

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

bool event_is_hardware(const struct event *event)
{
	return event->attributes.type != PERF_TYPE_SOFTWARE;
}

static int parse_name(struct perf_event_attr *attributes, const char *name)
{
	size_t digits = *name == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
	struct suggestion suggestion = { "" };

	if (digits && digits <= 16 && !name[1 + digits]) {
		attributes->type = PERF_TYPE_RAW;
		attributes->config = strtoull(name + 1, NULL, 16);
		return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(named_events); i++) {
		if (strcasecmp(name, named_events[i].name) == 0) {
			attributes->type = named_events[i].type;
			attributes->config = named_events[i].config;
			return 0;
		}
		suggestion_consider(&suggestion, name, "", named_events[i].name);
	}
	return fail("there is no event '%s'\n"
		    "%suse one of perf's generic names, or r and the CPU's own number, as in r11",
		    name, suggestion.text);
}

/* As in perf, to name one of a set leaves out the others. */
static int parse_modifiers(struct event *event, const char *modifiers)
{
	struct perf_event_attr *attributes = &event->attributes;
	bool sides = strpbrk(modifiers, "GH"), levels = strpbrk(modifiers, "ukh");

	if (modifiers[strspn(modifiers, "GHukh")])
		return fail(
			"%s has a modifier that vmm stat does not know\n"
			"use G for the guest, H for the host, u for user mode and k for the kernel",
			event->name);
	attributes->exclude_guest = sides && !strchr(modifiers, 'G');
	attributes->exclude_host = sides && !strchr(modifiers, 'H');
	attributes->exclude_user = levels && !strchr(modifiers, 'u');
	attributes->exclude_kernel = levels && !strchr(modifiers, 'k');
	attributes->exclude_hv = levels && !strchr(modifiers, 'h');
	if (!event_is_hardware(event) && (attributes->exclude_guest || attributes->exclude_host))
		return fail(
			"cannot count %s: Linux does not split software events by guest and host\n"
			"leave out G and H; CPU time is shown split anyway",
			event->name);
	return 0;
}

static int parse_event(struct event *event, const char *text, size_t length)
{
	char name[sizeof(event->name)], *modifiers = name;

	if (length >= sizeof(name))
		return fail("there is no event '%.*s...'\nput commas between events",
			    (int)sizeof(name), text);
	*event = (struct event){ 0 };
	memcpy(event->name, text, length);
	memcpy(name, event->name, sizeof(name));
	return parse_name(&event->attributes, strsep(&modifiers, ":")) ?:
		       parse_modifiers(event, modifiers ?: "");
}

int events_parse(struct event_list *list, const char *text)
{
	static const char separators[] = ", \t\r\n";
	size_t before = list->count;

	while (*(text += strspn(text, separators))) {
		size_t length = strcspn(text, separators);

		if (list->count == MAX_EVENTS)
			return fail("there are more than %d events\ncount some in another run",
				    MAX_EVENTS);
		if (parse_event(&list->events[list->count++], text, length))
			return STATUS_FAILURE;
		text += length;
	}
	return list->count > before ? 0 : fail("the list of events is empty\ntry --event cycles:G");
}
