// SPDX-License-Identifier: Apache-2.0
/* Addresses and hashes are hexadecimal strings, since many readers keep numbers as doubles. */
#include "vmm/cli/profile/recording_json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "vmm/profiler/text.h"

#define MAX_VCPUS 4096

static json_object *new_hex(uint64_t value)
{
	char text[sizeof("0x") + 16];

	snprintf(text, sizeof(text), "0x%" PRIx64, value);
	return json_object_new_string(text);
}

static json_object *timeline_to_json(const struct timeline *timeline)
{
	json_object *json = json_object_new_object();

	json_set_number(json, "duration_ns", timeline->duration_ns);
	json_set_number(json, "interval_ns", timeline->interval_ns);
	for (enum track track = 0; track < NR_TRACKS; track++) {
		json_object *values = json_set(json, track_name(track), json_object_new_array());

		for (size_t i = 0; i < timeline->length; i++)
			json_append(values, json_object_new_uint64(timeline->tracks[track][i]));
	}
	return json;
}

static json_object *place_to_json(const struct recording *recording, const struct place *place)
{
	json_object *json = json_object_new_object();

	json_set(json, "address", new_hex(place->address));
	if (place->code)
		json_set(json, "code", new_hex(place->code));
	if (place->function) {
		struct function function = function_at(&recording->functions, place->function - 1);

		json_set_text(json, "function", as_text(function.name).text);
		json_set_text(json, "file", as_text(function.file).text);
	}
	return json;
}

static json_object *stack_to_json(const struct stack *stack, uint64_t count)
{
	json_object *json = json_object_new_object(), *places;

	json_set_number(json, "count", count);
	json_set_number(json, "vcpu", stack->vcpu);
	json_set_text(json, "mode", track_name(stack->mode));
	json_set(json, "address_space", new_hex(stack->address_space));
	json_set_bool(json, "has_link", stack->has_link);
	places = json_set(json, "places", json_object_new_array());
	for (size_t i = 0; i < stack->depth; i++)
		json_append(places, json_object_new_uint64(stack->frames[i]));
	return json;
}

json_object *recording_to_json(const struct recording *recording)
{
	const struct table *places = &recording->places, *stacks = &recording->stacks;
	json_object *json = json_object_new_object(), *array;

	json_set_number(json, "frequency", recording->hertz);
	json_set_number(json, "start_time_ms", recording->start_time_ns / 1000000);
	json_set_number(json, "shortened", recording->shortened);
	array = json_set(json, "banners", json_object_new_array());
	for (size_t i = 0; i < recording->banners.count; i++)
		json_append(array, new_hex(recording->banners.addresses[i]));
	array = json_set(json, "places", json_object_new_array());
	for (uint32_t i = 0; i < places->count; i++)
		json_append(array, place_to_json(recording, table_value(places, i)));
	array = json_set(json, "stacks", json_object_new_array());
	for (uint32_t i = 0; i < stacks->count; i++)
		json_append(array, stack_to_json(table_key(stacks, i),
						 *(uint64_t *)table_value(stacks, i)));
	json_set(json, "timeline", timeline_to_json(&recording->timeline));
	return json;
}

/* What is missing, or of another type, reads as 0 or as empty. */
static size_t length_of(json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

static uint64_t hex_value(json_object *text)
{
	return strtoull(json_object_get_string(text) ?: "", NULL, 16);
}

static void read_timeline(struct timeline *timeline, json_object *json)
{
	*timeline = (struct timeline){ .duration_ns = json_get_number(json, "duration_ns"),
				       .interval_ns = json_get_number(json, "interval_ns") };
	for (enum track track = 0; track < NR_TRACKS; track++) {
		json_object *values = json_get(json, track_name(track));

		timeline->length = MIN(length_of(values), TIMELINE_INTERVALS);
		for (size_t i = 0; i < timeline->length; i++)
			timeline->tracks[track][i] = json_object_get_uint64(json_at(values, i));
	}
}

static struct place read_place(struct recording *recording, json_object *json, bool kernel)
{
	const struct function function = { json_get_text(json, "function"),
					   json_get_text(json, "file") ?: "" };
	struct place place = { .address = hex_value(json_get(json, "address")),
			       .code = hex_value(json_get(json, "code")),
			       .kernel = kernel };

	if (function.name && table_bytes(&recording->functions) < recording->max_bytes)
		recording_name(recording, &place, function);
	return place;
}

static bool add_stack(struct recording *recording, json_object *json, json_object *all_places)
{
	const char *mode = json_get_text(json, "mode") ?: "";
	json_object *indices = json_get(json, "places");
	struct place places[STACK_MAX_DEPTH];
	struct stack stack = {
		.address_space = hex_value(json_get(json, "address_space")),
		.vcpu = (uint32_t)json_get_number(json, "vcpu"),
		.depth = (uint16_t)MIN(length_of(indices), STACK_MAX_DEPTH),
		.has_link = json_get_bool(json, "has_link"),
	};

	while (stack.mode < NR_MODES && strcmp(mode, track_name(stack.mode)) != 0)
		stack.mode++;
	if (stack.mode == NR_MODES || stack.vcpu >= MAX_VCPUS)
		return false;
	for (size_t i = 0; i < stack.depth; i++) {
		json_object *place =
			json_at(all_places, json_object_get_uint64(json_at(indices, i)));

		if (!place)
			return false;
		places[i] = read_place(recording, place, stack.mode != VMM_SAMPLE_MODE_USER);
	}
	recording_add(recording, &stack, places, json_get_number(json, "count"));
	return true;
}

bool recording_add_json(struct recording *recording, json_object *json)
{
	json_object *stacks = json_get(json, "stacks"), *banners = json_get(json, "banners");
	uint64_t hertz = json_get_number(json, "frequency");

	if (hertz < 1 || hertz > VMM_SAMPLE_MAX_HERTZ)
		return false;
	recording->hertz = (unsigned int)hertz;
	recording->start_time_ns = json_get_number(json, "start_time_ms") * 1000000;
	recording->shortened += json_get_number(json, "shortened");
	recording->banners.count = MIN(length_of(banners), MAX_BANNERS);
	for (size_t i = 0; i < recording->banners.count; i++)
		recording->banners.addresses[i] = hex_value(json_at(banners, i));
	read_timeline(&recording->timeline, json_get(json, "timeline"));
	for (size_t i = 0; i < length_of(stacks); i++) {
		if (!add_stack(recording, json_at(stacks, i), json_get(json, "places")))
			return false;
	}
	return true;
}
