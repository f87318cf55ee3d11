// SPDX-License-Identifier: Apache-2.0
/* What several writers need to know of a profile. */
#include "vmm/profiler/counted.h"

#define JIT_PREFIX "/tmp/perf-"

const char *root_name(const struct profile *profile, uint32_t process, enum vmm_sample_mode mode)
{
	static const char *const modes[PROFILE_NR_MODES] = { "[user]", "[kernel]", "[idle]" };

	return process ? string_of(profile, process) : modes[mode];
}

const char *module_short_name(const struct profile *profile, uint32_t module)
{
	return basename(string_of(profile, module_of(profile, module)->path));
}

bool module_is_jit(const struct profile *profile, uint32_t module)
{
	const char *path = string_of(profile, module_of(profile, module)->path);

	if (strncmp(path, JIT_PREFIX, strlen(JIT_PREFIX)) != 0)
		return false;
	path += strlen(JIT_PREFIX);
	return strcmp(path + strspn(path, "0123456789"), ".map") == 0;
}

/*
 * The host can have another build at the guest's path. A build ID lets a tool notice that, but with
 * none it would show the wrong names. So such a path gets a prefix that leads nowhere.
 */
struct module_file module_file(const struct profile *profile, uint32_t id)
{
	const struct code_module *module = module_of(profile, id);
	const char *path = string_of(profile, module->host_path ?: module->path);
	bool is_safe = module->host_path || module->build_id_size || module_is_jit(profile, id);
	struct module_file file;

	if (!module->is_kernel && id)
		snprintf(file.name, sizeof(file.name), "%s%s", is_safe ? "" : "guest:", path);
	else if (!id || strcmp(module_short_name(profile, id), "kernel") == 0)
		strcpy(file.name, "[kernel.kallsyms]");
	else
		snprintf(file.name, sizeof(file.name), "[%s]", module_short_name(profile, id));
	return file;
}

struct placement placement_of(const struct profile *profile, uint32_t thread, uint32_t module)
{
	const struct counted_thread *owner = thread_of(profile, thread);
	const struct placement_key key = { owner->pid, owner->process, module };
	int index = thread ? table_find(&profile->placements, &key, sizeof(key)) : -1;

	if (index >= 0)
		return *(struct placement *)table_value(&profile->placements, (uint32_t)index);
	if (module)
		return *(struct placement *)table_value(&profile->modules, module - 1);
	return (struct placement){ 0 };
}

uint64_t shown_value(const struct profile *profile, uint64_t samples, uint64_t weight)
{
	return *profile->event ? weight : samples;
}

bool call_tree_build(struct call_tree *tree, const struct profile *profile, call_labeller *label)
{
	*tree = (struct call_tree){ .of_stack = calloc(profile->stacks.count + 1,
						       sizeof(*tree->of_stack)) };
	if (!tree->of_stack)
		return false;
	for (uint32_t id = 1; id <= profile->stacks.count; id++) {
		const struct counted_stack *stack = stack_of(profile, id);
		const struct call_node node = {
			.label = label(profile, location_of(profile, stack->location)->function),
			.callers = tree->of_stack[stack->callers],
		};
		int index = table_add(&tree->nodes, &node, sizeof(node));

		if (index < 0)
			return false;
		tree->of_stack[id] = (uint32_t)index + 1;
	}
	return true;
}

void call_tree_free(struct call_tree *tree)
{
	table_clear(&tree->nodes);
	free(tree->of_stack);
}

static uint64_t score_of(const struct table *table, uint32_t index)
{
	return *(const uint64_t *)table_value(table, index);
}

size_t table_top(const struct table *table, uint32_t *top, size_t max)
{
	size_t count = 0;

	for (uint32_t i = 0; i < table->count; i++) {
		uint64_t score = score_of(table, i);
		size_t at;

		if (!score || (count == max && score <= score_of(table, top[max - 1])))
			continue;
		count += count < max;
		for (at = count - 1; at && score_of(table, top[at - 1]) < score; at--)
			top[at] = top[at - 1];
		top[at] = i;
	}
	return count;
}
