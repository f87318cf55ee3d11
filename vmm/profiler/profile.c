// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/profile.h"

#include <inttypes.h>

#include "vmm/profiler/text.h"

static bool push(struct profile *profile, struct stack *stack, struct function function)
{
	const struct text name = as_text(function.name), file = as_text(function.file);
	int index = function_add(&profile->functions, (struct function){ name.text, file.text });
	struct function_totals *totals;

	if (index < 0)
		return false;
	totals = table_value(&profile->functions, (uint32_t)index);
	totals->mode = stack->mode;
	stack->frames[stack->depth++] = (uint32_t)index;
	return true;
}

static bool push_place(struct profile *profile, struct stack *stack, const struct place *place)
{
	char address[sizeof("0x") + 16];

	if (place->function)
		return push(profile, stack,
			    function_at(&profile->recording->functions, place->function - 1));
	snprintf(address, sizeof(address), "0x%" PRIx64, place->address);
	return push(profile, stack, (struct function){ address, "" });
}

static bool count_in(struct table *table, const struct stack *stack, uint64_t count)
{
	int index = table_add(table, stack, stack_size(stack));

	if (index >= 0)
		*(uint64_t *)table_value(table, (uint32_t)index) += count;
	return index >= 0;
}

/* A link that stays inside the function is left over from a call that has returned. */
static bool is_caller(const struct place *link, const struct place *pc)
{
	return link->function && pc->function && link->function != pc->function;
}

static bool add_stack(struct profile *profile, const struct stack *raw, uint64_t count)
{
	static const char *const roots[NR_MODES] = { "[user]", "[kernel]", "[idle]" };
	const struct table *places = &profile->recording->places;
	const struct place *pc = raw->depth ? table_value(places, raw->frames[0]) : NULL;
	struct stack stack = { raw->address_space, raw->vcpu, .mode = raw->mode };
	struct function_totals *totals;

	for (size_t i = 0; i < raw->depth; i++) {
		const struct place *place = table_value(places, raw->frames[i]);

		if (i == 1 && raw->has_link && !is_caller(place, pc))
			continue;
		if (!push_place(profile, &stack, place))
			return false;
	}
	if (!push(profile, &stack, (struct function){ roots[raw->mode], "" }) ||
	    !count_in(&profile->stacks, &stack, count))
		return false;
	totals = table_value(&profile->functions, stack.frames[0]);
	totals->self += count;
	profile->samples[raw->mode] += count;
	profile->unnamed += pc && !pc->function ? count : 0;
	stack.address_space = stack.vcpu = 0;
	return count_in(&profile->paths, &stack, count);
}

bool profile_build(struct profile *profile, const struct recording *recording)
{
	const struct table *stacks = &recording->stacks;

	*profile = (struct profile){
		.recording = recording,
		.functions = TABLE_OF(struct function_totals),
		.stacks = TABLE_OF(uint64_t),
		.paths = TABLE_OF(uint64_t),
	};
	for (uint32_t i = 0; i < stacks->count; i++) {
		if (!add_stack(profile, table_key(stacks, i), *(uint64_t *)table_value(stacks, i)))
			return false;
	}
	return true;
}

void profile_free(struct profile *profile)
{
	table_clear(&profile->functions);
	table_clear(&profile->stacks);
	table_clear(&profile->paths);
}
