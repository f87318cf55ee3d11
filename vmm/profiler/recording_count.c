// SPDX-License-Identifier: Apache-2.0
/* A recording has no times, so its samples are dealt out over the timeline of their mode. */
#include "vmm/profiler/recording_count.h"

#define MAX_REPEATS (1 << 20)

struct dealer {
	size_t interval;
	uint64_t dealt;
};

static uint64_t next_time(struct dealer *dealer, const struct timeline *timeline, enum track mode)
{
	while (dealer->dealt >= timeline->tracks[mode][dealer->interval] &&
	       dealer->interval + 1 < timeline->length)
		*dealer = (struct dealer){ dealer->interval + 1 };
	dealer->dealt++;
	return dealer->interval * timeline->interval_ns;
}

/* A link that stays inside the function is left over from a call that has returned. */
static bool is_caller(const struct place *link, const struct place *pc)
{
	return link->function && pc->function && link->function != pc->function;
}

static void add_stack(struct profile *profile, const struct recording *recording,
		      const struct stack *stack, uint64_t count, struct dealer *dealer)
{
	struct profile_mapping mappings[STACK_MAX_DEPTH];
	struct profile_frame frames[STACK_MAX_DEPTH];
	struct profile_sample sample = { .vcpu = stack->vcpu,
					 .mode = stack->mode,
					 .address_space = stack->address_space,
					 .frames = frames };

	for (size_t i = 0; i < stack->depth; i++) {
		const struct place *place = table_value(&recording->places, stack->frames[i]);
		struct function function = { 0 };

		if (i == 1 && stack->has_link &&
		    !is_caller(place, table_value(&recording->places, stack->frames[0])))
			continue;
		if (place->function)
			function = function_at(&recording->functions, place->function - 1);
		mappings[i] = (struct profile_mapping){ .path = function.file };
		frames[sample.depth++] =
			(struct profile_frame){ place->address, &mappings[i], function.name,
						.is_kernel = place->kernel };
	}
	for (count = min_u64(count, MAX_REPEATS); count; count--) {
		sample.time_ns = next_time(dealer, &recording->timeline, stack->mode);
		profile_add(profile, &sample);
	}
}

bool profile_build(struct profile *profile, const struct recording *recording)
{
	const struct table *stacks = &recording->stacks;
	struct dealer dealers[NR_MODES] = { 0 };

	profile_init(profile);
	profile->hertz = recording->hertz;
	profile->start_time_ns = recording->start_time_ns;
	profile->timeline = recording->timeline;
	profile->shortened = recording->shortened;
	for (uint32_t i = 0; i < stacks->count; i++) {
		const struct stack *stack = table_key(stacks, i);

		add_stack(profile, recording, stack, *(uint64_t *)table_value(stacks, i),
			  &dealers[stack->mode]);
	}
	return profile_finish(profile);
}
