// SPDX-License-Identifier: Apache-2.0
/*
 * page.html, with the profile as JSON in the place of its marker. Addresses are strings there,
 * since JavaScript's numbers have only 53 bits.
 */
#include <inttypes.h>

#include "vmm/profiler/memory_view.h"

#define MARKER "@PROFILE@"

extern const char profile_page[], profile_page_end[];

struct process_key {
	uint32_t name, pid;
};

struct row_key {
	uint32_t process, mode, node, interval;
};

struct row {
	uint64_t samples, weight;
};

/* Without a "<", no text can end the script element. */
static void write_string(const char *text, FILE *out)
{
	putc('"', out);
	for (; *text; text++) {
		if (strchr("\"\\<>&", *text) || (uint8_t)*text < ' ')
			fprintf(out, "\\u%04x", *text);
		else
			putc(*text, out);
	}
	putc('"', out);
}

static void write_field(const char *name, const char *text, FILE *out)
{
	fprintf(out, ",\"%s\":", name);
	write_string(text, out);
}

static const char *comma(size_t index)
{
	return index ? "," : "";
}

static void write_timeline(const struct timeline *timeline, FILE *out)
{
	fprintf(out, ",\n\"timeline\":{\"duration_ns\":%" PRIu64 ",\"interval_ns\":%" PRIu64,
		timeline->duration_ns, timeline->interval_ns);
	for (enum track track = TRACK_PINS; track < NR_TRACKS; track++) {
		fprintf(out, ",\"%s\":[", track_name(track));
		for (size_t i = 0; i < timeline->length; i++)
			fprintf(out, "%s%" PRIu64, comma(i), timeline->tracks[track][i]);
		putc(']', out);
	}
	putc('}', out);
}

/* Each is its name, its file, and whether it is the kernel's. The first has the ID 1. */
static void write_functions(const struct profile *profile, FILE *out)
{
	fputs(",\n\"functions\":[", out);
	for (uint32_t id = 1; id <= profile->functions.count; id++) {
		const struct counted_function *function = function_of(profile, id);

		fprintf(out, "%s\n[", comma(id - 1));
		write_string(string_of(profile, function->name), out);
		putc(',', out);
		write_string(module_short_name(profile, function->module), out);
		fprintf(out, ",%u]", function->is_kernel);
	}
	putc(']', out);
}

/* Each is a function and the stack of its callers, or 0. The first has the ID 1. */
static void write_stacks(const struct call_tree *tree, FILE *out)
{
	fputs(",\n\"stacks\":[", out);
	for (uint32_t i = 0; i < tree->nodes.count; i++) {
		const struct call_node *node = table_key(&tree->nodes, i);

		fprintf(out, "%s[%u,%u]", comma(i), node->label, node->callers);
	}
	putc(']', out);
}

static bool count_rows(struct table *rows, struct table *processes, const struct profile *profile,
		       const struct call_tree *tree)
{
	for (size_t i = 0; i < profile->nr_kept; i++) {
		const struct kept_sample *kept = &profile->kept[i];
		const struct path *path = path_of(profile, kept->path);
		const struct process_key process = { path->process,
						     thread_of(profile, kept->thread)->pid };
		int index = table_add(processes, &process, sizeof(process));
		const struct row_key key = {
			(uint32_t)index, path->mode, tree->of_stack[path->stack],
			(uint32_t)(kept->time_ns / profile->timeline.interval_ns)
		};
		struct row *row = index < 0 ? NULL : table_get(rows, &key, sizeof(key));

		if (!row)
			return false;
		row->samples += kept->samples;
		row->weight += kept->weight;
	}
	return true;
}

static uint32_t label_by_function(const struct profile *profile, uint32_t function)
{
	return function;
}

/* A row is a process's number, a mode, a stack, an interval, its samples, and a counter's events.
 */
static bool write_samples(const struct profile *profile, FILE *out)
{
	auto_table struct table rows = TABLE_OF(struct row), processes = { 0 };
	auto_call_tree struct call_tree tree = { 0 };

	if (!call_tree_build(&tree, profile, label_by_function) ||
	    !count_rows(&rows, &processes, profile, &tree))
		return false;
	write_stacks(&tree, out);
	fputs(",\n\"processes\":[", out);
	for (uint32_t i = 0; i < processes.count; i++) {
		const struct process_key *process = table_key(&processes, i);

		fprintf(out, "%s[", comma(i));
		write_string(string_of(profile, process->name), out);
		fprintf(out, ",%u]", process->pid);
	}
	fputs("],\n\"rows\":[", out);
	for (uint32_t i = 0; i < rows.count; i++) {
		const struct row_key *key = table_key(&rows, i);
		const struct row *row = table_value(&rows, i);

		fprintf(out, "%s[%u,%u,%u,%u,%" PRIu64, comma(i), key->process, key->mode,
			key->node, key->interval, row->samples);
		if (*profile->event)
			fprintf(out, ",%" PRIu64, row->weight);
		putc(']', out);
	}
	putc(']', out);
	return true;
}

static void write_place(const struct profile *profile, uint32_t id, FILE *out)
{
	const struct location *location = id ? location_of(profile, id) : &(struct location){ 0 };

	fprintf(out, ",\"function\":%u,\"into\":%u,\"line\":%u", location->function,
		(unsigned int)location->into_function, location->line);
	write_field("source", string_of(profile, location->source_file), out);
}

static void write_site(const struct profile *profile, const struct load_site *site, FILE *out)
{
	fprintf(out,
		"{\"latency\":%" PRIu64 ",\"loads\":%" PRIu64 ",\"lowest\":\"0x%" PRIx64
		"\",\"highest\":\"0x%" PRIx64 "\",\"from\":[",
		site->totals.latency, site->totals.loads, site->lowest, site->highest);
	for (size_t i = 0; i < NR_SOURCES; i++)
		fprintf(out, "%s%" PRIu64, comma(i), site->loads_from[i]);
	putc(']', out);
	write_place(profile, site->location, out);
	write_field("process", string_of(profile, site->process), out);
	write_field("object", string_of(profile, site->object), out);
	putc('}', out);
}

static void write_line(const struct profile *profile, const struct contended_line *line, FILE *out)
{
	size_t count = 0;

	fprintf(out,
		"{\"address\":\"0x%" PRIx64 "\",\"latency\":%" PRIu64 ",\"loads\":%" PRIu64
		",\"stores\":%" PRIu64 ",\"from_peers\":%" PRIu64 ",\"vcpus\":%u,\"shared\":%d",
		line->address, line->latency, line->loads, line->stores, line->from_peers,
		line->nr_vcpus, line->is_shared);
	write_field("process", string_of(profile, line->process), out);
	fputs(",\"offsets\":[", out);
	for (size_t i = 0; i < CACHE_LINE_SIZE; i++) {
		const struct line_offset *offset = &line->offsets[i];

		if (!offset->loads && !offset->stores)
			continue;
		fprintf(out,
			"%s{\"offset\":%zu,\"loads\":%" PRIu64 ",\"stores\":%" PRIu64
			",\"tid\":%u,\"vcpu\":%u,\"shared\":%d",
			comma(count++), i, offset->loads, offset->stores, offset->tid, offset->vcpu,
			offset->is_shared);
		write_place(profile, offset->location, out);
		write_field("object", string_of(profile, offset->object), out);
		fprintf(out, ",\"into_object\":%u}", offset->into_object);
	}
	fputs("]}", out);
}

static bool write_memory(const struct profile *profile, FILE *out)
{
	auto_free struct memory_view *view = memory_view_create(profile);

	if (!view)
		return false;
	fputs(",\n\"memory\":{\"sources\":[", out);
	for (enum access_source source = 0; source < NR_SOURCES; source++)
		fprintf(out, "%s{\"name\":\"%s\",\"latency\":%" PRIu64 ",\"loads\":%" PRIu64 "}",
			comma(source), source_name(source), view->from[source].latency,
			view->from[source].loads);
	fputs("],\n\"sites\":[", out);
	for (size_t i = 0; i < view->nr_sites; i++) {
		fputs(comma(i), out);
		write_site(profile, &view->sites[i], out);
	}
	fputs("],\n\"lines\":[", out);
	for (size_t i = 0; i < view->nr_lines; i++) {
		fputs(comma(i), out);
		write_line(profile, &view->lines[i], out);
	}
	fputs("]}", out);
	return true;
}

static bool write_remarks(const struct profile *profile, FILE *out)
{
	char text[PROFILE_SUMMARY_SIZE] = "";
	FILE *remarks = fmemopen(text, sizeof(text) - 1, "w");
	bool ok = remarks && profile_write_remarks(profile, remarks);

	if (remarks)
		fclose(remarks);
	write_field("remarks", text, out);
	return ok;
}

bool profile_write_html(const struct profile *profile, FILE *out)
{
	size_t size = (uintptr_t)profile_page_end - (uintptr_t)profile_page;
	const char *marker = memmem(profile_page, size, MARKER, strlen(MARKER));
	size_t before = (size_t)(marker - profile_page);

	fwrite(profile_page, 1, before, out);
	fprintf(out, "{\"frequency\":%u,\"start_time_ms\":%" PRIu64 ",\"vcpus\":%u", profile->hertz,
		profile->start_time_ns / NS_PER_MS, profile->nr_vcpus);
	write_field("event", profile->event, out);
	write_timeline(&profile->timeline, out);
	write_functions(profile, out);
	if (!write_remarks(profile, out) || !write_samples(profile, out) ||
	    (profile->nr_accesses && !write_memory(profile, out)))
		return false;
	putc('}', out);
	fwrite(marker + strlen(MARKER), 1, size - before - strlen(MARKER), out);
	return true;
}
