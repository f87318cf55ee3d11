// SPDX-License-Identifier: Apache-2.0
/*
 * The mappings of a process are the leaves of a maple tree. Each node splits its range of addresses
 * among its slots: slot N ends at pivot N, and the last slot ends where the node does. A pointer to
 * a node has the node's type in its low bits.
 */
#include "vmm/profiler/linux/view.h"

#define NODE_SIZE 256
#define NODE_TYPE GENMASK(6, 3)
#define NODE_TAG  2 /* in the two lowest bits of the root */

#define MAX_HEIGHT 8
#define MAX_SLOTS  (1 << 18) /* for one walk; Linux allows 65530 mappings by default */

#define VM_EXEC BIT(2)

struct walk {
	const struct linux_view *view;
	uint64_t mm;
	uint64_t first, last; /* the addresses of interest */
	bool only_code;
	linux_mapping_fn *visit;
	void *opaque;
	long nr_slots;
};

static bool visit_mapping(struct walk *walk, uint64_t vma)
{
	const struct linux_view *view = walk->view;
	struct linux_mapping mapping = { .is_code = linux_get(view, vma, VMA_FLAGS) & VM_EXEC };

	if (walk->only_code && !mapping.is_code)
		return true;
	mapping.start = linux_get(view, vma, VMA_START);
	mapping.end = linux_get(view, vma, VMA_END);
	mapping.file = linux_get(view, vma, VMA_FILE);
	if (mapping.file)
		mapping.offset = linux_get(view, vma, VMA_PGOFF) * view->layout.page_size;
	return mapping.start < mapping.end && linux_get(view, vma, VMA_MM) == walk->mm &&
	       walk->visit(walk->opaque, &mapping);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_HEIGHT bounds it. */
static bool visit_node(struct walk *walk, uint64_t pointer, uint64_t start, uint64_t end,
		       unsigned int height)
{
	const uint32_t *members = walk->view->layout.members;
	const uint64_t type = FIELD_GET(NODE_TYPE, pointer);
	const bool has_gaps = type == members[MAPLE_GAP_TYPE];
	const size_t pivots = members[has_gaps ? MAPLE_GAP_PIVOTS : MAPLE_PIVOTS] / 8;
	const size_t slots = members[has_gaps ? MAPLE_GAP_SLOTS : MAPLE_SLOTS] / 8;
	const size_t nr_pivots = slots - pivots;
	uint64_t node[NODE_SIZE / 8];

	if (height == MAX_HEIGHT || pivots >= slots || slots + nr_pivots >= ARRAY_SIZE(node) ||
	    !linux_read(walk->view, align_down(pointer, NODE_SIZE), node, sizeof(node)))
		return false;
	for (size_t i = 0; i <= nr_pivots && start <= walk->last; i++) {
		uint64_t pivot = i < nr_pivots && (node[pivots + i] || !i) ? node[pivots + i] : end;
		uint64_t slot = node[slots + i];

		if (pivot < start || ++walk->nr_slots > MAX_SLOTS)
			return false;
		if (pivot >= walk->first && is_kernel_address(slot) &&
		    !(type == members[MAPLE_LEAF_TYPE] ?
			      visit_mapping(walk, slot) :
			      visit_node(walk, slot, start, pivot, height + 1)))
			return false;
		if (pivot >= end)
			break;
		start = pivot + 1;
	}
	return true;
}

static bool walk_tree(struct walk *walk)
{
	uint64_t root = linux_get(walk->view, walk->mm, MM_TREE);

	return root % 4 == NODE_TAG && visit_node(walk, root, 0, UINT64_MAX, 0);
}

bool linux_list_mappings(const struct linux_view *view, uint64_t mm, bool only_code,
			 linux_mapping_fn *visit, void *opaque)
{
	struct walk walk = { view, mm, 0, UINT64_MAX, only_code, visit, opaque };

	return walk_tree(&walk);
}

static bool keep(void *result, const struct linux_mapping *mapping)
{
	*(struct linux_mapping *)result = *mapping;
	return false;
}

bool linux_find_mapping(const struct linux_view *view, uint64_t mm, uint64_t address,
			struct linux_mapping *mapping)
{
	struct walk walk = { view, mm, address, address, false, keep, mapping };

	*mapping = (struct linux_mapping){ 0 };
	walk_tree(&walk);
	return address >= mapping->start && address < mapping->end;
}
