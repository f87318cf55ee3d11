// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/places.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/keys.h"

/* Make room for one more element after the @count of *@array. */
static bool grow(void *array, size_t count, size_t size)
{
	void *larger;

	if (count & (count - 1))
		return true;
	larger = reallocarray(*(void **)array, count ? 2 * count : 1, size);
	if (larger)
		*(void **)array = larger;
	return larger;
}

int open_regular(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return -1;
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int claim(struct places *places, int fd, const char *path, struct error *err)
{
	/* A directory can have more files than a process may keep open, so these take no lock. */
	const struct claim_request request = { path, "--symbols", CLAIM_READ_UNLOCKED };
	int ret;

	if (!grow(&places->claims, places->nr_claims, sizeof(struct claim *)))
		return error_no_memory(err);
	ret = claim_take(&places->claims[places->nr_claims], fd, request, err);
	places->nr_claims += ret == 0;
	return ret;
}

/* If @fd is ELF, list it as a file of the last place. */
static bool add_file(struct places *places, int fd, const char *path)
{
	struct place_file file = { .place = places->count - 1 };

	if (!build_id_of_file(&file.id, fd) ||
	    !grow(&places->files, places->nr_files, sizeof(file)) || !(file.path = strdup(path)))
		return false;
	places->files[places->nr_files++] = file;
	return true;
}

/* It takes over place.fd. */
static struct place *add_place(struct places *places, struct place place, const char *name)
{
	place.name = strdup(name);
	place.path = realpath(name, NULL) ?: strdup(name);
	if (place.name && place.path && grow(&places->all, places->count, sizeof(place))) {
		places->all[places->count] = place;
		return &places->all[places->count++];
	}
	free(place.name);
	free(place.path);
	close_fd(&place.fd);
	return NULL;
}

static int add_directory(struct places *places, char *path, struct error *err)
{
	FTS *tree = fts_open((char *[]){ path, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     NULL);
	struct error unused;

	if (!tree)
		return error_errno(err, "cannot list it");
	for (const FTSENT *entry; (entry = fts_read(tree));) {
		auto_close int fd = -1;

		/* No ELF file is as short, and the files of /proc claim to be empty. */
		if (entry->fts_info == FTS_F && entry->fts_statp->st_size >= 64)
			fd = open(entry->fts_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
		if (fd >= 0 && add_file(places, fd, entry->fts_path))
			claim(places, fd, entry->fts_path, &unused);
	}
	fts_close(tree);
	if (!places->nr_files || places->files[places->nr_files - 1].place != places->count - 1)
		return error_set(err, -ENOENT,
				 "there is no ELF file in it\nname System.map or kallsyms itself");
	return 0;
}

static int add_named(struct places *places, struct place how, const char *name, struct error *err)
{
	struct place *place;
	struct stat status;

	how.fd = open(name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (how.fd < 0)
		return error_errno(err, "cannot open it");
	if (fstat(how.fd, &status) == 0 && S_ISDIR(status.st_mode))
		close_fd(&how.fd);
	place = add_place(places, how, name);
	if (!place)
		return error_no_memory(err);
	if (place->fd < 0)
		return add_directory(places, place->path, err);
	add_file(places, place->fd, place->path);
	return claim(places, place->fd, name, err);
}

static int set_offset(const struct key *key, void *member, const char *text, struct error *err)
{
	struct place *place = member;
	char *end;

	errno = 0;
	place->offset = strtoull(text, &end, 16);
	place->has_offset = true;
	if (errno || end == text || *end)
		return error_set(
			err, -EINVAL,
			"its offset is not a hexadecimal number\nwrite it like ,offset=0x1e00000");
	return 0;
}

static const struct key keys[] = {
	{ "offset", "0x1e00000", &(const struct value_type){ .parse = set_offset } },
	{ NULL },
};

static int take_key(void *place, const char *name, const char *value, struct error *err)
{
	return keys_set(keys, place, name, value, err);
}

int places_add(struct places *places, const char *argument, struct error *err)
{
	const char *rest;
	ssize_t length = list_find_name(argument, keys, NULL, &rest);
	struct place place = { 0 };
	char name[PATH_MAX];
	int ret;

	if (length < 0 || length >= PATH_MAX)
		return error_code(err, length < 0 ? (int)length : -ENAMETOOLONG, "cannot open it");
	snprintf(name, sizeof(name), "%.*s", (int)length, argument);
	ret = list_parse(rest, take_key, &place, err);
	return ret < 0 ? ret : add_named(places, place, name, err);
}

static bool resolve(const struct places *places, const char *path, char result[PATH_MAX])
{
	char joined[2 * PATH_MAX];

	if (!path || !*path)
		return false;
	snprintf(joined, sizeof(joined), "%s/%s",
		 *path == '/'	   ? "" :
		 places->directory ?:
				     ".",
		 path);
	return realpath(joined, result);
}

/* The kernel has a claim of its own. */
void places_add_kernel(struct places *places, const char *path)
{
	char resolved[PATH_MAX];
	auto_close int fd = resolve(places, path, resolved) ? open_regular(resolved) : -1;
	struct build_id id;

	if (fd >= 0 && build_id_of_file(&id, fd))
		add_place(places, (struct place){ .fd = take_fd(&fd), .is_booted = true },
			  resolved);
}

void places_add_tree(struct places *places, const char *guest, const char *host)
{
	char resolved[PATH_MAX];
	struct place_tree tree;
	size_t length = strlen(guest);

	if (!resolve(places, host, resolved) ||
	    !grow(&places->trees, places->nr_trees, sizeof(tree)))
		return;
	while (length && guest[length - 1] == '/')
		length--;
	tree = (struct place_tree){ strndup(guest, length), strdup(resolved) };
	if (tree.guest && tree.host) {
		places->trees[places->nr_trees++] = tree;
		return;
	}
	free(tree.guest);
	free(tree.host);
}

void places_free(struct places *places)
{
	for (size_t i = 0; i < places->count; i++) {
		free(places->all[i].name);
		free(places->all[i].path);
		close_fd(&places->all[i].fd);
	}
	for (size_t i = 0; i < places->nr_files; i++)
		free(places->files[i].path);
	for (size_t i = 0; i < places->nr_trees; i++) {
		free(places->trees[i].guest);
		free(places->trees[i].host);
	}
	while (places->nr_claims)
		claim_release(places->claims[--places->nr_claims]);
	if (places->has_gate)
		close(places->gate);
	free(places->all);
	free(places->files);
	free(places->trees);
	free(places->claims);
	*places = (struct places){ 0 };
}
