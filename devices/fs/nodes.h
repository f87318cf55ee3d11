/* SPDX-License-Identifier: Apache-2.0 */
/* The files of a share that the guest knows: their inode numbers, and the server's hold on them. */
#ifndef DEVICES_FS_NODES_H
#define DEVICES_FS_NODES_H

#include <sys/queue.h>

#include "devices/fs/server.h"

struct fs_node {
	uint64_t id, inode; /* as the guest sees them */
	uint64_t salt;	    /* the host's inode number is @inode ^ @salt */
	uint32_t type;	    /* the S_IFMT bits */

	/* Where it was seen last. The root has neither. */
	struct fs_node *parent;
	char *name;

	/* It lives while one of these is not 0. */
	uint64_t lookups; /* that the guest has yet to forget */
	size_t children;
	size_t pins;

	size_t handles;			    /* open files, each of which has a pin */
	uint64_t server_id, server_lookups; /* 0 while the server does not hold it */
	TAILQ_ENTRY(fs_node) idle;
};

TAILQ_HEAD(fs_node_list, fs_node);

struct fs_nodes {
	struct fs_server *server;
	size_t max_nodes;
	size_t max_descriptors; /* in the server, for nodes and handles together */

	struct fs_node root;
	void *by_id, *by_inode;	  /* trees of tsearch() */
	struct fs_node_list idle; /* held by the server but not pinned, the oldest first */
	size_t nr_nodes, nr_descriptors;
	uint64_t last_id;
};

/* Drop all but the root, without a word to the server. This also starts and ends a table. */
void fs_nodes_reset(struct fs_nodes *nodes);
/* The node that the guest calls @id, or NULL. */
struct fs_node *fs_nodes_find(struct fs_nodes *nodes, uint64_t id);
/* Have the server let go of idle nodes until it is within max_descriptors. */
void fs_nodes_trim(struct fs_nodes *nodes);

/*
 * The server has answered with @entry for @name in @parent, which is pinned. Take its lookup over,
 * and return the node, pinned. NULL means that there is no room, and the lookup is forgotten.
 */
struct fs_node *fs_nodes_enter(struct fs_nodes *nodes, struct fs_node *parent, const char *name,
			       const struct fuse_entry_out *entry);

/* Make node->server_id valid until the pin goes. -ESTALE if the file is not where it was. */
int fs_node_pin(struct fs_nodes *nodes, struct fs_node *node);
/* Harmless on NULL. This and the next free a node that nothing else keeps. */
void fs_node_unpin(struct fs_nodes *nodes, struct fs_node *node);
void fs_node_forget(struct fs_nodes *nodes, struct fs_node *node, uint64_t lookups);

/* For the rest, the nodes are pinned. The file has been renamed, or seen under another name. */
void fs_node_move(struct fs_nodes *nodes, struct fs_node *node, struct fs_node *parent,
		  const char *name);
/* How far below the share @node is at this moment, up to @enough; or -ESTALE if it has moved. */
int fs_node_depth(struct fs_nodes *nodes, struct fs_node *node, int enough);
void fs_node_opened(struct fs_nodes *nodes, struct fs_node *node);
void fs_node_closed(struct fs_nodes *nodes, struct fs_node *node);

#endif
