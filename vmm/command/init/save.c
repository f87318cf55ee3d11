// SPDX-License-Identifier: Apache-2.0
/*
 * Keeps a copy on the host of a directory in guest RAM, while the command goes on changing that. A
 * ledger remembers each copy, so a later pass skips what is unchanged and removes what has gone.
 *
 * No other file on the host is ever lost. One from before this run is moved into a directory for
 * old files. One that this run has made in some other way keeps its name, and the copy gets
 * another.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>

#include "base/loop.h"
#include "vmm/command/init/files.h"

#define MAX_NAMES 100
/* To copy a large file again and again as it grows would show in the command's profile. */
#define LARGE_FILE (16 * MiB)
#define REST_NS	   NS_PER_SEC

struct stamp {
	ino_t inode;
	off_t size;
	struct timespec time;
};

struct kept {
	char *name;
	char *new_name; /* on the host; NULL while there is no copy */
	struct kept *next;
	bool is_directory;
	bool is_new; /* a directory that the host did not have */
	bool is_seen;
	struct stamp source, copy;
	struct ledger children;
};

/* A directory that is being copied */
struct tree {
	struct save_request request;
	struct ledger *ledger;
	const char *path; /* below the top; empty, or it ends with a slash */
};

static bool has_old_files;

static bool is_same(struct stamp a, struct stamp b)
{
	return a.inode == b.inode && a.size == b.size && !time_is_before(a.time, b.time) &&
	       !time_is_before(b.time, a.time);
}

static uint64_t to_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SEC + (uint64_t)time.tv_nsec;
}

static struct stamp stamp_of_copy(int directory, const char *name)
{
	struct stat status;

	if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return (struct stamp){ 0 };
	return (struct stamp){ status.st_ino, status.st_size, status.st_mtim };
}

/* The command may have written to that name itself since, through --out. */
static bool is_still_ours(int directory, const struct kept *kept)
{
	return kept->new_name && kept->copy.inode &&
	       is_same(stamp_of_copy(directory, kept->new_name), kept->copy);
}

/* Until the last pass, files come and go as they are read, and a later pass can make up for it. */
static bool complain(const struct tree *tree, const char *name)
{
	enum save_effort effort = tree->request.effort;

	if (effort == SAVE_LAST || (effort == SAVE_ALL && errno != ENOENT))
		warning("the guest cannot save %s%s: %m", tree->path, name);
	return false;
}

/* Holes stay holes. */
static bool copy_contents(int from, int to, off_t size)
{
	static char buffer[MiB];
	off_t copied = 0;

	while (copied < size) {
		off_t at = lseek(from, copied, SEEK_DATA);
		ssize_t count;

		if (at >= size || (at < 0 && errno == ENXIO))
			return ftruncate(to, size) == 0;
		count = pread(from, buffer,
			      min_u64((uint64_t)(lseek(from, at, SEEK_HOLE) - at), sizeof(buffer)),
			      at);
		if (count > 0)
			count = pwrite(to, buffer, (size_t)count, at);
		else if (count == 0)
			errno = ENOENT;
		if (count <= 0)
			return false;
		copied = at + count;
	}
	return true;
}

/* Not every file system of the host has modes and times, and the contents matter more. */
static void copy_attributes(int to, const struct stat *status)
{
	fchmod(to, status->st_mode & ACCESSPERMS);
	futimens(to, (struct timespec[]){ status->st_atim, status->st_mtim });
}

static bool copy_file(const struct tree *tree, const char *name, const char *new_name,
		      const struct stat *status)
{
	auto_close int from = openat(tree->request.from, name,
				     O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOATIME | O_CLOEXEC);
	auto_close int to = -1;

	if (from >= 0)
		to = openat(tree->request.to, new_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			    0600);
	if (to < 0 || !copy_contents(from, to, status->st_size))
		return false;
	copy_attributes(to, status);
	return close(take_fd(&to)) == 0;
}

static bool copy_entry(const struct tree *tree, const char *name, const char *new_name,
		       const struct stat *status)
{
	char target[PATH_MAX] = "";

	if (!S_ISLNK(status->st_mode))
		return copy_file(tree, name, new_name, status);
	return readlinkat(tree->request.from, name, target, sizeof(target) - 1) > 0 &&
	       symlinkat(target, tree->request.to, new_name) == 0;
}

static bool set_aside(const struct save_target *target, int directory, const char *path,
		      const char *name)
{
	char place[PATH_MAX];

	if (!target->old_name ||
	    snprintf(place, sizeof(place), "%s/%s%s", target->old_name, path, name) >= PATH_MAX)
		return false;
	make_parents(target->top, place, 0777);
	if (renameat(directory, name, target->top, place) < 0)
		return false;
	if (!has_old_files)
		warning("--out had older files of the same names, such as %s%s\n"
			"they have been moved into its directory %s",
			path, name, target->old_name);
	has_old_files = true;
	return true;
}

void save_remove_symbols(const struct save_target *target, const char *name)
{
	struct stat there;

	if (has_old_files && fstatat(target->top, name, &there, AT_SYMLINK_NOFOLLOW) == 0 &&
	    time_is_before(there.st_ctim, target->since))
		set_aside(target, target->top, "", name);
	unlinkat(target->top, name, 0);
}

/* Directories merge. */
static bool make_way(const struct tree *tree, const char *name, bool for_directory)
{
	const struct save_target *target = tree->request.target;
	struct stat there;

	if (tree->request.to == target->top && strcmp(name, KERNEL_SYMBOLS) == 0)
		return false;
	if (fstatat(tree->request.to, name, &there, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT;
	if (S_ISDIR(there.st_mode) || for_directory)
		return S_ISDIR(there.st_mode) && for_directory;
	return time_is_before(there.st_ctim, target->since) &&
	       set_aside(target, tree->request.to, tree->path, name);
}

static bool choose_name(const struct tree *tree, struct kept *kept)
{
	char chosen[PATH_MAX];

	free(kept->new_name);
	kept->new_name = NULL;
	snprintf(chosen, sizeof(chosen), "%s", kept->name);
	for (int number = 1; !make_way(tree, chosen, kept->is_directory); number++) {
		if (number == MAX_NAMES)
			return false;
		snprintf(chosen, sizeof(chosen), "%s.%d", kept->name, number);
	}
	if (strcmp(chosen, kept->name) != 0)
		warning("%s%s is kept as %s, since its name is taken", tree->path, kept->name,
			chosen);
	kept->new_name = strdup(chosen);
	return kept->new_name;
}

/*
 * A new copy has another name until it is whole, so that a panic leaves the previous one. Runs can
 * share --out, so that name is this run's own. In the last pass the host may not have room for both
 * copies, and nothing can panic the guest.
 */
static bool renew_copy(const struct tree *tree, const struct kept *kept, const struct stat *status)
{
	int to = tree->request.to, error;
	char unfinished[NAME_MAX];

	if (tree->request.effort == SAVE_LAST)
		return unlinkat(to, kept->new_name, 0) == 0 &&
		       copy_entry(tree, kept->name, kept->new_name, status);
	snprintf(unfinished, sizeof(unfinished), ".%s.unfinished",
		 tree->request.target->old_name ?: "vmm");
	if (copy_entry(tree, kept->name, unfinished, status) &&
	    renameat(to, unfinished, to, kept->new_name) == 0)
		return true;
	error = errno;
	unlinkat(to, unfinished, 0);
	errno = error;
	return false;
}

/* A write through a mapping may change no time, so the last pass trusts none. */
static bool save_file(const struct tree *tree, struct kept *kept, const struct stat *status)
{
	const struct stamp source = { status->st_ino, status->st_size, status->st_ctim };
	uint64_t now_ns = clock_read_ns(CLOCK_REALTIME_COARSE), changed_ns = to_ns(source.time);
	enum save_effort effort = tree->request.effort;
	bool saved, is_ours;

	if (effort != SAVE_LAST && is_same(source, kept->source))
		return true;
	if (effort == SAVE_QUIET && (uint64_t)source.size > LARGE_FILE &&
	    now_ns < changed_ns + REST_NS)
		return true;
	if (is_still_ours(tree->request.to, kept))
		saved = renew_copy(tree, kept, status);
	else
		saved = choose_name(tree, kept) &&
			copy_entry(tree, kept->name, kept->new_name, status);
	/* The command can take the name in the moment after it was chosen. */
	is_ours = kept->new_name && (saved || errno != EEXIST);
	if (!saved)
		complain(tree, kept->name);

	kept->copy =
		is_ours ? stamp_of_copy(tree->request.to, kept->new_name) : (struct stamp){ 0 };
	/* Another write in the same tick of the clock would leave the same stamp. */
	kept->source = saved && changed_ns < now_ns ? source : (struct stamp){ 0 };
	return saved;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct kept *)a)->name, ((const struct kept *)b)->name);
}

static struct kept *find_or_enter(struct ledger *ledger, const char *name)
{
	struct kept **found =
		tfind(&(struct kept){ (char *)name }, &ledger->by_name, compare_names);
	struct kept *kept = found ? *found : calloc(1, sizeof(*kept));

	if (found || !kept)
		return kept;
	kept->name = strdup(name);
	if (!kept->name || !tsearch(kept, &ledger->by_name, compare_names)) {
		free(kept->name);
		free(kept);
		return NULL;
	}
	kept->next = ledger->first;
	ledger->first = kept;
	return kept;
}

/* NOLINTBEGIN(misc-no-recursion): each level takes a descriptor, and those run out first. */
static void sweep(struct ledger *ledger, int directory);

static void remove_copy(struct kept *kept, int directory)
{
	if (!kept->new_name)
		return;
	if (kept->is_directory) {
		auto_close int inner = open_directory(directory, kept->new_name);

		sweep(&kept->children, inner);
		if (kept->is_new)
			unlinkat(directory, kept->new_name, AT_REMOVEDIR);
	} else if (is_still_ours(directory, kept)) {
		unlinkat(directory, kept->new_name, 0);
	}
	free(kept->new_name);
	*kept = (struct kept){ kept->name, .next = kept->next };
}

/* Remove the copies of all that this pass has not seen. */
static void sweep(struct ledger *ledger, int directory)
{
	for (struct kept **link = &ledger->first, *kept; (kept = *link);) {
		if (kept->is_seen) {
			kept->is_seen = false;
			link = &kept->next;
			continue;
		}
		remove_copy(kept, directory);
		*link = kept->next;
		tdelete(kept, &ledger->by_name, compare_names);
		free(kept->name);
		free(kept);
	}
}

static bool save_entries(const struct tree *tree);

/* A directory gets its own mode last, since that may not let us write there. */
static bool save_directory(const struct tree *parent, struct kept *kept, const struct stat *status)
{
	struct tree tree = { parent->request, &kept->children };
	auto_close int from = -1, original = -1, to = -1;
	auto_free char *path = NULL;
	bool saved;

	if (!kept->new_name && !choose_name(parent, kept))
		return complain(parent, kept->name);
	to = open_directory(parent->request.to, kept->new_name);
	if (to < 0 && mkdirat(parent->request.to, kept->new_name,
			      (status->st_mode & ACCESSPERMS) | S_IRWXU) == 0) {
		kept->is_new = true;
		to = open_directory(parent->request.to, kept->new_name);
	}
	from = to < 0 ? -1 : open_directory(parent->request.from, kept->name);
	if (from < 0 || asprintf(&path, "%s%s/", parent->path, kept->name) < 0)
		return complain(parent, kept->name);
	original = open_directory(parent->request.original, kept->name);

	tree.request.from = from;
	tree.request.original = original;
	tree.request.to = to;
	tree.path = path;
	saved = save_entries(&tree);
	if (kept->is_new && parent->request.effort == SAVE_LAST)
		copy_attributes(to, status);
	return saved;
}

static bool save_entry(const struct tree *tree, const char *name, const struct stat *status)
{
	struct kept *kept = find_or_enter(tree->ledger, name);

	if (!kept)
		return complain(tree, name);
	if (kept->is_directory != S_ISDIR(status->st_mode))
		remove_copy(kept, tree->request.to);
	kept->is_directory = S_ISDIR(status->st_mode);
	kept->is_seen = true;
	return kept->is_directory ? save_directory(tree, kept, status) :
				    save_file(tree, kept, status);
}

static bool is_wanted(const struct save_request *request, const char *name,
		      const struct stat *status)
{
	if (request->pattern)
		return S_ISREG(status->st_mode) && fnmatch(request->pattern, name, 0) == 0;
	return is_work(request->from, request->original, name, status);
}

/* One file that fails does not cost the others. */
static bool save_entries(const struct tree *tree)
{
	auto_closedir DIR *listing = fdopendir(open_directory(tree->request.from, "."));
	struct stat status;
	bool saved = true;

	if (!listing && tree->request.from >= 0)
		return complain(tree, ".");
	for (const char *name; (name = next_entry(listing, &status));) {
		if (is_wanted(&tree->request, name, &status))
			saved &= save_entry(tree, name, &status);
	}
	sweep(tree->ledger, tree->request.to);
	return saved;
}
/* NOLINTEND(misc-no-recursion) */

bool save_tree(struct ledger *ledger, struct save_request request)
{
	return save_entries(&(struct tree){ request, ledger, "" });
}
