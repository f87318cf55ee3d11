/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps the symbolic links that a guest makes from leading the host's programs out of the share. */
#ifndef DEVICES_FS_LINKS_H
#define DEVICES_FS_LINKS_H

#include "devices/fs/nodes.h"

/* The nodes are pinned. */

/* What the host is to store for a link in @directory. Returns 0 or -ENAMETOOLONG. */
int fs_link_to_host(struct fs_nodes *nodes, struct fs_node *directory, const char *target,
		    char stored[PATH_MAX]);
/* Turn the @size bytes of @stored back into what the guest wrote, and return their new number. */
size_t fs_link_to_guest(char *stored, size_t size);

/* May the link @link get a name in @directory? Returns 0, or -EXDEV. */
int fs_link_check_name(struct fs_nodes *nodes, const struct fs_node *link,
		       struct fs_node *directory);
/* May the directory @tree, with the links in it, move from @from into @to? Likewise. */
int fs_link_check_tree(struct fs_nodes *nodes, const struct fs_node *tree, struct fs_node *from,
		       struct fs_node *to);

#endif
