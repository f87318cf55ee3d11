/* SPDX-License-Identifier: Apache-2.0 */
/* Gives our signals and our keyboard to a command in a guest, and ends as that command has. */
#ifndef VMM_CLI_ATTACHMENT_H
#define VMM_CLI_ATTACHMENT_H

#include <signal.h>
#include <stdbool.h>

/* What differs between `vmm run` and `vmm exec`. The second and third return as vmm.h does. */
struct attachment_ops {
	bool (*has_started)(void *command);
	int (*signal)(void *command, int signal);
	int (*resize)(void *command, unsigned int rows, unsigned int columns);
};

struct attachment {
	const struct attachment_ops *ops;
	void *command;
	sigset_t passed;  /* to the command */
	int early_signal; /* came before there was a command to take it; the caller gives up */
	bool has_keyboard, raw;
};

/* Those that are passed to the command, and those of job control. The list ends with 0. */
extern const int attachment_signals[];

void attachment_init(struct attachment *attachment, const struct attachment_ops *ops,
		     void *command);
void attachment_take_signal(struct attachment *attachment, int signal);
/* Call it before each wait. It returns the longest wait in milliseconds, or -1 for no limit. */
int attachment_prepare(struct attachment *attachment);
/* Our exit status for the command's wait @status. It may set a signal for us to die of instead. */
int attachment_exit_status(const struct attachment *attachment, int status, int *fatal_signal);

#endif
