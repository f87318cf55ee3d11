// SPDX-License-Identifier: Apache-2.0
/* Counting samples. */
#include "vmm/profiler/profile.h"

#include <inttypes.h>
#include <stdarg.h>
#include <sys/auxv.h>

#include "base/text.h"
#include "vmm/profiler/counted.h"

#define DEFAULT_MAX_BYTES (64 * MiB)
#define DEFAULT_MAX_KEPT  (1 << 18)
#define FIRST_KEPT_ROOM	  256
#define MAX_VCPUS	  4096
#define MAX_FUNCTION_SIZE (64 * MiB)

/* One attempt to find the IDs of something. After a failure, the IDs mean nothing. */
struct lookup {
	struct profile *profile;
	bool may_add, has_failed;
};

void profile_init(struct profile *profile)
{
	*profile = (struct profile){
		.max_bytes = DEFAULT_MAX_BYTES,
		.max_kept = DEFAULT_MAX_KEPT,
		.machine = (const char *)getauxval(AT_PLATFORM) ?: "",
		.modules = TABLE_OF(struct placement),
		.locations = TABLE_OF(struct location),
		.placements = TABLE_OF(struct placement),
		.paths = TABLE_OF(struct path_totals),
	};
}

void profile_free(struct profile *profile)
{
	table_clear(&profile->strings);
	table_clear(&profile->modules);
	table_clear(&profile->functions);
	table_clear(&profile->locations);
	table_clear(&profile->stacks);
	table_clear(&profile->threads);
	table_clear(&profile->placements);
	table_clear(&profile->paths);
	free(profile->kept);
	profile->kept = NULL;
	profile->nr_kept = profile->kept_room = 0;
}

size_t profile_bytes(const struct profile *profile)
{
	return table_bytes(&profile->strings) + table_bytes(&profile->modules) +
	       table_bytes(&profile->functions) + table_bytes(&profile->locations) +
	       table_bytes(&profile->stacks) + table_bytes(&profile->threads) +
	       table_bytes(&profile->placements) + table_bytes(&profile->paths);
}

static uint32_t find_id(struct lookup *lookup, struct table *table, const void *key, size_t size)
{
	int index = -1;

	if (!lookup->has_failed)
		index = lookup->may_add ? table_add(table, key, size) :
					  table_find(table, key, size);
	lookup->has_failed = index < 0;
	return (uint32_t)(index + 1);
}

/* A ";" would split a folded stack. */
static uint32_t find_string(struct lookup *lookup, const char *string)
{
	char text[PROFILE_MAX_NAME + 1];

	if (!string || !*string)
		return 0;
	return find_id(lookup, &lookup->profile->strings, text,
		       text_escape(text, sizeof(text), string, ";"));
}

/* A process can map a file more than once, but most have only one mapping of its code. */
static void place(struct placement *placement, const struct profile_frame *frame, bool has_offsets)
{
	const struct profile_mapping *mapping = frame->mapping;
	struct placement seen = { 0, frame->address, frame->address + 1 };

	if (has_offsets)
		seen = (struct placement){ mapping->start - mapping->offset, mapping->offset,
					   mapping->offset + (mapping->end - mapping->start) };
	if (!placement->high)
		*placement = seen;
	placement->low = min_u64(placement->low, seen.low);
	placement->high = max_u64(placement->high, seen.high);
}

/* The kernel is at the same addresses in every process, so its locations need no offsets. */
static bool has_offsets(const struct profile_frame *frame)
{
	return !frame->is_kernel && frame->mapping && frame->mapping->start <= frame->address &&
	       frame->address < frame->mapping->end;
}

static uint32_t find_module(struct lookup *lookup, const struct profile_frame *frame)
{
	const struct profile_mapping *mapping = frame->mapping;
	struct table *modules = &lookup->profile->modules;
	struct code_module module = { .is_kernel = frame->is_kernel };
	uint32_t id;

	if (!mapping || !mapping->path || !*mapping->path)
		return 0;
	module.path = find_string(lookup, mapping->path);
	module.host_path = find_string(lookup, mapping->host_path);
	module.package = find_string(lookup, mapping->package);
	module.build_id_size = (uint16_t)min_u64(mapping->build_id_size, PROFILE_MAX_BUILD_ID);
	memcpy(module.build_id, mapping->build_id, module.build_id_size);
	module.has_offsets = has_offsets(frame);
	id = find_id(lookup, modules, &module, sizeof(module));
	if (id)
		place(table_value(modules, id - 1), frame, module.has_offsets);
	return id;
}

/* What @frame, which is at @offset of @module, is called. */
static struct location describe(struct lookup *lookup, const struct profile_frame *frame,
				uint32_t module, uint64_t offset)
{
	struct profile *profile = lookup->profile;
	uint64_t into = frame->address - frame->function_start;
	struct counted_function function = { .module = module,
					     .is_kernel = frame->is_kernel,
					     .is_named = frame->function && *frame->function };
	struct location location = { offset, .line = frame->line, .is_inlined = frame->is_inlined };
	char label[PROFILE_MAX_NAME];

	if (!frame->function_start || into >= MAX_FUNCTION_SIZE || into > offset)
		into = 0;
	if (!function.is_named && module_of(profile, module)->has_offsets)
		snprintf(label, sizeof(label), "%.512s+0x%" PRIx64,
			 module_short_name(profile, module), offset - into);
	else if (!function.is_named)
		snprintf(label, sizeof(label), "0x%" PRIx64, offset - into);
	function.name = find_string(lookup, function.is_named ? frame->function : label);
	location.function = find_id(lookup, &profile->functions, &function, sizeof(function));
	location.source_file = find_string(lookup, frame->source_file);
	location.into_function = into % MAX_FUNCTION_SIZE;
	return location;
}

static uint32_t find_location(struct lookup *lookup, const struct profile_frame *frame)
{
	struct table *locations = &lookup->profile->locations;
	uint32_t module = find_module(lookup, frame), known = locations->count, id;
	uint64_t offset = frame->address;
	struct location location;

	if (module_of(lookup->profile, module)->has_offsets)
		offset += frame->mapping->offset - frame->mapping->start;
	location = describe(lookup, frame, module, offset);
	id = find_id(lookup, locations, &location, sizeof(location));
	if (id > known)
		*(struct location *)table_value(locations, id - 1) = location;
	return id;
}

/* Returns 0 if the path is new and @may_add is false. */
static uint32_t find_path(struct profile *profile, const struct profile_sample *sample,
			  bool may_add)
{
	struct lookup lookup = { profile, may_add };
	struct path path = { .process = find_string(&lookup, sample->process),
			     .mode = (uint8_t)sample->mode,
			     .kind = (uint8_t)sample->access.kind,
			     .source = (uint16_t)sample->access.source };

	for (size_t i = sample->depth; i-- && !lookup.has_failed;) {
		const struct counted_stack stack = { find_location(&lookup, &sample->frames[i]),
						     path.stack };

		path.stack = find_id(&lookup, &profile->stacks, &stack, sizeof(stack));
	}
	return find_id(&lookup, &profile->paths, &path, sizeof(path));
}

/* Find a path for as much of @sample as there is room for, and cut @sample down to that. */
static uint32_t fit_path(struct profile *profile, struct profile_sample *sample)
{
	size_t used = profile_bytes(profile) - profile->detail_bytes,
	       eighth = profile->max_bytes / 8;
	uint32_t path = find_path(profile, sample, used < 5 * eighth);

	if (path)
		return path;
	profile->shortened += sample->depth > 1;
	sample->depth = min_u64(sample->depth, 1);
	path = find_path(profile, sample, used < 6 * eighth);
	if (path)
		return path;
	sample->depth = 0;
	path = find_path(profile, sample, used < 7 * eighth);
	if (path)
		return path;
	sample->process = NULL;
	return find_path(profile, sample, true);
}

static void place_modules(struct lookup *lookup, const struct profile_sample *sample,
			  const struct path *path)
{
	struct profile *profile = lookup->profile;
	const struct profile_frame *frame = sample->frames;

	for (uint32_t id = path->stack; id; id = stack_of(profile, id)->callers, frame++) {
		uint32_t function = location_of(profile, stack_of(profile, id)->location)->function;
		const struct placement_key key = { sample->pid, path->process,
						   function_of(profile, function)->module };
		uint32_t placement;

		if (!module_of(profile, key.module)->has_offsets)
			continue;
		placement = find_id(lookup, &profile->placements, &key, sizeof(key));
		if (placement)
			place(table_value(&profile->placements, placement - 1), frame, true);
	}
}

/* Processes come and go, so they have a budget of their own, and cannot crowd the stacks out. */
static void find_details(struct profile *profile, const struct profile_sample *sample,
			 struct kept_sample *kept)
{
	struct lookup lookup = { profile, profile->detail_bytes < profile->max_bytes / 8 };
	const struct path path = *path_of(profile, kept->path);
	size_t before = profile_bytes(profile);
	const struct counted_thread thread = { sample->address_space, sample->pid, sample->tid,
					       path.process, find_string(&lookup, sample->thread) };

	kept->thread = find_id(&lookup, &profile->threads, &thread, sizeof(thread));
	place_modules(&lookup, sample, &path);
	lookup.has_failed = false;
	kept->object = find_string(&lookup, sample->access.object);
	profile->detail_bytes += profile_bytes(profile) - before;
}

static struct kept_sample *append_kept(struct profile *profile)
{
	if (profile->nr_kept == profile->kept_room) {
		size_t room = 2 * profile->kept_room ?: FIRST_KEPT_ROOM;
		struct kept_sample *kept = reallocarray(profile->kept, room, sizeof(*kept));

		if (!kept)
			return NULL;
		profile->kept = kept;
		profile->kept_room = room;
	}
	return &profile->kept[profile->nr_kept++];
}

/* Reservoir sampling: each sample so far is as likely to be kept as any other. NULL if not. */
static struct kept_sample *choose_slot(struct profile *profile)
{
	struct kept_sample *slot = NULL;
	uint64_t index;

	if (!profile->is_thinned && profile->nr_kept < profile->max_kept)
		slot = append_kept(profile);
	if (slot)
		return slot;
	profile->is_thinned = true;
	profile->random = hash_bytes(&profile->nr_samples, sizeof(uint64_t), profile->random);
	index = profile->random % profile->nr_samples;
	return index < profile->nr_kept ? &profile->kept[index] : NULL;
}

static struct profile_sample normalise(const struct profile *profile,
				       const struct profile_sample *given)
{
	struct profile_sample sample = *given;

	if (!sample.weight)
		sample.weight =
			*profile->event || !profile->hertz ? 1 : NS_PER_SEC / profile->hertz;
	sample.depth = min_u64(sample.depth, PROFILE_MAX_DEPTH);
	sample.vcpu %= MAX_VCPUS;
	if (sample.mode == VMM_SAMPLE_MODE_IDLE)
		return (struct profile_sample){ sample.time_ns, sample.weight, sample.vcpu,
						sample.mode };
	/* A thread can give itself an empty name. */
	if (sample.process && !*sample.process)
		sample.process = "[unnamed]";
	return sample;
}

void profile_add(struct profile *profile, const struct profile_sample *given)
{
	struct profile_sample sample = normalise(profile, given);
	const struct profile_access *access = &sample.access;
	struct kept_sample *slot, kept = {
		.time_ns = sample.time_ns,
		.samples = 1,
		.weight = sample.weight,
		.address = access->address,
		.physical = access->physical,
		.path = fit_path(profile, &sample),
		.vcpu = sample.vcpu,
		.latency = access->latency,
		.has_used_tlb = access->has_used_tlb,
		.has_missed_tlb = access->has_missed_tlb,
	};
	struct path_totals *totals;

	if (!kept.path) {
		profile->lost++;
		return;
	}
	profile->nr_samples++;
	profile->nr_accesses += access->kind != ACCESS_NONE;
	profile->samples[sample.mode]++;
	profile->weights[sample.mode] += sample.weight;
	profile->nr_vcpus = (uint32_t)max_u64(profile->nr_vcpus, sample.vcpu + 1);
	profile->last_time_ns = max_u64(profile->last_time_ns, sample.time_ns);

	totals = totals_of(profile, kept.path);
	slot = choose_slot(profile);
	if (slot || !totals->samples)
		find_details(profile, &sample, &kept);
	if (slot)
		*slot = kept;
	if (!totals->samples)
		*totals = (struct path_totals){ .time_ns = kept.time_ns,
						.thread = kept.thread,
						.vcpu = kept.vcpu };
	totals->samples++;
	totals->weight += sample.weight;
	totals->latency += access->latency;
}

void profile_note(struct profile *profile, const char *format, ...)
{
	size_t used = strlen(profile->notes), room = sizeof(profile->notes) - used;
	char note[sizeof(profile->notes)], *rest = note;
	va_list args;

	va_start(args, format);
	vsnprintf(note, sizeof(note), format, args);
	va_end(args);
	while (rest && room > 2) {
		profile->notes[used] = '\n';
		used += 1 +
			text_escape(profile->notes + used + 1, room - 1, strsep(&rest, "\n"), "");
		room = sizeof(profile->notes) - used;
	}
}

static void name_location(struct profile *profile, struct location *location, profile_namer *namer,
			  void *opaque)
{
	const struct counted_function function = *function_of(profile, location->function);
	const struct code_module *module = module_of(profile, function.module);
	const struct placement at = placement_of(profile, 0, function.module);
	struct lookup lookup = { profile, profile_bytes(profile) < profile->max_bytes };
	char path[PROFILE_MAX_NAME + 1], host_path[PROFILE_MAX_NAME + 1];
	struct profile_mapping mapping = { .path = path,
					   .host_path = module->host_path ? host_path : NULL,
					   .build_id_size = (uint8_t)module->build_id_size };
	struct profile_frame frame = { .address = location->offset + at.bias,
				       .mapping = function.module ? &mapping : NULL,
				       .is_kernel = function.is_kernel };
	struct location named;

	/* These are copies, since the namer may return them, and the table moves as it grows. */
	snprintf(path, sizeof(path), "%s", string_of(profile, module->path));
	snprintf(host_path, sizeof(host_path), "%s", string_of(profile, module->host_path));
	memcpy(mapping.build_id, module->build_id, sizeof(mapping.build_id));
	if (module->has_offsets) {
		mapping.start = at.low + at.bias;
		mapping.end = at.high + at.bias;
		mapping.offset = at.low;
	}
	if (location->into_function)
		frame.function_start = frame.address - location->into_function;
	namer(opaque, &frame);
	named = describe(&lookup, &frame, function.module, location->offset);
	if (!lookup.has_failed)
		*location = named;
}

void profile_name_rest(struct profile *profile, profile_namer *namer, void *opaque)
{
	for (uint32_t i = 0; i < profile->locations.count; i++) {
		struct location *location = table_value(&profile->locations, i);

		if (!function_of(profile, location->function)->is_named)
			name_location(profile, location, namer, opaque);
	}
}

/* The sum of the shares 0 to @parts - 1 is exactly @total. */
static uint64_t share_of(uint64_t total, uint64_t parts, uint64_t index)
{
	return total / parts + (index < total % parts);
}

static bool keep_first_sample(struct profile *profile, uint32_t path)
{
	struct path_totals *totals = totals_of(profile, path);
	struct kept_sample *kept = append_kept(profile);

	if (!kept)
		return false;
	*kept = (struct kept_sample){ .time_ns = totals->time_ns,
				      .path = path,
				      .thread = totals->thread,
				      .vcpu = totals->vcpu,
				      .latency = (uint32_t)(totals->latency / totals->samples) };
	totals->nr_kept = 1;
	return true;
}

static bool share_totals(struct profile *profile)
{
	auto_free uint32_t *served = calloc(profile->paths.count + 1, sizeof(*served));

	if (!served)
		return false;
	for (size_t i = 0; i < profile->nr_kept; i++)
		totals_of(profile, profile->kept[i].path)->nr_kept++;
	for (uint32_t path = 1; path <= profile->paths.count; path++) {
		if (!totals_of(profile, path)->nr_kept && !keep_first_sample(profile, path))
			return false;
	}
	for (size_t i = 0; i < profile->nr_kept; i++) {
		struct kept_sample *kept = &profile->kept[i];
		const struct path_totals *totals = totals_of(profile, kept->path);
		uint32_t index = served[kept->path]++;

		kept->samples = share_of(totals->samples, totals->nr_kept, index);
		kept->weight = share_of(totals->weight, totals->nr_kept, index);
	}
	return true;
}

static int compare_times(const void *a, const void *b)
{
	const struct kept_sample *left = a, *right = b;

	return (left->time_ns > right->time_ns) - (left->time_ns < right->time_ns);
}

bool profile_finish(struct profile *profile)
{
	if (profile->is_thinned && !share_totals(profile))
		return false;
	if (profile->nr_kept)
		qsort(profile->kept, profile->nr_kept, sizeof(*profile->kept), compare_times);
	timeline_advance(&profile->timeline,
			 max_u64(profile->timeline.duration_ns, profile->last_time_ns));
	return true;
}
