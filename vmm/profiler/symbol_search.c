// SPDX-License-Identifier: Apache-2.0
/*
 * Finding the files that may give names. A program is recognised by its code, so a wrong guess
 * costs only the time to read it.
 */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <gelf.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/keys.h"
#include "vmm/profiler/symbols.h"

#define ORIGIN	    "$ORIGIN"
#define SEPARATORS  " \t\n;|&()<>'\""
#define MAX_GUESSES 512

/* A descriptor if @path is a regular file, or -1. Opening anything else can block, or do things. */
static int open_regular(const char *path, struct stat *status)
{
	if (stat(path, status) < 0 || !S_ISREG(status->st_mode))
		return -1;
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool is_new(struct symbols *symbols, const struct stat *status)
{
	const uint64_t identity[] = { status->st_dev, status->st_ino };
	uint32_t known = symbols->identities.count;

	return table_add(&symbols->identities, identity, sizeof(identity)) == (int)known;
}

static void add_if_elf(struct symbols *symbols, struct symbol_file file)
{
	struct stat status;
	int fd = open_regular(file.path, &status);
	struct error unused;

	if (fd < 0)
		return;
	if (is_elf(fd) && (is_new(symbols, &status) || file.is_booted))
		symbols_read(symbols, fd, file, &unused);
	close(fd);
}

void symbols_add_kernel(struct symbols *symbols, const char *path)
{
	add_if_elf(symbols, (struct symbol_file){ .path = (char *)path, .is_booted = true });
}

static int add_directory(struct symbols *symbols, char *path, struct error *err)
{
	FTS *tree = fts_open((char *[]){ path, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     NULL);
	uint32_t before = symbols->identities.count;

	if (!tree)
		return error_errno(err, "cannot list it");
	for (const FTSENT *entry; (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_F)
			add_if_elf(symbols, (struct symbol_file){ .path = entry->fts_path });
	}
	fts_close(tree);
	if (!before && !symbols->identities.count)
		return error_set(err, -ENOENT,
				 "there is no ELF file in it\nname System.map or kallsyms itself");
	return 0;
}

static int add_named(struct symbols *symbols, struct symbol_file file, struct error *err)
{
	auto_close int fd = open(file.path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;
	int ret;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(err, "cannot open it");
	if (S_ISDIR(status.st_mode))
		return add_directory(symbols, file.path, err);
	ret = symbols_read(symbols, fd, file, err);
	if (ret == 0 && !symbols->files[symbols->count - 1].symtab.functions.count)
		return error_set(err, -ENODATA,
				 "it has no symbols\ngive a copy that has not been stripped");
	return ret;
}

static int set_offset(const struct key *key, void *member, const char *text, struct error *err)
{
	struct symbol_file *file = member;
	char *end;

	errno = 0;
	file->offset = strtoull(text, &end, 16);
	file->has_offset = true;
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

static int take_key(void *file, const char *name, const char *value, struct error *err)
{
	return keys_set(keys, file, name, value, err);
}

int symbols_add(struct symbols *symbols, const char *argument, struct error *err)
{
	const char *rest;
	ssize_t length = list_find_name(argument, keys, NULL, &rest);
	char path[PATH_MAX];
	struct symbol_file file = { .path = path };
	int ret;

	if (length < 0 || length >= PATH_MAX)
		return error_code(err, length < 0 ? (int)length : -ENAMETOOLONG, "cannot open it");
	snprintf(path, sizeof(path), "%.*s", (int)length, argument);
	ret = list_parse(rest, take_key, &file, err);
	return ret < 0 ? ret : add_named(symbols, file, err);
}

/* The paths that are yet to be looked at follow those that have been, so it is a queue too. */
static void guess(struct table *paths, const char *path)
{
	if (paths->count < MAX_GUESSES)
		table_add(paths, path, strlen(path));
}

/* Guess the first @name in @directories, which is like $PATH. Returns whether there was one. */
static bool guess_in(struct table *paths, const char *name, const char *directories,
		     const char *origin)
{
	if (strchr(name, '/')) {
		guess(paths, name);
		return true;
	}
	for (const char *next = directories; next && *next; next += *next == ':') {
		bool relative = strncmp(next, ORIGIN, strlen(ORIGIN)) == 0;
		const char *rest = relative ? next + strlen(ORIGIN) : next;
		char path[PATH_MAX];

		next = strchrnul(rest, ':');
		if (snprintf(path, sizeof(path), "%s%.*s/%s", relative ? origin : "",
			     (int)(next - rest), rest, name) < PATH_MAX &&
		    access(path, R_OK) == 0) {
			guess(paths, path);
			return true;
		}
	}
	return false;
}

static void guess_library(struct table *paths, const char *name, const char *run_path,
			  const char *origin)
{
	static const char standard[] = "/usr/local/lib:/usr/lib/x86_64-linux-gnu:"
				       "/usr/lib/aarch64-linux-gnu:/lib/x86_64-linux-gnu:"
				       "/lib/aarch64-linux-gnu:/usr/lib64:/lib64:/usr/lib:/lib";

	guess_in(paths, name, getenv("LD_LIBRARY_PATH"), origin);
	guess_in(paths, name, run_path, origin);
	guess_in(paths, name, standard, origin);
}

static void guess_needed(struct table *paths, Elf *elf, Elf_Scn *section, const char *origin)
{
	const char *run_path = NULL, *name;
	GElf_Shdr header;
	GElf_Dyn entry;
	Elf_Data *data;

	if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNAMIC)
		return;
	data = elf_getdata(section, NULL);
	for (int i = 0; i < MAX_GUESSES && gelf_getdyn(data, i, &entry); i++) {
		if (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH)
			run_path = elf_strptr(elf, header.sh_link, entry.d_un.d_val);
	}
	for (int i = 0; i < MAX_GUESSES && gelf_getdyn(data, i, &entry); i++) {
		if (entry.d_tag == DT_NEEDED &&
		    (name = elf_strptr(elf, header.sh_link, entry.d_un.d_val)))
			guess_library(paths, name, run_path, origin);
	}
}

static void guess_libraries(struct table *paths, int fd, const char *path)
{
	Elf *elf = open_elf(fd);
	char origin[PATH_MAX] = "";

	if (realpath(path, origin))
		dirname(origin);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		guess_needed(paths, elf, section, origin);
	elf_end(elf);
}

/* Every word may be a program, as in "/usr/bin/env python3" or the argument of sh -c. */
static void guess_words(struct table *paths, const char *text)
{
	char copy[PATH_MAX], *rest;

	snprintf(copy, sizeof(copy), "%s", text);
	for (char *word = strtok_r(copy, SEPARATORS, &rest); word;
	     word = strtok_r(NULL, SEPARATORS, &rest))
		guess_in(paths, word, getenv("PATH"), "");
}

static void guess_interpreter(struct table *paths, int fd)
{
	char line[256] = "";

	if (pread(fd, line, sizeof(line) - 1, 0) < 2 || strncmp(line, "#!", 2) != 0)
		return;
	line[strcspn(line, "\n")] = '\0';
	guess_words(paths, line + 2);
}

void symbols_add_command(struct symbols *symbols, const char *const *argv)
{
	struct table paths = { 0 };

	for (size_t i = 0; argv && i < MAX_COMMAND_WORDS && argv[i]; i++) {
		guess_in(&paths, argv[i], getenv("PATH"), "");
		guess_words(&paths, argv[i]);
	}
	for (uint32_t i = 0; i < paths.count; i++) {
		char path[PATH_MAX];
		struct stat status;
		int fd;

		snprintf(path, sizeof(path), "%s", (const char *)table_key(&paths, i));
		fd = open_regular(path, &status);
		if (fd < 0)
			continue;
		if (is_elf(fd))
			guess_libraries(&paths, fd, path);
		else
			guess_interpreter(&paths, fd);
		close(fd);
		add_if_elf(symbols, (struct symbol_file){ .path = path });
	}
	table_clear(&paths);
}
