// SPDX-License-Identifier: Apache-2.0
/* From the names and addresses of a sample to the IDs of a profile's tables. */
#include <inttypes.h>

#include "base/text.h"
#include "vmm/profiler/counting.h"

#define MAX_FUNCTION_SIZE (64 * MiB)

/* One attempt to find the IDs of something. After a failure, the IDs mean nothing. */
struct lookup {
	struct profile *profile;
	bool may_add, has_failed;
	/* Most frames are in the same file as the last. */
	const struct profile_frame *last_frame;
	uint32_t last_module;
};

static uint32_t find_id(struct lookup *lookup, struct table *table, const void *key, size_t size)
{
	int index = -1;

	if (!lookup->has_failed)
		index = lookup->may_add ? table_add(table, key, size) :
					  table_find(table, key, size);
	lookup->has_failed = index < 0;
	return (uint32_t)(index + 1);
}

/* A ";" would split a folded stack. Nearly all names need no escapes, which are slow to find. */
static uint32_t find_string(struct lookup *lookup, const char *string)
{
	char text[PROFILE_MAX_NAME + 1];
	size_t plain = 0;

	if (!string || !*string)
		return 0;
	while (plain < PROFILE_MAX_NAME && string[plain] >= ' ' && string[plain] <= '~' &&
	       string[plain] != ';')
		plain++;
	if (!string[plain])
		return find_id(lookup, &lookup->profile->strings, string, plain);
	return find_id(lookup, &lookup->profile->strings, text,
		       text_escape(text, sizeof(text), string, ";"));
}

/* The kernel is at the same addresses in every process, so its locations need no offsets. */
static bool has_offsets(const struct profile_frame *frame)
{
	return !frame->is_kernel && frame->mapping && frame->mapping->start <= frame->address &&
	       frame->address < frame->mapping->end;
}

/* A process can map a file more than once, but most have only one mapping of its code. */
static void place(struct placement *placement, const struct profile_frame *frame)
{
	const struct profile_mapping *mapping = frame->mapping;
	struct placement seen = { 0, frame->address, frame->address + 1 };

	if (has_offsets(frame))
		seen = (struct placement){ mapping->start - mapping->offset, mapping->offset,
					   mapping->offset + (mapping->end - mapping->start) };
	if (!placement->high)
		*placement = seen;
	placement->low = min_u64(placement->low, seen.low);
	placement->high = max_u64(placement->high, seen.high);
}

static uint32_t find_module(struct lookup *lookup, const struct profile_frame *frame)
{
	const struct profile_mapping *mapping = frame->mapping;
	struct code_module module = { .is_kernel = frame->is_kernel };

	if (!mapping || !mapping->path || !*mapping->path)
		return 0;
	module.path = find_string(lookup, mapping->path);
	module.host_path = find_string(lookup, mapping->host_path);
	module.package = find_string(lookup, mapping->package);
	module.build_id_size = (uint16_t)min_u64(mapping->build_id_size, PROFILE_MAX_BUILD_ID);
	memcpy(module.build_id, mapping->build_id, module.build_id_size);
	module.has_offsets = has_offsets(frame);
	return find_id(lookup, &lookup->profile->modules, &module, sizeof(module));
}

/* Returns the module of @frame, whose first placement now covers the frame. */
static uint32_t place_frame(struct lookup *lookup, const struct profile_frame *frame)
{
	const struct profile_frame *last = lookup->last_frame;

	if (!last || last->mapping != frame->mapping || last->is_kernel != frame->is_kernel ||
	    has_offsets(last) != has_offsets(frame))
		lookup->last_module = find_module(lookup, frame);
	lookup->last_frame = frame;
	if (lookup->last_module)
		place(table_value(&lookup->profile->modules, lookup->last_module - 1), frame);
	return lookup->last_module;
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
	struct location location = { offset, .line = frame->line };
	char label[PROFILE_MAX_NAME];

	if (!frame->function_start || into >= MAX_FUNCTION_SIZE || into > offset)
		into = 0;
	if (!function.is_named && module_of(profile, module)->has_offsets)
		snprintf(label, sizeof(label), "%.512s+0x%" PRIx64,
			 module_short_name(profile, module), offset - into);
	else if (!function.is_named && module && !frame->is_kernel)
		snprintf(label, sizeof(label), "[%.512s]", module_short_name(profile, module));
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
	uint32_t module = place_frame(lookup, frame), known = locations->count, id;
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

uint32_t find_process(struct profile *profile, const struct profile_sample *sample)
{
	return find_string(&(struct lookup){ profile }, sample->process);
}

uint32_t find_path(struct profile *profile, const struct profile_sample *sample, bool may_add)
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
			place(table_value(&profile->placements, placement - 1), frame);
	}
}

/* Without their offsets, the elements of an array take one string, and count as one object. */
static void find_object(struct lookup *lookup, const char *object, struct kept_sample *kept)
{
	char name[PROFILE_MAX_NAME + 1], *plus, *end;

	snprintf(name, sizeof(name), "%s", object);
	plus = strrchr(name, '+');
	if (plus && strncmp(plus, "+0x", strlen("+0x")) == 0) {
		uint64_t offset = strtoull(plus + 1, &end, 16);

		if (!*end && offset <= UINT32_MAX) {
			kept->into_object = (uint32_t)offset;
			*plus = '\0';
		}
	}
	kept->object = find_string(lookup, name);
}

/* Processes come and go, so they have a budget of their own, and cannot crowd the stacks out. */
void find_details(struct profile *profile, const struct profile_sample *sample,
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
	find_object(&lookup, sample->access.object ?: "", kept);
	profile->detail_bytes += profile_bytes(profile) - before;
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
	/* The file of a kernel's frame is known only together with its name. */
	named = describe(&lookup, &frame,
			 frame.is_kernel ? place_frame(&lookup, &frame) : function.module,
			 location->offset);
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
