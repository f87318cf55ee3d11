/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the vmm command share. */
#ifndef TOOLS_VMM_CLI_H
#define TOOLS_VMM_CLI_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

#include "vmm.h"

#define STATUS_TIMEOUT 124
#define STATUS_FAILURE 125

/* report.c: write to stderr after "vmm: ", with later lines indented. Controls are escaped. */
void report(const char *fmt, ...) __attribute__((format(printf, 1, 2)));
/* Wait a little for room in stderr. Without it, report() would block. */
bool report_has_room(void);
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

struct run {
	struct vmm *vm;
	bool interactive; /* stdin is for the console, unless a command takes it */
	bool has_command;
	const char *out;
	int fatal_signal; /* to die of at the end */
};

/* supervise.c: start the VM, look after it until it stops, and return the exit status. */
int supervise(struct run *run);
/* The exit status for why the VM has stopped, which it reports if need be. */
int stop_status(const struct run *run);

/* attend.c: the part of supervise() for a VM that has started with the built-in init. */
int attend_command(struct run *run);

/* console_tail.c: a console callback, and what it has kept. */
void console_tail_add(void *opaque, const void *data, size_t size);
bool console_tail_is_empty(void);
void console_tail_show(void);

/* perf_hint.c: say how to read the profile in the directory @out, if it has one. */
void suggest_perf_report(const char *out);

/*
 * signals.c: block @signals, which end with 0, and return a descriptor that reads them. Those that
 * were ignored, as by nohup, stay so.
 */
int signals_take(const int *signals, sigset_t *old_mask);
/* Before the last message, which can block, so that a signal still ends us. */
void signals_give_back(int fd, const sigset_t *old_mask);

/* forbidden.c: when the sandbox stops a system call, name it and exit. */
void catch_forbidden_calls(void);

/* terminal.c: pass every key to the guest, if stdin is a terminal that this job has. */
enum {
	RAW_OUTPUT = 1,	     /* and leave newlines as they are */
	RAW_BUT_SIGNALS = 2, /* except Ctrl-C and its like */
};

bool terminal_make_raw(unsigned int flags);
bool terminal_output_is_raw(void);
/* Harmless if it is not raw. Safe in a signal handler. */
void terminal_restore(void);
/* Whether reading stdin would stop this job, because it is in the background. */
bool terminal_is_elsewhere(void);

#endif
