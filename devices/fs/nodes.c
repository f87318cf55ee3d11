// SPDX-License-Identifier: Apache-2.0
/*
 * The guest's node IDs are ours and not the server's, for two reasons.
 *
 * Inode numbers. FUSE has no device number, so files of two of the host's file systems can look
 * like one file. Each file system below the share therefore gets a salt, from the place where it
 * is mounted, which is mixed into its inode numbers. The server points out directories that start
 * a file system. A file that is mounted on its own gets a salt when its number proves to be taken.
 *
 * Descriptors. The server holds one for each node, and a guest keeps nodes for as long as it has
 * memory. So near the server's limit we forget the oldest nodes there, and look one up again by
 * its name when the guest comes back to it. If it has gone the guest gets ESTALE, on which Linux
 * walks the path anew.
 */
#include "devices/fs/nodes.h"

#include <search.h>
#include <sys/stat.h>

#define FNV_OFFSET UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME  UINT64_C(0x100000001b3)

static int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_ids(const void *a, const void *b)
{
	return compare(((const struct fs_node *)a)->id, ((const struct fs_node *)b)->id);
}

static int compare_inodes(const void *a, const void *b)
{
	return compare(((const struct fs_node *)a)->inode, ((const struct fs_node *)b)->inode);
}

static void free_node(void *opaque)
{
	struct fs_node *node = opaque;

	free(node->name);
	free(node);
}

static void keep_node(void *node)
{
}

void fs_nodes_reset(struct fs_nodes *nodes)
{
	tdestroy(nodes->by_inode, keep_node);
	tdestroy(nodes->by_id, free_node);
	nodes->by_id = nodes->by_inode = NULL;
	TAILQ_INIT(&nodes->idle);
	nodes->nr_nodes = nodes->nr_descriptors = 0;
	nodes->last_id = FUSE_ROOT_ID;
	nodes->root = (struct fs_node){
		.id = FUSE_ROOT_ID, .type = S_IFDIR, .pins = 1, .server_id = FUSE_ROOT_ID
	};
}

struct fs_node *fs_nodes_find(struct fs_nodes *nodes, uint64_t id)
{
	struct fs_node **found = tfind(&(struct fs_node){ .id = id }, &nodes->by_id, compare_ids);

	if (id == FUSE_ROOT_ID)
		return &nodes->root;
	return found ? *found : NULL;
}

static struct fs_node *find_inode(struct fs_nodes *nodes, uint64_t inode)
{
	struct fs_node **found =
		tfind(&(struct fs_node){ .inode = inode }, &nodes->by_inode, compare_inodes);

	return found ? *found : NULL;
}

/* A node that has gone stale may have left its number to another. */
static void give_up_inode(struct fs_nodes *nodes, struct fs_node *node)
{
	if (find_inode(nodes, node->inode) == node)
		tdelete(node, &nodes->by_inode, compare_inodes);
}

static void evict(struct fs_nodes *nodes, struct fs_node *node)
{
	TAILQ_REMOVE(&nodes->idle, node, idle);
	fs_server_forget(nodes->server, node->server_id, node->server_lookups);
	node->server_id = node->server_lookups = 0;
	nodes->nr_descriptors--;
}

void fs_nodes_trim(struct fs_nodes *nodes)
{
	while (nodes->nr_descriptors > nodes->max_descriptors && !TAILQ_EMPTY(&nodes->idle))
		evict(nodes, TAILQ_FIRST(&nodes->idle));
}

/* Free @node if nothing keeps it, and then the directories that only it kept. */
static void collect(struct fs_nodes *nodes, struct fs_node *node)
{
	while (node != &nodes->root && !node->lookups && !node->children && !node->pins) {
		struct fs_node *parent = node->parent;

		if (node->server_id)
			evict(nodes, node);
		give_up_inode(nodes, node);
		tdelete(node, &nodes->by_id, compare_ids);
		free_node(node);
		nodes->nr_nodes--;
		parent->children--;
		node = parent;
	}
}

/* The server holds @node. */
static void add_pin(struct fs_nodes *nodes, struct fs_node *node)
{
	if (node->pins++ == 0)
		TAILQ_REMOVE(&nodes->idle, node, idle);
}

void fs_node_unpin(struct fs_nodes *nodes, struct fs_node *node)
{
	if (!node || --node->pins)
		return;
	TAILQ_INSERT_TAIL(&nodes->idle, node, idle);
	collect(nodes, node);
}

void fs_node_forget(struct fs_nodes *nodes, struct fs_node *node, uint64_t lookups)
{
	node->lookups -= min_u64(lookups, node->lookups);
	collect(nodes, node);
}

static void take_lookup(struct fs_nodes *nodes, struct fs_node *node, uint64_t server_id)
{
	if (!node->server_id) {
		node->server_id = server_id;
		nodes->nr_descriptors++;
		TAILQ_INSERT_TAIL(&nodes->idle, node, idle);
	}
	node->server_lookups++;
}

/* The server holds the parent of @node. */
static int look_up_again(struct fs_nodes *nodes, struct fs_node *node)
{
	struct fuse_entry_out entry;
	int ret;

	add_pin(nodes, node->parent);
	fs_nodes_trim(nodes);
	ret = fs_server_look_up(nodes->server, node->parent->server_id, node->name, &entry);
	fs_node_unpin(nodes, node->parent);
	if (ret < 0)
		return ret == -ENOENT ? -ESTALE : ret;
	if ((entry.attr.ino ^ node->salt) != node->inode ||
	    (entry.attr.mode & S_IFMT) != node->type) {
		fs_server_forget(nodes->server, entry.nodeid, 1);
		return -ESTALE;
	}
	take_lookup(nodes, node, entry.nodeid);
	return 0;
}

int fs_node_pin(struct fs_nodes *nodes, struct fs_node *node)
{
	while (!node->server_id) {
		struct fs_node *highest = node;
		int ret;

		while (!highest->parent->server_id)
			highest = highest->parent;
		ret = look_up_again(nodes, highest);
		if (ret < 0)
			return ret;
	}
	add_pin(nodes, node);
	return 0;
}

static bool is_below(const struct fs_node *node, const struct fs_node *ancestor)
{
	while (node && node != ancestor)
		node = node->parent;
	return node;
}

void fs_node_move(struct fs_nodes *nodes, struct fs_node *node, struct fs_node *parent,
		  const char *name)
{
	struct fs_node *old_parent = node->parent;
	char *copy;

	if (parent == old_parent && strcmp(name, node->name) == 0)
		return;
	/* After renames on the host, what we remember could form a loop. */
	copy = is_below(parent, node) ? NULL : strdup(name);
	if (!copy)
		return;
	free(node->name);
	node->name = copy;
	node->parent = parent;
	parent->children++;
	old_parent->children--;
	collect(nodes, old_parent);
}

static bool is_in_place(struct fs_nodes *nodes, struct fs_node *node)
{
	struct fuse_entry_out entry;
	bool found = false;

	if (fs_node_pin(nodes, node) < 0)
		return false;
	if (fs_node_pin(nodes, node->parent) == 0) {
		found = fs_server_look_up(nodes->server, node->parent->server_id, node->name,
					  &entry) == 0;
		fs_node_unpin(nodes, node->parent);
	}
	if (found)
		fs_server_forget(nodes->server, entry.nodeid, 1);
	found = found && entry.nodeid == node->server_id;
	fs_node_unpin(nodes, node);
	return found;
}

/* Not every server looks up "..", so each step of the remembered path is checked instead. */
int fs_node_depth(struct fs_nodes *nodes, struct fs_node *node, int enough)
{
	int depth = 0;

	for (; node->parent && depth < enough; node = node->parent, depth++) {
		if (!is_in_place(nodes, node))
			return -ESTALE;
	}
	return depth;
}

void fs_node_opened(struct fs_nodes *nodes, struct fs_node *node)
{
	node->handles++;
	node->pins++;
	nodes->nr_descriptors++;
}

void fs_node_closed(struct fs_nodes *nodes, struct fs_node *node)
{
	if (!node->handles)
		return;
	node->handles--;
	node->pins--;
	nodes->nr_descriptors--;
}

/* It is the same in every run. The top bit is clear for programs that print a signed number. */
static uint64_t salt_of_place(const struct fs_node *parent, const char *name)
{
	uint64_t hash = (FNV_OFFSET ^ parent->inode) * FNV_PRIME;

	for (; *name; name++)
		hash = (hash ^ (hash >> 32) ^ (uint8_t)*name) * FNV_PRIME;
	return hash >> 1;
}

/* The node with the number @inode, pinned. One whose file has gone loses the number. */
static struct fs_node *pin_inode(struct fs_nodes *nodes, uint64_t inode)
{
	struct fs_node *node = find_inode(nodes, inode);

	if (!node || fs_node_pin(nodes, node) == 0)
		return node;
	give_up_inode(nodes, node);
	return NULL;
}

/* Returns the node of @entry, pinned; or NULL, with the salt that gives it a free number. */
static struct fs_node *recognize(struct fs_nodes *nodes, const struct fs_node *parent,
				 const char *name, const struct fuse_entry_out *entry,
				 uint64_t *salt)
{
	uint64_t own = salt_of_place(parent, name);
	bool has_own = (entry->attr.flags & FUSE_ATTR_SUBMOUNT) ||
		       find_inode(nodes, entry->attr.ino ^ own);

	*salt = has_own ? own : parent->salt;
	for (;;) {
		struct fs_node *node = pin_inode(nodes, entry->attr.ino ^ *salt);

		/* Only the server has seen the device numbers. */
		if (!node || node->server_id == entry->nodeid)
			return node;
		fs_node_unpin(nodes, node);
		*salt = own++;
	}
}

static struct fs_node *create(struct fs_nodes *nodes, struct fs_node *parent, const char *name,
			      const struct fuse_attr *attr, uint64_t salt)
{
	struct fs_node *node = nodes->nr_nodes < nodes->max_nodes ? malloc(sizeof(*node)) : NULL;

	if (!node)
		return NULL;
	*node = (struct fs_node){
		.id = ++nodes->last_id,
		.inode = attr->ino ^ salt,
		.salt = salt,
		.type = attr->mode & S_IFMT,
		.parent = parent,
		.name = strdup(name),
	};
	if (!node->name || !tsearch(node, &nodes->by_id, compare_ids) ||
	    !tsearch(node, &nodes->by_inode, compare_inodes)) {
		tdelete(node, &nodes->by_id, compare_ids);
		free_node(node);
		return NULL;
	}
	parent->children++;
	nodes->nr_nodes++;
	return node;
}

struct fs_node *fs_nodes_enter(struct fs_nodes *nodes, struct fs_node *parent, const char *name,
			       const struct fuse_entry_out *entry)
{
	uint64_t salt;
	struct fs_node *node = recognize(nodes, parent, name, entry, &salt);

	if (node) {
		take_lookup(nodes, node, entry->nodeid);
		fs_node_move(nodes, node, parent, name);
		return node;
	}
	node = create(nodes, parent, name, &entry->attr, salt);
	if (!node) {
		fs_server_forget(nodes->server, entry->nodeid, 1);
		return NULL;
	}
	take_lookup(nodes, node, entry->nodeid);
	add_pin(nodes, node);
	return node;
}
