// SPDX-License-Identifier: Apache-2.0
/*
 * A link from the share to a file outside it would make whoever next writes to that name overwrite
 * the file. A link stays inside if it is relative, and climbs only at its start and no higher than
 * the share. Any other is stored as a path below /dev/null, which the host can never follow, and
 * reads back unchanged in the guest.
 *
 * A rename can lift a link that climbs, so one that would then lead out fails with EXDEV. To that,
 * mv answers by copying, which makes the link anew.
 */
#include "devices/fs/links.h"

#include <dirent.h>
#include <fcntl.h>

#define DISARMED "/dev/null/guest/"
/* Marks the names that start with a dot or with itself, since some programs fold ".." as text. */
#define MARK '%'

#define LEADS_OUT INT_MAX

/* A tree that is deeper or larger than this is not searched, and so cannot be lifted. */
#define MAX_TREE_DEPTH	 40
#define MAX_TREE_ENTRIES 1000000

/* The number of directories that @target needs above its own, or LEADS_OUT. */
static int count_climbs(const char *target)
{
	int climbs = 0;
	bool descended = false;

	if (*target == '/')
		return LEADS_OUT;
	while (*target) {
		size_t length = strcspn(target, "/");
		bool up = length == 2 && target[0] == '.' && target[1] == '.';

		/* The name before it could be a link to anywhere in the share. */
		if (up && descended)
			return LEADS_OUT;
		climbs += up;
		descended |= !up && !(length == 1 && *target == '.');
		target += length + strspn(target + length, "/");
	}
	return climbs;
}

static bool stays_inside(struct fs_nodes *nodes, struct fs_node *directory, const char *target)
{
	int climbs = count_climbs(target);

	return climbs != LEADS_OUT && fs_node_depth(nodes, directory, climbs) == climbs;
}

int fs_link_to_host(struct fs_nodes *nodes, struct fs_node *directory, const char *target,
		    char stored[PATH_MAX])
{
	bool disarm = !stays_inside(nodes, directory, target);
	char *next = disarm ? stpcpy(stored, DISARMED) : stored;

	for (; *target; target++) {
		if (next - stored >= PATH_MAX - 2)
			return -ENAMETOOLONG;
		if (disarm && next[-1] == '/' && (*target == '.' || *target == MARK))
			*next++ = MARK;
		*next++ = *target;
	}
	*next = '\0';
	return 0;
}

static bool is_disarmed(const char *stored, size_t size)
{
	return size > strlen(DISARMED) && memcmp(stored, DISARMED, strlen(DISARMED)) == 0;
}

size_t fs_link_to_guest(char *stored, size_t size)
{
	size_t length = 0;
	char previous = '/';

	if (!is_disarmed(stored, size))
		return size;
	for (size_t i = strlen(DISARMED); i < size; i++) {
		char c = stored[i];

		if (previous != '/' || c != MARK)
			stored[length++] = c;
		previous = c;
	}
	return length;
}

static bool read_link(struct fs_server *server, uint64_t link, char target[PATH_MAX])
{
	int ret = fs_server_ask(server, FUSE_READLINK, link, (struct iovec){ 0 },
				(struct iovec){ target, PATH_MAX - 1 });

	target[ret < 0 ? 0 : ret] = '\0';
	return ret > 0;
}

int fs_link_check_name(struct fs_nodes *nodes, const struct fs_node *link,
		       struct fs_node *directory)
{
	char target[PATH_MAX];

	if (!read_link(nodes->server, link->server_id, target))
		return -EXDEV;
	if (is_disarmed(target, strlen(target)) || stays_inside(nodes, directory, target))
		return 0;
	return -EXDEV;
}

struct search {
	struct fs_server *server;
	int base; /* the depth that the tree's top would have */
	size_t nr_entries;
};

static bool is_safe_directory(struct search *search, uint64_t directory, int level);

/* An absolute link leads where it did before. */
static bool is_safe_link(struct search *search, uint64_t link, int level)
{
	char target[PATH_MAX];

	return read_link(search->server, link, target) &&
	       (*target == '/' || count_climbs(target) <= search->base + level);
}

/* NOLINTBEGIN(misc-no-recursion): MAX_TREE_DEPTH bounds it. */
static bool is_safe_entry(struct search *search, uint64_t directory, const char *name, int level)
{
	struct fuse_entry_out entry;
	bool safe = true;

	if (fs_server_look_up(search->server, directory, name, &entry) < 0)
		return false;
	if (IFTODT(entry.attr.mode) == DT_LNK)
		safe = is_safe_link(search, entry.nodeid, level);
	else if (IFTODT(entry.attr.mode) == DT_DIR)
		safe = is_safe_directory(search, entry.nodeid, level + 1);
	fs_server_forget(search->server, entry.nodeid, 1);
	return safe;
}

static bool has_safe_entries(struct search *search, uint64_t directory, uint64_t handle, int level)
{
	_Alignas(uint64_t) uint8_t bytes[4 * KiB];
	struct fuse_read_in read = { .fh = handle, .size = sizeof(bytes) };

	for (;;) {
		int size = fs_server_ask(search->server, FUSE_READDIR, directory,
					 (struct iovec){ &read, sizeof(read) },
					 (struct iovec){ bytes, sizeof(bytes) });
		const struct fuse_dirent *dirent;
		char name[NAME_MAX + 1];
		size_t offset = 0;

		if (size <= 0)
			return size == 0;
		while ((dirent = fs_next_dirent(bytes, (size_t)size, false, &offset, name))) {
			read.offset = dirent->off;
			if (++search->nr_entries > MAX_TREE_ENTRIES)
				return false;
			if (dirent->type != DT_REG && fs_is_entry_name(name) &&
			    !is_safe_entry(search, directory, name, level))
				return false;
		}
		if (!offset)
			return false;
	}
}

static bool is_safe_directory(struct search *search, uint64_t directory, int level)
{
	struct fuse_open_in open = { O_RDONLY | O_DIRECTORY };
	struct fuse_open_out opened = { 0 };
	struct fuse_release_in release = { 0 };
	bool safe;

	if (level > MAX_TREE_DEPTH || fs_server_ask(search->server, FUSE_OPENDIR, directory,
						    (struct iovec){ &open, sizeof(open) },
						    (struct iovec){ &opened, sizeof(opened) }) < 0)
		return false;
	safe = has_safe_entries(search, directory, opened.fh, level);
	release.fh = opened.fh;
	fs_server_ask(search->server, FUSE_RELEASEDIR, directory,
		      (struct iovec){ &release, sizeof(release) }, (struct iovec){ 0 });
	return safe;
}
/* NOLINTEND(misc-no-recursion) */

int fs_link_check_tree(struct fs_nodes *nodes, const struct fs_node *tree, struct fs_node *from,
		       struct fs_node *to)
{
	struct search search = { nodes->server };
	int new_depth, old_depth;

	if (from == to)
		return 0;
	/* No link is long enough to climb further. */
	new_depth = fs_node_depth(nodes, to, PATH_MAX / 2);
	old_depth = fs_node_depth(nodes, from, PATH_MAX / 2);
	if (new_depth < 0 || old_depth < 0)
		return -EXDEV;
	search.base = new_depth + 1;
	return new_depth >= old_depth || is_safe_directory(&search, tree->server_id, 0) ? 0 :
											  -EXDEV;
}
