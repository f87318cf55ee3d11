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
/* Step through the records in order. @record starts zeroed. */
bool job_next(struct record *record);
/* The first string of the first such record, or NULL. */
const char *job_find(enum job_record type);

/* host.c */
extern int ports[NR_PORTS];

void host_connect(void);
void host_send(enum message_type type, uint64_t value);
/* A text that does not fit is not sent. */
void host_send_text(enum message_type type, const char *text);
/* Returns false until a whole message has come. */
bool host_receive(struct message *message);
void warning(const char *fmt, ...) printf_like(1, 2);
/* End the guest with an error. Before host_connect() it goes to the kernel's console. */
_Noreturn void fail(const char *fmt, ...) printf_like(1, 2);

/* drivers.c: load the modules, connect to the host, and check that no driver is missing. */
void drivers_start(const struct job_header *job);

/* mounts.c */
void mount_early(void);
/* Change to the host's root, with all that goes on top of it. It is writable until mount_seal(). */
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
/* Show the directory @lower at @mount_point, which the command will know as @path. */
void layer_add(int lower, const char *mount_point, const char *path);
/* Cover the directories that programs expect to write to, and the working directory. */
void layers_add_usual(const struct job_header *job);
/* The directory with all that has changed under the working directory, or -1. */
int layers_open_work(void);
/* Make a directory in RAM and out of the command's sight. */
int scratch_directory(const char *name);
/* Show the guest a file with @text at @path. Returns false, with errno, if it cannot. */
bool mount_text(const char *path, const char *text);

/* network.c */
void network_start(void);

/* work.c: the command's files, which are in a layer */
/* Call it once init has made its last file. */
void work_begin(void);
bool work_exists(void);
/* Copy it into the directory @out. Returns false, having warned, if any of it is missing there. */
bool work_save(int out, struct timespec since);
/* The same for all that is in the directory @from, which becomes @name. */
bool tree_save(int from, int out, const char *name);

static inline bool time_is_before(struct timespec a, struct timespec b)
{
	return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

/* out.c: the directory of --out, or the one that the host makes in its place */
void out_prepare(const struct job_header *job);
/* Returns false, having warned, if something could not be saved. */
bool out_save(const struct job_header *job);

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
void streams_resize(uint32_t size);
/* The terminal's foreground process group, or else @fallback. */
pid_t streams_foreground(pid_t fallback);
/* Fill NR_RELAY_FDS entries for poll(), and act on what it has said. */
void streams_watch(struct pollfd *fds);
void streams_copy(const struct pollfd *fds);

/* command.c: run it, and serve it until the host ends the guest. */
_Noreturn void command_run(const struct job_header *job);

#endif
