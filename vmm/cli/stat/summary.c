// SPDX-License-Identifier: Apache-2.0
/* From two sets of totals to what happened between them. */
#include <string.h>

#include "vmm/cli/stat/stat.h"

/* Never negative: totals that different clocks keep, or that are read in turn, can cross. */
static uint64_t excess(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

static uint64_t change(const json_object *before, const json_object *after, const char *key)
{
	return excess(json_get_number(after, key), json_get_number(before, key));
}

static void add_cpu_time(json_object *times, const json_object *before, const json_object *after)
{
	const json_object *earlier = json_get(before, "vcpus"), *later = json_get(after, "vcpus");
	uint64_t vcpus = 0;

	for (size_t i = 0; json_at(later, i); i++)
		vcpus += change(json_at(earlier, i), json_at(later, i), "cpu_ns");
	json_set_number(times, "vcpus_ns", vcpus);
	if (json_get(before, "guest_ns") && json_get(after, "guest_ns")) {
		uint64_t host = excess(vcpus, change(before, after, "guest_ns"));

		json_set_number(times, "guest_ns", vcpus - host);
		json_set_number(times, "host_ns", host);
	}
	json_set_number(times, "other_threads_ns", excess(change(before, after, "cpu_ns"), vcpus));
}

/* The two reasons on x86 that do not say so in their names */
static bool is_exit(const char *name)
{
	return strstr(name, "exit") || strcmp(name, "pf_taken") == 0 ||
	       strcmp(name, "hypercalls") == 0;
}

static void add_exits(json_object *exits, const json_object *before, const json_object *after)
{
	if (!json_object_is_type(after, json_type_object))
		return;
	json_object_object_foreach (after, name, total) {
		if (is_exit(name))
			json_set_number(exits, name,
					json_get_number(exits, name) +
						excess(json_object_get_uint64(total),
						       json_get_number(before, name)));
	}
}

bool counter_is_level(const char *group, const char *name)
{
	return strstr(name, "bytes") && (strstr(group, "pin") || strcmp(group, "balloon") == 0);
}

static bool starts_with_any(const char *name, const char *const *prefixes)
{
	while (*prefixes && strncmp(name, *prefixes, strlen(*prefixes)) != 0)
		prefixes++;
	return *prefixes;
}

static void add_group(json_object *to, const char *group, const json_object *before,
		      const json_object *after)
{
	json_object *changes = json_set(to, group, json_object_new_object());

	if (!json_object_is_type(after, json_type_object))
		return;
	json_object_object_foreach (after, name, total) {
		uint64_t base = counter_is_level(group, name) ? 0 : json_get_number(before, name);

		json_set_number(changes, name, excess(json_object_get_uint64(total), base));
	}
}

static void add_groups(json_object *to, const char *const *kinds, const json_object *before,
		       const json_object *after)
{
	if (!json_object_is_type(after, json_type_object))
		return;
	json_object_object_foreach (after, group, totals) {
		if (starts_with_any(group, kinds))
			add_group(to, group, json_get(before, group), totals);
	}
}

void summary_add_changes(json_object *summary, const json_object *before, const json_object *after)
{
	static const char *const devices[] = { "disk", "net", "vsock", "rng", "balloon", NULL };
	static const char *const pins[] = { "pin", "host_pin", "pebs", NULL };
	const json_object *earlier = json_get(before, "vcpus"), *later = json_get(after, "vcpus");
	json_object *exits;

	add_cpu_time(json_set(summary, "cpu_time", json_object_new_object()), before, after);
	exits = json_set(summary, "exits", json_object_new_object());
	for (size_t i = 0; json_at(later, i); i++)
		add_exits(exits, json_get(json_at(earlier, i), "kvm"),
			  json_get(json_at(later, i), "kvm"));

	earlier = json_get(before, "counters");
	later = json_get(after, "counters");
	json_set_number(exits, "to_vmm",
			change(json_get(earlier, "run"), json_get(later, "run"), "exits"));
	add_groups(json_set(summary, "devices", json_object_new_object()), devices, earlier, later);
	add_groups(summary, pins, earlier, later);
}
