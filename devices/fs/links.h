/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps the symbolic links that a guest makes from leading the host's programs out of the share. */
#ifndef DEVICES_FS_LINKS_H
#define DEVICES_FS_LINKS_H

#include "devices/fs/server.h"

/* Nodes have the server's IDs here. */

/* What the host is to store for a link in @directory. Returns 0 or -ENAMETOOLONG. */
int fs_link_to_host(struct fs_server *server, uint64_t directory, const char *target,
		    char stored[PATH_MAX]);
/* Turn the @size bytes of @stored back into what the guest wrote, and return their new number. */
size_t fs_link_to_guest(char *stored, size_t size);

/* May the link @link get a name in @directory? Returns 0, or -EXDEV. */
int fs_link_check_name(struct fs_server *server, uint64_t link, uint64_t directory);
/* May the directory @tree, with the links in it, move from @from into @to? Likewise. */
int fs_link_check_tree(struct fs_server *server, uint64_t tree, uint64_t from, uint64_t to);

#endif
