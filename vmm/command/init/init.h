/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the built-in init share. It is a program of its own, the guest's first. */
#ifndef VMM_COMMAND_INIT_INIT_H
#define VMM_COMMAND_INIT_INIT_H

#include "base/error.h"
#include "vmm/command/init/protocol.h"

/* job.c */
struct record {
	enum job_record type;
	char *first, *second;
};

const struct job_header *job_load(void);
/* In place of that, for `vmm exec`. If the host hangs up first, the process ends. */
const struct job_header *job_receive(int socket);
void job_set_variables(void);
/* Step through the records in order. @record starts zeroed. */
bool job_next(struct record *record);
/* The first string of the first such record, or NULL. */
const char *job_find(enum job_record type);

/* host.c */
extern int ports[NR_PORTS];

void host_connect(void);
/* Open a port, and wait until the host has too. */
int host_open_port(int port);
void host_send(enum message_type type, uint64_t value);
/* A text that does not fit is not sent. */
void host_send_text(enum message_type type, const char *text);
/* Returns 1 when a whole message has come, 0 until then, and -1 if the host has hung up. */
int host_receive(struct message *message);
void warning(const char *fmt, ...) printf_like(1, 2);
/* End the guest, or a `vmm exec`, with an error. Before host_connect() it goes to the console. */
_Noreturn void fail(const char *fmt, ...) printf_like(1, 2);

/* drivers.c: load the modules, connect to the host, and check that no driver is missing. */
void drivers_start(const struct job_header *job);

/* mounts.c */
void mount_early(void);
/* Change to the shared root, with all that goes on top of it. It is writable until mount_seal(). */
void mount_root(const struct job_header *job);
void mount_seal(const struct job_header *job);
void must_mount(const char *source, const char *path, const char *type, unsigned long flags,
		const char *options);
/* Open the host's file at @path, whatever the guest has put over it. */
int open_on_host(const char *path, int flags);
/* Mount a file system in no place. @options are NAME or NAME=VALUE, and end with NULL. */
int mount_detached(const char *type, const char *const *options);
bool write_text(const char *path, const char *text);

/* layers.c: directories of the host whose changes go to guest RAM */
void layers_create(const char *mount_point);
/* Show the directory @lower at @mount_point. Returns the number of the layer. */
unsigned int layer_mount(int lower, const char *mount_point);
/* The same for a layer that the command will know as @path, and whose changes may be kept. */
void layer_add(int lower, const char *mount_point, const char *path);
/* Cover the directories that programs expect to write to, and the working directory. */
void layers_add_usual(const struct job_header *job);
/* The directory with all that has changed under @path, or -1. */
int layers_open_changes(const char *path);
/* Make a directory in RAM and out of the command's sight. */
int scratch_directory(const char *name);
/* Show the guest a file with @text at @path. Returns false, with errno, if it cannot. */
bool mount_text(const char *path, const char *text);

/* network.c */
void network_start(void);

/* modules.c */
/* Open the tree of the kernel's modules while the shared root is at @root, or return -1. */
int modules_open(const char *root);
void modules_mount(int tree);

/* directory.c: make each directory that a slash follows in @path, as far as that can be done. */
void make_parents(int directory, const char *path, mode_t mode);

/* out.c: the directory of --out, or the one that the host makes in its place */
enum save_effort {
	SAVE_QUIET, /* in the background: without a word, and only what is cheap */
	SAVE_ALL,
	SAVE_LAST, /* nothing runs any more */
};

void out_prepare(const struct job_header *job);
/* Init has made its last file. Those after it are the command's. */
void out_begin(void);
/* Returns false if something could not be saved. */
bool out_save(const struct job_header *job, enum save_effort effort);

/* keeper.c: the thread that calls out_save() */
void keeper_start(const struct job_header *job);
/* Save the files, and then answer the MESSAGE_SYNC with this @number. */
void keeper_sync(uint64_t number);
/* Save them for the last time, and then tell the host the command's @status. */
void keeper_finish(int status);

/* output_file.c: open a regular file whose writes come out of the pipe @sink, which this takes. */
int output_file_create(int sink, bool append);

/* streams.c */
struct pollfd;
#define NR_RELAYS    4
#define NR_RELAY_FDS (2 * NR_RELAYS)

/* Make the command's pipes and terminal. */
void streams_create(const struct job_header *job);
/* In the command's process, which leads a group: take them as the standard streams. */
void streams_adopt(void);
/* In init: close the command's ends of them. */
void streams_hand_over(void);
/* The command has ended. Init has held its terminal open, so that /dev/tty always worked. */
void streams_release(void);
/* After that: close the terminal once its output is copied, whoever else still has it. */
void streams_hang_up(void);
/* Whether every output has been closed, and copied to its port. */
bool streams_are_drained(void);
void streams_resize(uint32_t size);
/* The terminal's foreground process group, or else @fallback. */
pid_t streams_foreground(pid_t fallback);
/* Fill NR_RELAY_FDS entries for poll(), and act on what it has said. */
void streams_watch(struct pollfd *fds);
void streams_copy(const struct pollfd *fds);

/* process.c */
pid_t must_fork(void);
void thread_must_start(const char *name, void *(*main)(void *), void *argument);
/* Block all signals. Returns a descriptor for process_take_signal(). */
int process_watch_signals(void);
/* Lead a new session, and start the job's program in it. */
pid_t process_start(const struct job_header *job);
/* These two bear a @process of 0. The second returns whether a child may have ended. */
void process_signal(pid_t process, int signal);
bool process_take_signal(int signals, pid_t process);

/* exec.c */
#define EXEC_NAME "vmm-exec"

/* In init: start a process for each `vmm exec`, until exec_refuse_more(). */
void exec_serve(void);
void exec_refuse_more(void);
/* That process. @argv has NR_PORTS words. */
_Noreturn void exec_run(char **argv);

/* command.c: run it, and serve it until the host ends the guest. */
_Noreturn void command_run(const struct job_header *job);

#endif
