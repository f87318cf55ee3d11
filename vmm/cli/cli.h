/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the vmm command share. */
#ifndef VMM_CLI_CLI_H
#define VMM_CLI_CLI_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <time.h>

#include "vmm/vmm.h"

#define STATUS_TIMEOUT 124
#define STATUS_FAILURE 125
#define GO_ON	       (-1) /* in the place of an exit status */

#define MIB (UINT64_C(1) << 20)

#define COUNT(array)	   (sizeof(array) / sizeof((array)[0]))
#define TEXT_OF(macro)	   TEXT_OF_VALUE(macro)
#define TEXT_OF_VALUE(...) #__VA_ARGS__

#define NS_PER_SEC UINT64_C(1000000000)

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SEC + (uint64_t)now.tv_nsec;
}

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
bool asks_for_help(const char *word);
/* Print @text word by word in the right-hand column, from @column. Returns where it ends. */
int print_wrapped(const char *text, int column);

/* suggest.c: "did you mean PREFIXNAME? " for the name that is likeliest, or "" if none is close. */
struct suggestion {
	char text[96];
	size_t merit;
};

struct suggestion did_you_mean(const char *typed, const char *prefix,
			       const char *(*name_at)(size_t index));
/* The same, a name at a time. @suggestion starts zeroed. */
void suggestion_consider(struct suggestion *suggestion, const char *typed, const char *prefix,
			 const char *name);

/* subcommands.c: @run gets what follows the name, and returns the exit status. It knows --help. */
struct subcommand {
	const char *name, *synopsis, *summary;
	int (*run)(char **argv);
};

/* NULL past the last one. */
const struct subcommand *subcommand_at(size_t index);
void suggest_subcommand(struct suggestion *suggestion, const char *typed);

/* flags.c: a list of flags ends with one whose name is NULL. An operand has an empty name. */
struct flag {
	const char *name;
	const char *argument; /* NULL for a switch, whose value is "true" */
	const char *help;
	const char **value; /* left alone unless the flag is given */
	bool required;
	bool repeats; /* @value is then an array of NULLs, with room for every word */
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

/* check.c: `vmm check`. @argv follows the word "check". */
int command_check(char **argv);
/* snapshot.c: `vmm snapshot` */
int command_snapshot(char **argv);

/* stat/stat.c: `vmm stat` */
int command_stat(char **argv);

struct setting {
	struct setting *next;
	const char *value;
	char name[];
};

struct run {
	struct vmm *vm;
	struct setting *settings; /* the library's options, in the order given */
	const char *const *command;
	struct api *api;	   /* may be NULL */
	struct profiler *profiler; /* likewise */
	bool is_firecracker;
	int fatal_signal; /* to die of at the end */
};

/* run.c: `vmm run`. @argv follows the word "run". */
int command_run(char **argv);
/* Start the VM, or let the API do that. Returns 0 or an exit status. */
int run_start(struct run *run);
/* Free all of @run, and die of its signal or return @status. */
int run_finish(struct run *run, int status);

/* firecracker.c: with no subcommand. @argv follows the program's name. */
int command_firecracker(char **argv);
int print_firecracker_help(void);

/* pins.c and set.c */
int command_pins(char **argv);
int command_set(char **argv);

/* settings.c: put a VM with no settings in the place of run->vm. These two fail as vmm.h does. */
int run_renew_vm(struct run *run);
int run_apply_settings(struct run *run);
/* The log callback of those VMs. @run is a struct run. */
void run_log(void *run, enum vmm_log_level level, const char *message);
/* Set and remember the option at @index, from the flag at *@argv. GO_ON, or an exit status. */
int run_take_option(struct run *run, size_t index, char ***argv);
/* False with no memory. */
bool run_remember(struct run *run, const char *name, const char *value);
/* All of them, if @name is NULL. */
void run_forget(struct run *run, const char *name);
/* The last value that it was given, or NULL. */
const char *run_setting(const struct run *run, const char *name);
/* Past the last one, if there is no such option. */
size_t option_index(const char *name);
/* vmm_error(), without the option's name before it. */
const char *option_error(const char *name);
/* Whether the option at @index needs a value. One that is optional is given only after "=". */
bool option_needs_value(size_t index);

/* api/api.c: these return 0, or report and return an exit status. */
int api_create(struct run *run);
int api_listen(struct api *api, const char *path);
/* Make run->vm from a configuration file that has been loaded. */
int api_prepare_boot(struct api *api);
/* Serve requests until one has started the VM. */
int api_await_boot(struct api *api);
/* When this is readable, call api_serve(). It is -1 if @api is NULL. */
int api_fd(const struct api *api);
void api_serve(struct api *api);
/* The VM has started, or is about to be destroyed. Harmless on NULL, as is the next. */
void api_note_state(struct api *api);
void api_destroy(struct api *api);

/* profile/command.c: `vmm profile`. */
int command_profile(char **argv);
/* profile/profiler.c: when run->vm is about to start. Returns NULL, or a message. */
const char *profiler_prepare(struct run *run);
/* Write the file of --profile, if the VM has run. Returns 0, or reports and returns a status. */
int profiler_finish(struct run *run);
/* After vmm_destroy() */
void profiler_destroy(struct run *run);

/* watch_vm.c: start the VM, look after it until it stops, and return the exit status. */
int watch_vm(struct run *run);
/* The exit status for why the VM has stopped, which it reports if need be. */
int stop_status(const struct run *run);

/* watch_command.c: the part of watch_vm() for a VM that has started with the built-in init. */
int watch_command(struct run *run);

/* console_tail.c: a console callback, and what it has kept. */
void console_tail_add(void *opaque, const void *data, size_t size);
bool console_tail_is_empty(void);
void console_tail_show(void);

/* notify.c: without NOTIFY_SOCKET these do nothing. Connect before the sandbox. */
void notify_connect(void);
void notify(const char *message);

/* perf_hint.c: say how to read the profile in the directory @out, if it has one. */
void suggest_perf_report(const char *out);

/*
 * signals.c: block @signals, which end with 0, and return a descriptor that reads them. Those that
 * were ignored, as by nohup, stay so.
 */
int signals_take(const int *signals, sigset_t *old_mask);
/* Before the last message, which can block, so that a signal still ends us. */
void signals_give_back(int fd, const sigset_t *old_mask);

/* denied_syscall.c: when the sandbox stops a system call, name it and exit. */
void catch_denied_syscalls(void);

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
