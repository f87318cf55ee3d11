// SPDX-License-Identifier: Apache-2.0
/* The sites are counted exactly. Their addresses, and the lines, come from the kept samples. */
#include "vmm/profiler/memory_view.h"

struct site_key {
	uint32_t process, location;
};

/* A physical address is the same in every process, and so is one of the kernel's. */
struct line_key {
	uint64_t address;
	uint32_t pid, is_physical;
};

struct line_totals {
	uint64_t latency; /* the score */
	uint32_t tid, vcpu;
	bool is_used, has_other_thread, has_other_vcpu, has_store, has_peer;
	struct contended_line *row;
};

const char *source_name(enum access_source source)
{
	static const char *const names[NR_SOURCES] = {
		[SOURCE_UNKNOWN] = "unknown",
		[SOURCE_L1] = "L1",
		[SOURCE_L2] = "L2",
		[SOURCE_BEYOND_L1] = "beyond L1",
		[SOURCE_LAST_LEVEL] = "last-level cache",
		[SOURCE_PEER] = "another core",
		[SOURCE_DRAM] = "DRAM",
		[SOURCE_REMOTE] = "another socket",
	};

	return names[source];
}

/* Boyer and Moore's vote, which ends with the candidate that has a majority, if one has. */
static bool takes_lead(uint64_t *lead, bool is_leader, uint64_t votes)
{
	if (is_leader) {
		*lead += votes;
		return false;
	}
	if (*lead >= votes) {
		*lead -= votes;
		return false;
	}
	*lead = votes - *lead;
	return true;
}

static void add_loads(struct load_totals *totals, const struct path_totals *more)
{
	totals->latency += more->latency;
	totals->loads += more->samples;
}

static struct load_site *site_of(struct table *sites, const struct profile *profile,
				 const struct path *path)
{
	const struct site_key key = { path->process, leaf_of(profile, path) };
	struct load_site *site = table_get(sites, &key, sizeof(key));

	if (site) {
		site->process = key.process;
		site->location = key.location;
	}
	return site;
}

static void add_address(struct load_site *site, const struct kept_sample *kept)
{
	site->lowest = min_u64(site->lowest ?: UINT64_MAX, kept->address);
	site->highest = max_u64(site->highest, kept->address);
	if (takes_lead(&site->lead, site->object == kept->object, kept->samples))
		site->object = kept->object;
}

/* The vote has a winner even where nothing has a majority. */
static void recount_address(struct load_site *site, const struct kept_sample *kept)
{
	site->addressed += kept->samples;
	site->in_object += site->object == kept->object ? kept->samples : 0;
}

static void for_each_load(struct table *sites, const struct profile *profile,
			  void (*visit)(struct load_site *, const struct kept_sample *))
{
	for (size_t i = 0; i < profile->nr_kept; i++) {
		const struct kept_sample *kept = &profile->kept[i];
		const struct path *path = path_of(profile, kept->path);

		if (path->kind == ACCESS_LOAD && kept->address)
			visit(site_of(sites, profile, path), kept);
	}
}

static bool find_sites(struct memory_view *view, const struct profile *profile)
{
	auto_table struct table sites = TABLE_OF(struct load_site);
	uint32_t top[VIEW_MAX_ROWS];

	for (uint32_t id = 1; id <= profile->paths.count; id++) {
		const struct path *path = path_of(profile, id);
		const struct path_totals *totals = totals_of(profile, id);
		struct load_site *site;

		if (path->kind != ACCESS_LOAD)
			continue;
		site = site_of(&sites, profile, path);
		if (!site)
			return false;
		add_loads(&view->all, totals);
		add_loads(&view->from[path->source], totals);
		add_loads(&site->totals, totals);
		site->loads_from[path->source] += totals->samples;
	}
	for_each_load(&sites, profile, add_address);
	for_each_load(&sites, profile, recount_address);
	view->nr_sites = table_top(&sites, top, VIEW_MAX_ROWS);
	for (size_t i = 0; i < view->nr_sites; i++) {
		struct load_site *site = &view->sites[i];

		*site = *(struct load_site *)table_value(&sites, top[i]);
		if (site->in_object <= site->addressed / 2)
			site->object = 0;
	}
	return true;
}

static struct line_totals *line_of(struct table *lines, const struct profile *profile,
				   const struct kept_sample *kept)
{
	bool is_global = kept->physical || (kept->address & BIT(63));
	const struct line_key key = { align_down(kept->physical ?: kept->address, CACHE_LINE_SIZE),
				      is_global ? 0 : thread_of(profile, kept->thread)->pid,
				      kept->physical != 0 };

	return table_get(lines, &key, sizeof(key));
}

/* Where threads are not known, each vCPU counts as one. */
static bool is_other_thread(uint32_t tid, uint32_t vcpu, uint32_t other_tid, uint32_t other_vcpu)
{
	return tid != other_tid || (!tid && vcpu != other_vcpu);
}

static bool is_from_peer(const struct path *path)
{
	return path->kind == ACCESS_LOAD && path->source == SOURCE_PEER;
}

static void add_to_totals(struct line_totals *line, const struct profile *profile,
			  const struct kept_sample *kept)
{
	const struct path *path = path_of(profile, kept->path);
	uint32_t tid = thread_of(profile, kept->thread)->tid;

	if (!line->is_used)
		*line = (struct line_totals){ .tid = tid, .vcpu = kept->vcpu, .is_used = true };
	line->latency += kept->latency * kept->samples;
	line->has_other_thread |= is_other_thread(line->tid, line->vcpu, tid, kept->vcpu);
	line->has_other_vcpu |= line->vcpu != kept->vcpu;
	line->has_store |= path->kind == ACCESS_STORE;
	line->has_peer |= is_from_peer(path);
}

/* A thread that moves between vCPUs takes its own lines along, which is no contention. */
static bool is_contended(const struct line_totals *line)
{
	return line->has_other_vcpu && line->has_other_thread &&
	       (line->has_store || line->has_peer);
}

static void add_to_row(struct contended_line *line, const struct profile *profile,
		       const struct kept_sample *kept)
{
	struct line_offset *offset = &line->offsets[kept->address % CACHE_LINE_SIZE];
	const struct path *path = path_of(profile, kept->path);
	uint32_t tid = thread_of(profile, kept->thread)->tid, location = leaf_of(profile, path);
	uint64_t loads = path->kind == ACCESS_LOAD ? kept->samples : 0;

	if (!line->loads && !line->stores) {
		line->address = align_down(kept->address, CACHE_LINE_SIZE);
		line->process = path->process;
	}
	if (!offset->loads && !offset->stores)
		*offset = (struct line_offset){ .tid = tid, .vcpu = kept->vcpu };
	if (takes_lead(&offset->lead, offset->location == location, kept->samples))
		offset->location = location;
	if (!offset->object) {
		offset->object = kept->object;
		offset->into_object = kept->into_object;
	}
	offset->is_shared |= is_other_thread(offset->tid, offset->vcpu, tid, kept->vcpu);
	offset->loads += loads;
	offset->stores += kept->samples - loads;
	line->loads += loads;
	line->stores += kept->samples - loads;
	line->from_peers += is_from_peer(path) ? loads : 0;
}

/* Threads that only read a word together do not fight over it, if others are written beside it. */
static bool is_truly_shared(const struct contended_line *line)
{
	for (size_t i = 0; i < CACHE_LINE_SIZE; i++) {
		if (line->offsets[i].is_shared && (line->offsets[i].stores || !line->stores))
			return true;
	}
	return false;
}

static bool has_address(const struct profile *profile, const struct kept_sample *kept)
{
	return kept->address && path_of(profile, kept->path)->kind != ACCESS_NONE;
}

static bool fill_rows(struct table *lines, const struct profile *profile)
{
	auto_table struct table visits = { 0 };

	for (size_t i = 0; i < profile->nr_kept; i++) {
		const struct kept_sample *kept = &profile->kept[i];
		struct contended_line *row =
			has_address(profile, kept) ? line_of(lines, profile, kept)->row : NULL;
		const uint64_t visit[] = { (uintptr_t)row, kept->vcpu };
		uint32_t known = visits.count;

		if (!row)
			continue;
		if (table_add(&visits, visit, sizeof(visit)) < 0)
			return false;
		row->nr_vcpus += visits.count - known;
		add_to_row(row, profile, kept);
	}
	return true;
}

static bool find_lines(struct memory_view *view, const struct profile *profile)
{
	auto_table struct table lines = TABLE_OF(struct line_totals);
	uint32_t top[VIEW_MAX_ROWS];

	for (size_t i = 0; i < profile->nr_kept; i++) {
		struct line_totals *line;

		if (!has_address(profile, &profile->kept[i]))
			continue;
		line = line_of(&lines, profile, &profile->kept[i]);
		if (!line)
			return false;
		add_to_totals(line, profile, &profile->kept[i]);
	}
	for (uint32_t i = 0; i < lines.count; i++) {
		struct line_totals *line = table_value(&lines, i);

		if (!is_contended(line))
			line->latency = 0;
	}
	view->nr_lines = table_top(&lines, top, VIEW_MAX_ROWS);
	for (size_t i = 0; i < view->nr_lines; i++) {
		struct line_totals *line = table_value(&lines, top[i]);

		line->row = &view->lines[i];
		line->row->latency = line->latency;
	}
	if (!fill_rows(&lines, profile))
		return false;
	for (size_t i = 0; i < view->nr_lines; i++)
		view->lines[i].is_shared = is_truly_shared(&view->lines[i]);
	return true;
}

struct memory_view *memory_view_create(const struct profile *profile)
{
	struct memory_view *view = calloc(1, sizeof(*view));

	if (view && find_sites(view, profile) && find_lines(view, profile))
		return view;
	free(view);
	return NULL;
}
