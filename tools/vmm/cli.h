/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the vmm command share. */
#ifndef TOOLS_VMM_CLI_H
#define TOOLS_VMM_CLI_H

#include <stdbool.h>
#include <stddef.h>

#include "vmm.h"

#define STATUS_TIMEOUT 124
#define STATUS_FAILURE 125

/* report.c: write to stderr after "vmm: ", with later lines indented. Controls are escaped. */
void report(const char *fmt, ...) __attribute__((format(printf, 1, 2)));
#define fail(...) (report(__VA_ARGS__), STATUS_FAILURE)

/* help.c: these return the exit status. */
int print_help(void);
int print_run_help(void);
int print_check_help(void);
int print_version(void);
int finish_output(void);
/* Print @text word by word in the right-hand column, from @column. Returns where it ends. */
int print_wrapped(const char *text, int column);

/* suggest.c: "did you mean PREFIXNAME? " for the name that is likeliest, or "" if none is close. */
struct suggestion {
	char text[96];
};

struct suggestion did_you_mean(const char *typed, const char *prefix,
			       const char *(*name_at)(size_t index));

/* check.c: `vmm check`. @argv follows the word "check". */
int command_check(char **argv);

/* run.c: `vmm run`. @argv follows the word "run". */
int command_run(char **argv);
/* Whether the option at @index needs a value. One that is optional is given only after "=". */
bool option_needs_value(size_t index);

/* supervise.c: start @vm, feed it stdin until it stops, and return the exit status. */
int supervise(struct vmm *vm, bool interactive, int *fatal_signal);

/* terminal.c: pass every key to the guest, if stdin is a terminal that this job has. */
bool terminal_make_raw(void);
/* Harmless if it is not raw. Safe in a signal handler. */
void terminal_restore(void);
/* Whether reading stdin would stop this job, because it is in the background. */
bool terminal_is_elsewhere(void);

#endif
