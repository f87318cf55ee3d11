// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/flags.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vmm/cli/help.h"
#include "vmm/cli/report.h"
#include "vmm/cli/suggest.h"

void print_flag(const char *name, const char *argument, const char *help, const char *fallback)
{
	int column = *name ? printf("  --%s%s%s", name, argument && *argument != '[' ? " " : "",
				    argument ?: "") :
			     printf("  %s", argument);

	column = print_wrapped(help, column);
	if (fallback)
		print_wrapped(fallback, print_wrapped("Default:", column));
	putchar('\n');
}

static int print_usage(const struct usage *usage, const struct flag *flags)
{
	printf("Usage: vmm %s %s\n\n%s\n\n", usage->command, usage->synopsis, usage->about);
	for (; flags->name; flags++)
		print_flag(flags->name, flags->argument, flags->help, NULL);
	printf("\nExamples:\n%s\n", usage->examples);
	return finish_output();
}

struct name respell(const char *name, char from, char to)
{
	struct name result;

	snprintf(result.text, sizeof(result.text), "%.63s", name);
	for (char *at = result.text; (at = strchr(at, from));)
		*at = to;
	return result;
}

bool is_flag(const char *word, const char *name)
{
	size_t size = strlen(name);

	return strncmp(word, "--", 2) == 0 && strncmp(word + 2, name, size) == 0 &&
	       strchr("=", word[2 + size]);
}

const char *take_value(char ***argv, bool needed)
{
	const char *equals = strchr(**argv, '='), *next = (*argv)[1];

	if (equals)
		return equals + 1;
	/* In "--kernel --spe" the value was forgotten. --kernel=--spe names such a file. */
	if (needed && next && (strncmp(next, "--", 2) != 0 || is_flag(**argv, "append")))
		return *++*argv;
	return NULL;
}

int take_flag(const struct flag *flag, char ***argv, const char **result)
{
	const char *value = take_value(argv, flag->argument);

	if (flag->argument && (!value || !*value))
		return fail("--%s needs a value\nwrite --%s %s", flag->name, flag->name,
			    flag->argument);
	if (!flag->argument && value)
		return fail("--%s takes no value\nwrite just --%s", flag->name, flag->name);
	*result = value ?: "true";
	return GO_ON;
}

const char **room_for_words(char **argv)
{
	size_t count = 0;

	while (argv[count])
		count++;
	return calloc(count + 1, sizeof(*argv));
}

static const char **next_place(const struct flag *flag)
{
	const char **place = flag->value;

	while (flag->repeats && *place)
		place++;
	return place;
}

/* "-e VALUE" or "-eVALUE" */
static int take_short_flag(const struct flag *flag, char ***argv)
{
	if (!(**argv)[2])
		return take_flag(flag, argv, next_place(flag));
	*next_place(flag) = **argv + 2;
	return GO_ON;
}

static int parse_word(const struct usage *usage, const struct flag *flags, char ***argv)
{
	struct suggestion suggestion = { "" };
	const char *word = **argv;

	if (asks_for_help(word))
		return print_usage(usage, flags);
	for (const struct flag *flag = flags; flag->name; flag++) {
		if (*flag->name && is_flag(word, flag->name))
			return take_flag(flag, argv, next_place(flag));
		if (flag->letter && word[0] == '-' && word[1] == flag->letter)
			return take_short_flag(flag, argv);
		if (!*flag->name && !*flag->value && (word[0] != '-' || !word[1])) {
			*flag->value = word;
			return GO_ON;
		}
		if (*flag->name)
			suggestion_consider(&suggestion, word, "--", flag->name);
	}
	return fail("'%.64s' is not an option\n%svmm %s --help lists the options", word,
		    suggestion.text, usage->command);
}

int parse_flags(const struct usage *usage, const struct flag *flags, char **argv)
{
	for (; *argv; argv++) {
		int status = parse_word(usage, flags, &argv);

		if (status != GO_ON)
			return status;
	}
	for (; flags->name; flags++) {
		if (flags->required && !*flags->value)
			return fail("%s%s%s%s is missing\nwrite vmm %s %s",
				    *flags->name ? "--" : "", flags->name, *flags->name ? " " : "",
				    flags->argument, usage->command, usage->synopsis);
	}
	return GO_ON;
}
