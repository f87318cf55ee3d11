/* SPDX-License-Identifier: Apache-2.0 */
/* The command line of a subcommand, and its --help, from one description. */
#ifndef VMM_CLI_FLAGS_H
#define VMM_CLI_FLAGS_H

#include <stdbool.h>

/* A list of flags ends with one whose name is NULL. An operand has an empty name. */
struct flag {
	const char *name;
	const char *argument; /* NULL for a switch, whose value is "true" */
	const char *help;
	const char **value; /* left alone unless the flag is given */
	bool required;
	bool repeats; /* @value is then an array of NULLs, with room for every word */
	char letter;  /* of a short form such as -e, for a flag with an argument */
};

struct usage {
	const char *command, *synopsis, *about, *examples;
};

/* The flag of each subcommand that acts on a running VM */
#define SOCKET_FLAG(value)                                          \
	{                                                           \
		"api-sock", "PATH", "The VM's socket.", value, true \
	}

/* Returns GO_ON, or an exit status after --help or a mistake. */
int parse_flags(const struct usage *usage, const struct flag *flags, char **argv);
/* An array for a flag that repeats, which the caller frees. NULL if there is no memory. */
const char **room_for_words(char **argv);
/* Whether @word is --NAME or --NAME=VALUE. */
bool is_flag(const char *word, const char *name);
/* The value of the flag at *@argv, or NULL. If it is @needed it may be the next word. */
const char *take_value(char ***argv, bool needed);
/* The same, checked against @flag. Returns GO_ON or an exit status. */
int take_flag(const struct flag *flag, char ***argv, const char **value);
struct name {
	char text[64];
};

/* A flag's name as a field's, or the reverse. */
struct name respell(const char *name, char from, char to);
void print_flag(const char *name, const char *argument, const char *help, const char *fallback);

#endif
