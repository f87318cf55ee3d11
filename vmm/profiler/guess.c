// SPDX-License-Identifier: Apache-2.0
/*
 * Which files COMMAND may run, for a guest that is not understood. There a program is recognised by
 * its code, so a wrong guess costs only the time to read it.
 */
#include <gelf.h>
#include <libgen.h>
#include <stdio.h>

#include "vmm/profiler/confine.h"
#include "vmm/profiler/opener.h"
#include "vmm/profiler/symbols.h"

#define ORIGIN	    "$ORIGIN"
#define SEPARATORS  " \t\n;|&()<>'\""
#define MAX_GUESSES 512

struct guesser {
	const struct places *places;
	int opener;
	/* Those that are yet to be looked at follow those that have been, so it is a queue too. */
	struct table paths;
};

static int open_path(const struct guesser *guesser, const char *path, struct opener_answer *answer)
{
	struct opener_request request = { OPEN_PATH };

	snprintf(request.path, sizeof(request.path), "%s", path);
	return opener_ask(guesser->opener, &request, answer);
}

/* Returns whether @directory has a program, a library or a script called @name. */
static bool guess(struct guesser *guesser, const char *directory, const char *name)
{
	const char *start =
		*(*directory ? directory : name) == '/' ? "" : guesser->places->directory;
	struct opener_answer answer;
	char path[LINUX_MAX_PATH];
	int fd;

	if (!start || guesser->paths.count == MAX_GUESSES ||
	    snprintf(path, sizeof(path), "%s/%s/%s", start, directory, name) >= (int)sizeof(path))
		return false;
	fd = open_path(guesser, path, &answer);
	close_fd(&fd);
	return *answer.text && table_add(&guesser->paths, path, strlen(path)) >= 0;
}

/* Guess the first @name in @directories, which is like $PATH. */
static void guess_in(struct guesser *guesser, const char *name, const char *directories,
		     const char *origin)
{
	if (strchr(name, '/')) {
		guess(guesser, "", name);
		return;
	}
	for (const char *next = directories; next && *next; next += *next == ':') {
		bool relative = strncmp(next, ORIGIN, strlen(ORIGIN)) == 0;
		const char *rest = relative ? next + strlen(ORIGIN) : next;
		char directory[PATH_MAX];

		next = strchrnul(rest, ':');
		if (snprintf(directory, sizeof(directory), "%s%.*s", relative ? origin : "",
			     (int)(next - rest), rest) < PATH_MAX &&
		    guess(guesser, directory, name))
			return;
	}
}

static void guess_library(struct guesser *guesser, const char *name, const char *run_path,
			  const char *origin)
{
	static const char standard[] = "/usr/local/lib:/usr/lib/x86_64-linux-gnu:"
				       "/usr/lib/aarch64-linux-gnu:/lib/x86_64-linux-gnu:"
				       "/lib/aarch64-linux-gnu:/usr/lib64:/lib64:/usr/lib:/lib";

	guess_in(guesser, name, getenv("LD_LIBRARY_PATH"), origin);
	guess_in(guesser, name, run_path, origin);
	guess_in(guesser, name, standard, origin);
}

static void guess_needed(struct guesser *guesser, Elf *elf, Elf_Scn *section, const char *origin)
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
			guess_library(guesser, name, run_path, origin);
	}
}

static void guess_libraries(struct guesser *guesser, int fd, const char *origin)
{
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		guess_needed(guesser, elf, section, origin);
	elf_end(elf);
}

/* Every word may be a program, as in "/usr/bin/env python3" or the argument of sh -c. */
static void guess_words(struct guesser *guesser, const char *text)
{
	char copy[PATH_MAX], *rest;

	snprintf(copy, sizeof(copy), "%s", text);
	for (char *word = strtok_r(copy, SEPARATORS, &rest); word;
	     word = strtok_r(NULL, SEPARATORS, &rest))
		guess_in(guesser, word, getenv("PATH"), "");
}

void guess_command(struct symbols *symbols, const struct places *places, int opener)
{
	struct guesser guesser = { places, opener };
	const char *const *argv = places->command;

	for (size_t i = 0; argv && i < MAX_COMMAND_WORDS && argv[i]; i++) {
		guess_in(&guesser, argv[i], getenv("PATH"), "");
		guess_words(&guesser, argv[i]);
	}
	for (uint32_t i = 0; i < guesser.paths.count; i++) {
		struct opener_answer answer;
		auto_close int fd = open_path(&guesser, table_key(&guesser.paths, i), &answer);

		confine_watchdog();
		if (fd >= 0) {
			symbols_read_program(symbols, fd, table_key(&guesser.paths, i), NO_PLACE);
			guess_libraries(&guesser, fd, dirname(answer.text));
		} else if (*answer.text) {
			guess_words(&guesser, answer.text + strlen("#!"));
		}
	}
	table_clear(&guesser.paths);
}
