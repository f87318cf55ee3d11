/* SPDX-License-Identifier: Apache-2.0 */
/* Signals as something that an event loop waits for. */
#ifndef VMM_CLI_SIGNALS_H
#define VMM_CLI_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

/*
 * Block @signals, which end with 0, and return a descriptor that reads them. Those that were
 * ignored, as by nohup, stay so.
 */
int signals_take(const int *signals, sigset_t *old_mask);
/* The next signal that has come, or 0. One that asks us to end also calls report_hurry(). */
int signals_next(int fd);
/* Before the last message, which can block, so that a signal still ends us. */
void signals_give_back(int fd, const sigset_t *old_mask);

/* Take @action on SIGHUP, SIGINT and SIGTERM, unless they are ignored. */
void signals_catch_endings(const struct sigaction *action);

/* denied_syscall.c: when the sandbox stops a system call, name it and exit. */
void catch_denied_syscalls(void);
/* Make SIGBUS a message about @path, the file or the handler behind guest RAM. Harmless on NULL. */
void catch_memory_faults(const char *path, bool is_handler);

#endif
