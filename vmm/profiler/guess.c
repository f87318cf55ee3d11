// SPDX-License-Identifier: Apache-2.0
/*
 * Which files COMMAND may run, for a guest that is not understood. There a program is recognised by
 * its code, so a wrong guess costs only the time to read it.
 */
#include <gelf.h>
#include <libgen.h>
#include <stdio.h>

#include "vmm/profiler/opener.h"

#define ORIGIN	    "$ORIGIN"
#define SEPARATORS  " \t\n;|&()<>'\""
#define MAX_GUESSES 512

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
	char origin[PATH_MAX] = "";
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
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

void guess_command(struct table *paths, const char *const *argv)
{
	for (size_t i = 0; argv && i < MAX_COMMAND_WORDS && argv[i]; i++) {
		guess_in(paths, argv[i], getenv("PATH"), "");
		guess_words(paths, argv[i]);
	}
	for (uint32_t i = 0; i < paths->count; i++) {
		auto_close int fd = open_regular(table_key(paths, i));
		struct build_id id;

		if (build_id_of_file(&id, fd))
			guess_libraries(paths, fd, table_key(paths, i));
		else
			guess_interpreter(paths, fd);
	}
}
