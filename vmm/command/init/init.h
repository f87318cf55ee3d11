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
void host_send(enum message_type type, uint32_t value);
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
void mount_seal(void);
/* Show the guest a file with @text at @path. Returns false, with errno, if it cannot. */
bool mount_text(const char *path, const char *text);
bool write_text(const char *path, const char *text);

/* network.c */
void network_start(void);

/* out.c: the directory of --out */
void out_prepare(const char *out);
/* Returns false, having warned, if something could not be saved. */
bool out_save(const char *out);

/* streams.c */
struct pollfd;
#define NR_RELAYS    4
#define NR_RELAY_FDS (2 * NR_RELAYS)

/* Make the command's pipes and terminal. */
void streams_create(const struct job_header *job);
/* In the command's process, which leads a session: take them as the standard streams. */
void streams_adopt(void);
/* In init: close the command's ends of them. */
void streams_hand_over(void);
/* Init holds the terminal open until the command has ended, so that /dev/tty always works. */
void streams_release_terminal(void);
void streams_resize(uint32_t size);
/* The terminal's foreground process group, or else @fallback. */
pid_t streams_foreground(pid_t fallback);
/* Fill NR_RELAY_FDS entries for poll(), and act on what it has said. */
void streams_watch(struct pollfd *fds);
void streams_copy(const struct pollfd *fds);

/* command.c: run it, and serve it until the host ends the guest. */
_Noreturn void command_run(const struct job_header *job);

#endif
