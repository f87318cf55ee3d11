// SPDX-License-Identifier: Apache-2.0
/*
 * The archives of elfutils 0.192, as in Debian 13, call these functions and do not contain them.
 * Only vmm-static links this file, and only with those archives. Its analyzer has one thread, so
 * the trees need no lock.
 */
#include <search.h>
#include <stddef.h>

/* This is how elfutils' search_tree starts. */
struct tree {
	void *root;
};

typedef int comparison(const void *a, const void *b);

void *eu_tsearch(const void *key, struct tree *tree, comparison *compare);
void *eu_tfind(const void *key, struct tree *tree, comparison *compare);
void *eu_tdelete(const void *key, struct tree *tree, comparison *compare);
void eu_tdestroy(struct tree *tree, void (*free_node)(void *));
void eu_search_tree_init(struct tree *tree);
void eu_search_tree_fini(struct tree *tree, void (*free_node)(void *));

void *eu_tsearch(const void *key, struct tree *tree, comparison *compare)
{
	return tsearch(key, &tree->root, compare);
}

void *eu_tfind(const void *key, struct tree *tree, comparison *compare)
{
	return tfind(key, &tree->root, compare);
}

void *eu_tdelete(const void *key, struct tree *tree, comparison *compare)
{
	return tdelete(key, &tree->root, compare);
}

void eu_tdestroy(struct tree *tree, void (*free_node)(void *))
{
	tdestroy(tree->root, free_node);
	tree->root = NULL;
}

void eu_search_tree_init(struct tree *tree)
{
	tree->root = NULL;
}

void eu_search_tree_fini(struct tree *tree, void (*free_node)(void *))
{
	eu_tdestroy(tree, free_node);
}
