// SPDX-License-Identifier: Apache-2.0
/* A line for each stack, as flamegraph.pl and speedscope read it: "sh;main;read;vfs_read_[k] 42".
 */
#include <inttypes.h>

#include "vmm/profiler/counted.h"

struct line_key {
	uint32_t process, mode, node;
};

/* Functions of the same name are one here, whatever their files. */
static uint32_t label_by_name(const struct profile *profile, uint32_t id)
{
	const struct counted_function *function = function_of(profile, id);

	return function->name << 1 | function->is_kernel;
}

static void write_line(const struct profile *profile, const struct call_tree *tree,
		       const struct line_key *line, uint64_t value, FILE *out)
{
	uint32_t labels[PROFILE_MAX_DEPTH] = { 0 };
	size_t depth = 0;

	for (uint32_t id = line->node; id;) {
		const struct call_node *node = table_key(&tree->nodes, id - 1);

		labels[depth++] = node->label;
		id = node->callers;
	}
	fputs(root_name(profile, line->process, line->mode), out);
	while (depth--)
		fprintf(out, ";%s%s", string_of(profile, labels[depth] >> 1),
			line->process && (labels[depth] & 1) ? "_[k]" : "");
	fprintf(out, " %" PRIu64 "\n", value);
}

bool profile_write_folded(const struct profile *profile, FILE *out)
{
	auto_call_tree struct call_tree tree = { 0 };
	auto_table struct table lines = TABLE_OF(uint64_t);

	if (!call_tree_build(&tree, profile, label_by_name))
		return false;
	for (uint32_t id = 1; id <= profile->paths.count; id++) {
		const struct path *path = path_of(profile, id);
		const struct path_totals *totals = totals_of(profile, id);
		const struct line_key key = { path->process, path->process ? 0 : path->mode,
					      tree.of_stack[path->stack] };
		uint64_t *value = table_get(&lines, &key, sizeof(key));

		if (!value)
			return false;
		*value += shown_value(profile, totals->samples, totals->weight);
	}
	for (uint32_t i = 0; i < lines.count; i++)
		write_line(profile, &tree, table_key(&lines, i),
			   *(uint64_t *)table_value(&lines, i), out);
	return true;
}
