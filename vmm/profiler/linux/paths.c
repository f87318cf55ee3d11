// SPDX-License-Identifier: Apache-2.0
/* From a file to its path, and back, through the kernel's dentries and mounts. */
#include "vmm/profiler/linux/view.h"

#define NAME_SIZE    256
#define MAX_STEPS    64
#define MAX_CHILDREN 4096

struct linux_path linux_path_at(const struct linux_view *view, uint64_t address)
{
	uint64_t vfsmount = linux_get(view, address, PATH_MOUNT);

	return (struct linux_path){ vfsmount ? vfsmount - view->layout.members[MOUNT_VFSMOUNT] : 0,
				    linux_get(view, address, PATH_DENTRY) };
}

static void read_name(const struct linux_view *view, uint64_t dentry, char name[NAME_SIZE])
{
	linux_string(view, linux_get(view, dentry, DENTRY_NAME), name, NAME_SIZE);
}

static bool has_name(const struct linux_view *view, uint64_t dentry, const char *wanted)
{
	char name[NAME_SIZE];

	read_name(view, dentry, name);
	return *name && strcmp(name, wanted) == 0;
}

/*
 * From Linux 6.7, overlayfs maps a file of one of its layers, whose mount is attached to nothing.
 * The path that the program opened then follows the struct file. The flag that says so changes
 * between releases, so it is the name that shows whether there is such a path.
 */
static struct linux_path opened_path(const struct linux_view *view, uint64_t file,
				     struct linux_path root)
{
	struct linux_path path = linux_path_at(view, linux_at(view, file, FILE_PATH)), opened;
	char name[NAME_SIZE];

	if (view->layout.members[BACKING_FILE_PATH] == NO_MEMBER || path.mount == root.mount ||
	    linux_get(view, path.mount, MOUNT_PARENT) != path.mount)
		return path;
	opened = linux_path_at(view, linux_at(view, file, BACKING_FILE_PATH));
	read_name(view, path.dentry, name);
	return has_name(view, opened.dentry, name) ? opened : path;
}

/* Put "/NAME" before *@start, if that is not before @path. */
static bool prepend(const struct linux_view *view, uint64_t dentry, const char *path, char **start)
{
	char name[NAME_SIZE];
	size_t length;

	read_name(view, dentry, name);
	length = strlen(name);
	if (!length || length >= (size_t)(*start - path))
		return false;
	*start -= length + 1;
	**start = '/';
	memcpy(*start + 1, name, length);
	return true;
}

void linux_file_path(const struct linux_view *view, uint64_t file, struct linux_path root,
		     char path[LINUX_MAX_PATH])
{
	struct linux_path at = opened_path(view, file, root);
	char *start = path + LINUX_MAX_PATH - 1;

	*start = '\0';
	for (int step = 0; step < MAX_STEPS; step++) {
		struct linux_path above = { at.mount, linux_get(view, at.dentry, DENTRY_PARENT) };

		if (at.mount == root.mount && at.dentry == root.dentry)
			break;
		if (at.dentry == linux_get(view, at.mount, MOUNT_ROOT))
			above = (struct linux_path){ linux_get(view, at.mount, MOUNT_PARENT),
						     linux_get(view, at.mount, MOUNT_POINT) };
		else if (!prepend(view, at.dentry, path, &start))
			break;
		if (above.mount == at.mount && above.dentry == at.dentry)
			break;
		at = above;
	}
	memmove(path, start, strlen(start) + 1);
}

/*
 * The element after @link, in a list or an hlist that starts at @head and runs through @member.
 * Returns 0 at the end.
 */
static uint64_t next_element(const struct linux_view *view, uint64_t head, enum linux_member member,
			     uint64_t *link)
{
	*link = linux_number(view, *link, sizeof(*link));
	return *link && *link != head ? *link - view->layout.members[member] : 0;
}

static uint64_t find_child(const struct linux_view *view, uint64_t parent, const char *name)
{
	uint64_t head = linux_at(view, parent, DENTRY_CHILDREN), link = head, child;

	for (int i = 0;
	     i < MAX_CHILDREN && (child = next_element(view, head, DENTRY_SIBLING, &link)); i++) {
		if (has_name(view, child, name) && linux_get(view, child, DENTRY_INODE))
			return child;
	}
	return 0;
}

/* If something is mounted on @at, move to its root. */
static bool enter_mount(const struct linux_view *view, struct linux_path *at)
{
	uint64_t head = linux_at(view, at->mount, MOUNT_CHILDREN), link = head, child;

	for (int i = 0;
	     i < MAX_CHILDREN && (child = next_element(view, head, MOUNT_SIBLING, &link)); i++) {
		if (linux_get(view, child, MOUNT_POINT) == at->dentry) {
			*at = (struct linux_path){ child, linux_get(view, child, MOUNT_ROOT) };
			return true;
		}
	}
	return false;
}

uint64_t linux_find_file(const struct linux_view *view, struct linux_path root,
			 const char *directory, const char *name)
{
	struct linux_path at = { root.mount, find_child(view, root.dentry, directory) };
	uint64_t inode, upper;

	for (int i = 0; at.dentry && i < MAX_STEPS && enter_mount(view, &at); i++)
		;
	inode = linux_get(view, find_child(view, at.dentry, name), DENTRY_INODE);
	if (!inode)
		return 0;
	/*
	 * An inode of overlayfs has no pages, but the dentry of the written file follows it. That
	 * type is a module's, and not in the kernel's BTF, so again the name has to confirm it.
	 */
	upper = linux_get(view, inode, SIZEOF_INODE);
	if (has_name(view, upper, name))
		inode = linux_get(view, upper, DENTRY_INODE);
	return linux_get(view, inode, INODE_CACHE);
}
