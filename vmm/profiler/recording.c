// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/recording.h"

#include <string.h>

#define DEFAULT_MAX_BYTES (32 << 20)

uint64_t code_hash(const uint8_t block[CODE_BLOCK_SIZE], uint64_t address)
{
	return hash_bytes(block, CODE_BLOCK_SIZE, address % CODE_PAGE_SIZE / CODE_BLOCK_SIZE) ?: 1;
}

int function_add(struct table *functions, struct function function)
{
	size_t name = strnlen(function.name, MAX_NAME), file = strnlen(function.file, MAX_NAME);
	char key[2 * MAX_NAME + 1];

	memcpy(key, function.name, name);
	key[name] = '\0';
	memcpy(key + name + 1, function.file, file);
	return table_add(functions, key, name + 1 + file);
}

struct function function_at(const struct table *functions, uint32_t index)
{
	const char *key = table_key(functions, index);

	return (struct function){ key, key + strlen(key) + 1 };
}

void recording_init(struct recording *recording)
{
	*recording = (struct recording){
		.places = TABLE_OF(struct place),
		.stacks = TABLE_OF(uint64_t),
		.max_bytes = DEFAULT_MAX_BYTES,
	};
}

void recording_free(struct recording *recording)
{
	table_clear(&recording->places);
	table_clear(&recording->functions);
	table_clear(&recording->stacks);
}

static int find_place(struct recording *recording, const struct place *place, bool may_add)
{
	const uint64_t key[] = { place->code ? place->address % CODE_BLOCK_SIZE : place->address,
				 place->code, place->kernel };
	int index = (may_add ? table_add(&recording->places, key, sizeof(key)) :
			       table_find(&recording->places, key, sizeof(key)));
	struct place *kept = index < 0 ? NULL : table_value(&recording->places, (uint32_t)index);

	if (kept && !kept->function)
		*kept = *place;
	return index;
}

static bool count_stack(struct recording *recording, struct stack *stack,
			const struct place *places, uint64_t count, bool may_add)
{
	int index;

	for (size_t i = 0; i < stack->depth; i++) {
		index = find_place(recording, &places[i], may_add);
		if (index < 0)
			return false;
		stack->frames[i] = (uint32_t)index;
	}
	index = may_add ? table_add(&recording->stacks, stack, stack_size(stack)) :
			  table_find(&recording->stacks, stack, stack_size(stack));
	if (index >= 0)
		*(uint64_t *)table_value(&recording->stacks, (uint32_t)index) += count;
	return index >= 0;
}

/* As memory fills, a new stack keeps only its PC, and in the end only its mode. */
void recording_add(struct recording *recording, struct stack *stack, const struct place *places,
		   uint64_t count)
{
	size_t used = table_bytes(&recording->places) + table_bytes(&recording->stacks);

	if (count_stack(recording, stack, places, count, used < recording->max_bytes / 4 * 3))
		return;
	recording->shortened += count;
	*stack =
		(struct stack){ .vcpu = stack->vcpu, .mode = stack->mode, .depth = !!stack->depth };
	if (count_stack(recording, stack, places, count, used < recording->max_bytes))
		return;
	stack->depth = 0;
	count_stack(recording, stack, places, count, true);
}

void recording_name(struct recording *recording, struct place *place, struct function function)
{
	int index = function_add(&recording->functions, function);

	if (index >= 0)
		place->function = (uint32_t)index + 1;
}
