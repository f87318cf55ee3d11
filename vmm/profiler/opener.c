// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/opener.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/descriptors.h"

#define DEBUG_DIRECTORY "/usr/lib/debug/.build-id"

struct opener {
	const struct places *places;
	struct table packages;
	bool has_read_packages;
};

int opener_ask(int socket, struct opener_request *request, struct opener_answer *answer)
{
	int fd = -1;

	*answer = (struct opener_answer){ .place = NO_PLACE };
	if (send(socket, request, sizeof(*request), MSG_NOSIGNAL) > 0 &&
	    descriptors_receive(socket, answer, sizeof(*answer), &fd, 1) > 0)
		request->next = answer->next;
	return fd;
}

static int open_beneath(int root, const char *path, uint64_t flags)
{
	struct open_how how = { flags | O_CLOEXEC, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };

	return (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

/* Merely to open or read a device, or a file of the kernel's, can do things. */
static bool is_plain(int fd, struct stat *status)
{
	struct statfs system;

	return fstat(fd, status) == 0 && S_ISREG(status->st_mode) && status->st_size &&
	       fstatfs(fd, &system) == 0 && system.f_type != PROC_SUPER_MAGIC &&
	       system.f_type != SYSFS_MAGIC;
}

int open_directory_in_tree(const char *directory, const char *path)
{
	auto_close int root = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return open_beneath(root, path, O_RDONLY | O_DIRECTORY);
}

int open_in_tree(const char *directory, const char *path)
{
	auto_close int root = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	auto_close int handle = open_beneath(root, path, O_PATH), fd = -1;
	struct stat seen, opened;

	if (!is_plain(handle, &seen))
		return -1;
	fd = open_beneath(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	if (fstat(fd, &opened) < 0 || opened.st_dev != seen.st_dev || opened.st_ino != seen.st_ino)
		return -1;
	return take_fd(&fd);
}

static int open_with_name(const char *directory, const char *path, char text[PATH_MAX])
{
	snprintf(text, PATH_MAX, "%s%s", strcmp(directory, "/") == 0 ? "" : directory, path);
	return open_in_tree(directory, path);
}

static int open_program(const struct place_tree *tree, const char *path, char text[PATH_MAX])
{
	size_t length = strlen(tree->guest);

	if (strncmp(path, tree->guest, length) != 0 || path[length] != '/')
		return -1;
	return open_with_name(tree->host, path + length, text);
}

static int open_debug_file(const char *root, const struct build_id *id, char text[PATH_MAX])
{
	const struct build_id_text digits = build_id_text(id);
	char path[sizeof(DEBUG_DIRECTORY) + sizeof(digits) + 16];

	if (!id->size)
		return -1;
	snprintf(path, sizeof(path), DEBUG_DIRECTORY "/%.2s/%s.debug", digits.text,
		 digits.text + 2);
	return open_with_name(root, path, text);
}

static int open_listed(const struct places *places, size_t index, struct opener_answer *answer)
{
	const struct place_file *file = &places->files[index];
	int named = places->all[file->place].fd;

	answer->place = file->place;
	snprintf(answer->text, sizeof(answer->text), "%s", file->path);
	return named >= 0 ? fcntl(named, F_DUPFD_CLOEXEC, 0) : open_regular(file->path);
}

/* The guest's file may have a build ID all the same, in a page that it does not have in memory. */
static bool could_be(const struct places *places, const struct place_file *file,
		     const struct opener_request *request)
{
	if (request->id.size)
		return build_id_equals(&file->id, &request->id);
	return !file->id.size || places->all[file->place].fd >= 0 ||
	       strcmp(basename(file->path), basename(request->path)) == 0;
}

/* The listed files come first; then the path and the debug file in each tree; then the host's. */
static int open_candidate(const struct places *places, const struct opener_request *request,
			  size_t index, struct opener_answer *answer)
{
	const struct place_tree *tree;

	answer->place = NO_PLACE;
	if (index < places->nr_files)
		return could_be(places, &places->files[index], request) ?
			       open_listed(places, index, answer) :
			       -1;
	index -= places->nr_files;
	if (index == 2 * places->nr_trees)
		return open_debug_file("/", &request->id, answer->text);
	tree = &places->trees[index / 2];
	if (index % 2 == 0)
		return open_program(tree, request->path, answer->text);
	return *tree->guest ? -1 : open_debug_file(tree->host, &request->id, answer->text);
}

static int open_match(const struct places *places, const struct opener_request *request,
		      struct opener_answer *answer)
{
	while (answer->next <= places->nr_files + 2 * places->nr_trees) {
		auto_close int fd = open_candidate(places, request, answer->next++, answer);
		struct build_id id;

		if (fd >= 0 && build_id_of_file(&id, fd) &&
		    (!request->id.size || build_id_equals(&id, &request->id)))
			return take_fd(&fd);
	}
	return -1;
}

static int open_any(const struct places *places, struct opener_answer *answer)
{
	while (answer->next < places->nr_files) {
		size_t index = answer->next++;
		bool is_named = places->all[places->files[index].place].fd >= 0;
		auto_close int fd = is_named ? -1 : open_listed(places, index, answer);
		struct build_id id;

		if (fd >= 0 && build_id_of_file(&id, fd))
			return take_fd(&fd);
	}
	return -1;
}

/* The text is the script's line, or where the program really is, which its $ORIGIN stands for. */
static int open_path(const struct places *places, const char *path, char text[PATH_MAX])
{
	for (size_t i = 0; i < places->nr_trees; i++) {
		auto_close int fd = open_program(&places->trees[i], path, text);
		char line[256] = "";
		struct build_id id;

		if (fd >= 0 && build_id_of_file(&id, fd)) {
			if (strcmp(places->trees[i].host, "/") != 0 || !realpath(path, text))
				snprintf(text, PATH_MAX, "%s", path);
			return take_fd(&fd);
		}
		if (pread(fd, line, sizeof(line) - 1, 0) > 0 && strncmp(line, "#!", 2) == 0) {
			snprintf(text, PATH_MAX, "%.*s", (int)strcspn(line, "\n"), line);
			return -1;
		}
	}
	*text = '\0';
	return -1;
}

static void name_package(struct opener *opener, const char *path, struct opener_answer *answer)
{
	const struct places *places = opener->places;

	for (size_t i = 0; !opener->has_read_packages && i < places->nr_trees; i++) {
		if (!*places->trees[i].guest)
			packages_read(&opener->packages, places->trees[i].host);
	}
	for (size_t i = 0; !opener->has_read_packages && i < places->count; i++) {
		if (places->all[i].fd < 0)
			packages_read(&opener->packages, places->all[i].path);
	}
	opener->has_read_packages = true;
	snprintf(answer->text, sizeof(answer->text), "%s",
		 packages_find(&opener->packages, path).name);
}

static int open_for(struct opener *opener, const struct opener_request *request,
		    struct opener_answer *answer)
{
	switch (request->question) {
	case OPEN_MATCH:
		return open_match(opener->places, request, answer);
	case OPEN_ANY:
		return open_any(opener->places, answer);
	case OPEN_PATH:
		return open_path(opener->places, request->path, answer->text);
	case OPEN_DOWNLOAD:
		return debuginfod_open(&request->id, answer->text);
	default:
		name_package(opener, request->path, answer);
		return -1;
	}
}

void opener_serve(int socket, const struct places *places)
{
	struct places allowed = *places;
	struct opener opener = { &allowed, .packages = TABLE_OF(struct debug_package) };
	struct opener_request request;

	while (recv(socket, &request, sizeof(request), 0) == sizeof(request) &&
	       request.id.size <= BUILD_ID_MAX_SIZE) {
		struct opener_answer answer = { request.next, NO_PLACE };
		auto_close int fd = -1;

		request.path[sizeof(request.path) - 1] = '\0';
		if (places->has_gate)
			allowed.nr_trees =
				poll(&(struct pollfd){ places->gate, POLLIN }, 1, 0) > 0 ?
					places->nr_trees :
					0;
		fd = open_for(&opener, &request, &answer);
		if (descriptors_send(socket, &(struct iovec){ &answer, sizeof(answer) }, 1, &fd,
				     fd >= 0) < 0)
			break;
	}

	table_clear(&opener.packages);
}
