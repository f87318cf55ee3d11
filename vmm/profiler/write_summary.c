// SPDX-License-Identifier: Apache-2.0
/* The few lines that the command prints when a profile ends. */
#include <inttypes.h>

#include "base/text.h"
#include "vmm/profiler/memory_view.h"

#define TOP_PROCESSES 5
#define TOP_FUNCTIONS 10
#define TOP_UNNAMED   3
#define TOP_SITES     5
#define TOP_LINES     3
#define TOP_OFFSETS   4

#define NAME_WIDTH 64
#define FILE_WIDTH 32
#define PATH_WIDTH 128

/* Below these percentages, a lack of names is not worth a line, and then not worth a cure. */
#define NOTABLE_UNNAMED 0.5
#define CURABLE_UNNAMED 0.1

struct shortened {
	char text[PATH_WIDTH + sizeof("...")];
};

struct process_totals {
	uint64_t weight;
	uint32_t pid, nr_pids;
};

static struct shortened shorten(const char *text, size_t width)
{
	struct shortened result = { "" };
	size_t length = text_escape(result.text, width + 1, text, "");

	if (text[length])
		memcpy(result.text + length, "...", sizeof("..."));
	return result;
}

static double percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static uint64_t busy_weight(const struct profile *profile)
{
	return profile->weights[VMM_SAMPLE_MODE_USER] + profile->weights[VMM_SAMPLE_MODE_KERNEL];
}

static uint32_t id_at(const struct table *table, uint32_t index)
{
	return *(const uint32_t *)table_key(table, index);
}

static uint64_t weight_at(const struct table *table, uint32_t index)
{
	return *(const uint64_t *)table_value(table, index);
}

static bool add_weight(struct table *table, uint32_t id, uint64_t weight)
{
	uint64_t *sum = table_get(table, &id, sizeof(id));

	if (sum)
		*sum += weight;
	return sum;
}

static void write_totals(const struct profile *profile, FILE *out)
{
	uint64_t all = busy_weight(profile) + profile->weights[VMM_SAMPLE_MODE_IDLE];
	const char *separator = ":";

	fprintf(out, "%" PRIu64 " sample%s", profile->nr_samples, plural(profile->nr_samples));
	if (*profile->event)
		fprintf(out, " of %s", shorten(profile->event, sizeof(profile->event)).text);
	fprintf(out, " in %.1f s", (double)profile->timeline.duration_ns / 1e9);
	if (profile->hertz)
		fprintf(out, " at %u Hz", profile->hertz);
	for (enum track mode = 0; all && mode < PROFILE_NR_MODES; mode++) {
		if (mode == TRACK_IDLE && *profile->event && !profile->weights[mode])
			continue;
		fprintf(out, "%s %.1f%% %s", separator, percent(profile->weights[mode], all),
			track_name(mode));
		separator = ",";
	}
}

static bool count_processes(struct table *processes, const struct profile *profile)
{
	auto_table struct table pids = { 0 };

	for (size_t i = 0; i < profile->nr_kept; i++) {
		const struct kept_sample *kept = &profile->kept[i];
		const uint32_t key[] = { path_of(profile, kept->path)->process,
					 thread_of(profile, kept->thread)->pid };
		struct process_totals *totals;
		uint32_t known = pids.count;

		if (!key[0])
			continue;
		totals = table_get(processes, key, sizeof(key[0]));
		if (!totals || (key[1] && table_add(&pids, key, sizeof(key)) < 0))
			return false;
		totals->weight += kept->weight;
		totals->pid = totals->pid ?: key[1];
		totals->nr_pids += pids.count - known;
	}
	return true;
}

static bool write_processes(const struct profile *profile, FILE *out)
{
	auto_table struct table processes = TABLE_OF(struct process_totals);
	uint32_t top[TOP_PROCESSES];
	size_t count;

	if (!count_processes(&processes, profile))
		return false;
	count = table_top(&processes, top, TOP_PROCESSES);
	if (count)
		fputs("\n  busy  process", out);
	for (size_t i = 0; i < count; i++) {
		const struct process_totals *totals = table_value(&processes, top[i]);

		fprintf(out, "\n%5.1f%%  %s", percent(totals->weight, busy_weight(profile)),
			shorten(string_of(profile, id_at(&processes, top[i])), NAME_WIDTH).text);
		if (totals->nr_pids > 1)
			fprintf(out, " (%u processes)", totals->nr_pids);
		else if (totals->nr_pids)
			fprintf(out, " (PID %u)", totals->pid);
	}
	return true;
}

static void write_function(const struct profile *profile, uint32_t id, FILE *out)
{
	const struct counted_function *function = function_of(profile, id);
	const char *file = module_short_name(profile, function->module);

	fputs(shorten(string_of(profile, function->name), NAME_WIDTH).text, out);
	if (*file && strcmp(file, "kernel") != 0 && function->is_named)
		fprintf(out, " (%s)", shorten(file, FILE_WIDTH).text);
}

static bool write_functions(const struct profile *profile, FILE *out)
{
	auto_table struct table functions = TABLE_OF(uint64_t);
	uint32_t top[TOP_FUNCTIONS];
	size_t count;

	for (uint32_t id = 1; id <= profile->paths.count; id++) {
		uint32_t leaf = leaf_of(profile, path_of(profile, id));

		if (leaf && !add_weight(&functions, location_of(profile, leaf)->function,
					totals_of(profile, id)->weight))
			return false;
	}
	count = table_top(&functions, top, TOP_FUNCTIONS);
	if (count)
		fputs("\n  busy  mode    function", out);
	for (size_t i = 0; i < count; i++) {
		uint32_t id = id_at(&functions, top[i]);

		fprintf(out, "\n%5.1f%%  %-6s  ",
			percent(weight_at(&functions, top[i]), busy_weight(profile)),
			function_of(profile, id)->is_kernel ? "kernel" : "user");
		write_function(profile, id, out);
	}
	return true;
}

static void write_place(const struct profile *profile, uint32_t id, FILE *out)
{
	const struct location *location = id ? location_of(profile, id) : NULL;

	if (!location)
		fputs("[unknown]", out);
	else if (!location->line || !location->source_file)
		write_function(profile, location->function, out);
	else
		fprintf(out, "%s (%s:%u)",
			shorten(string_of(profile, function_of(profile, location->function)->name),
				NAME_WIDTH)
				.text,
			shorten(basename(string_of(profile, location->source_file)), FILE_WIDTH)
				.text,
			location->line);
}

static void write_named(const struct profile *profile, const char *before, uint32_t name, FILE *out)
{
	if (name)
		fprintf(out, "%s%s", before, shorten(string_of(profile, name), FILE_WIDTH).text);
}

static void write_site(const struct profile *profile, const struct memory_view *view,
		       const struct load_site *site, FILE *out)
{
	enum access_source most = 0;

	for (enum access_source source = 0; source < NR_SOURCES; source++)
		most = site->loads_from[source] > site->loads_from[most] ? source : most;
	fprintf(out, "\n %5.1f%%  %6" PRIu64 "  ", percent(site->totals.latency, view->all.latency),
		site->totals.latency / site->totals.loads);
	write_place(profile, site->location, out);
	write_named(profile, " in ", site->process, out);
	fprintf(out, "\n%17s%.0f%% from %s", "",
		percent(site->loads_from[most], site->totals.loads), source_name(most));
	if (site->lowest)
		fprintf(out, ", at 0x%" PRIx64, site->lowest);
	if (site->highest > site->lowest)
		fprintf(out, "-0x%" PRIx64, site->highest);
	write_named(profile, ", in ", site->object, out);
}

static void write_loads(const struct profile *profile, const struct memory_view *view, FILE *out)
{
	fputs("\nlatency  cycles   loads  served from", out);
	for (enum access_source source = 0; source < NR_SOURCES; source++) {
		const struct load_totals *from = &view->from[source];

		if (from->loads)
			fprintf(out, "\n %5.1f%%  %6" PRIu64 "  %5.1f%%  %s",
				percent(from->latency, view->all.latency),
				from->latency / from->loads, percent(from->loads, view->all.loads),
				source_name(source));
	}
	if (view->nr_sites)
		fputs("\nlatency  cycles  costliest loads", out);
	for (size_t i = 0; i < min_u64(view->nr_sites, TOP_SITES); i++)
		write_site(profile, view, &view->sites[i], out);
}

static uint64_t accesses_at(const struct line_offset *offset)
{
	return offset->loads + offset->stores;
}

static bool is_among_busiest(const struct contended_line *line, size_t at)
{
	uint64_t own = accesses_at(&line->offsets[at]);
	size_t ahead = 0;

	for (size_t i = 0; i < CACHE_LINE_SIZE; i++) {
		uint64_t other = accesses_at(&line->offsets[i]);

		ahead += other > own || (other == own && i < at);
	}
	return own && ahead < TOP_OFFSETS;
}

static void write_line(const struct profile *profile, const struct contended_line *line, FILE *out)
{
	fprintf(out, "\n%7" PRIu64 "  %6" PRIu64 "  0x%" PRIx64, line->loads, line->stores,
		line->address);
	write_named(profile, " in ", line->process, out);
	fprintf(out, ": %s sharing by %u vCPUs", line->is_shared ? "true" : "false",
		line->nr_vcpus);
	for (size_t i = 0; i < CACHE_LINE_SIZE; i++) {
		const struct line_offset *offset = &line->offsets[i];

		if (!is_among_busiest(line, i))
			continue;
		fprintf(out, "\n%7" PRIu64 "  %6" PRIu64 "    +0x%02zx ", offset->loads,
			offset->stores, i);
		write_place(profile, offset->location, out);
		write_named(profile, ", in ", offset->object, out);
		if (offset->object && offset->into_object)
			fprintf(out, "+0x%x", offset->into_object);
	}
}

static bool write_memory(const struct profile *profile, FILE *out)
{
	auto_free struct memory_view *view = memory_view_create(profile);

	if (!view)
		return false;
	if (view->all.loads)
		write_loads(profile, view, out);
	fputs(view->nr_lines ? "\n  loads  stores  cache lines that vCPUs contend for" :
			       "\nthe samples show no cache line that vCPUs contend for",
	      out);
	for (size_t i = 0; i < min_u64(view->nr_lines, TOP_LINES); i++)
		write_line(profile, &view->lines[i], out);
	return true;
}

static void write_cure(const struct profile *profile, uint32_t id, FILE *out)
{
	const struct code_module *module = module_of(profile, id);
	const char *path = string_of(profile, module->path);

	if (!id) {
		fputs("outside any known file: give the program or the kernel to --symbols", out);
		return;
	}
	fprintf(out, "in %s: ", shorten(path, PATH_WIDTH).text);
	if (module->package)
		fprintf(out, "install %s",
			shorten(string_of(profile, module->package), NAME_WIDTH).text);
	else if (module->is_kernel)
		fputs("give its ELF file, or the guest's /proc/kallsyms, to --symbols", out);
	else if (module_is_jit(profile, id))
		fputs("have the JIT write that file, as with node --perf-basic-prof", out);
	else if (*path == '[')
		fputs("no file has that code", out);
	else if (!module->has_offsets)
		fputs("give a build of it that is not stripped to --symbols", out);
	else if (module->host_path)
		fputs("install its debug package (-dbgsym), or set DEBUGINFOD_URLS", out);
	else
		fputs("give a copy of it, or its debug file, to --symbols", out);
}

static bool write_unnamed(const struct profile *profile, FILE *out)
{
	auto_table struct table modules = TABLE_OF(uint64_t);
	uint64_t unnamed = 0, busy = busy_weight(profile);
	uint32_t top[TOP_UNNAMED];
	size_t count;

	for (uint32_t id = 1; id <= profile->paths.count; id++) {
		uint32_t leaf = leaf_of(profile, path_of(profile, id));
		const struct counted_function *function =
			leaf ? function_of(profile, location_of(profile, leaf)->function) : NULL;

		if (!function || function->is_named)
			continue;
		unnamed += totals_of(profile, id)->weight;
		if (!add_weight(&modules, function->module, totals_of(profile, id)->weight))
			return false;
	}
	if (percent(unnamed, busy) < NOTABLE_UNNAMED)
		return true;
	fprintf(out, "\n%.1f%% of the busy samples have no name", percent(unnamed, busy));
	count = table_top(&modules, top, TOP_UNNAMED);
	for (size_t i = 0; i < count; i++) {
		double share = percent(weight_at(&modules, top[i]), busy);

		if (share < CURABLE_UNNAMED)
			break;
		fprintf(out, "\n%5.1f%%  ", share);
		write_cure(profile, id_at(&modules, top[i]), out);
	}
	return true;
}

bool profile_write_remarks(const struct profile *profile, FILE *out)
{
	if (!write_unnamed(profile, out))
		return false;
	if (profile->has_no_stacks)
		fputs("\nthese samples have no stacks: each has only its instruction", out);
	if (profile->lost)
		fprintf(out, "\n%" PRIu64 " sample%s lost (%.1f%%): sample less often",
			profile->lost, profile->lost == 1 ? " was" : "s were",
			percent(profile->lost, profile->lost + profile->nr_samples));
	if (profile->throttled)
		fprintf(out,
			"\nthe host throttled the event %" PRIu64
			" time%s: sample less often, or raise "
			"kernel.perf_event_max_sample_rate",
			profile->throttled, plural(profile->throttled));
	if (profile->shortened)
		fprintf(out, "\n%" PRIu64 " stacks were cut short, to keep the profile within %zuM",
			profile->shortened, profile->max_bytes >> 20);
	if (profile->nr_offered < profile->nr_samples)
		fputs("\nthere was no room for every stack, so the shares of rare ones are estimates",
		      out);
	if (profile->nr_offered > profile->max_kept)
		fprintf(out,
			"\ntimes, threads and data addresses are from %zu samples, chosen at random",
			profile->max_kept);
	fputs(profile->notes, out);
	if (profile->nr_unsaid)
		fprintf(out, "\nthere is no room for %u more such line%s", profile->nr_unsaid,
			plural(profile->nr_unsaid));
	return true;
}

bool profile_write_summary(const struct profile *profile, FILE *out)
{
	write_totals(profile, out);
	return write_processes(profile, out) && write_functions(profile, out) &&
	       (!profile->nr_accesses || write_memory(profile, out)) &&
	       profile_write_remarks(profile, out);
}
