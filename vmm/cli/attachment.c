// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/attachment.h"

#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "vmm/cli/terminal.h"

/* Neither the start of the command nor a shell's fg sends a signal. */
#define LOOK_AGAIN_MS 50

const int attachment_signals[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,	SIGUSR1, SIGUSR2,
				   SIGALRM, SIGTSTP, SIGCONT, SIGWINCH, 0 };

void attachment_init(struct attachment *attachment, const struct attachment_ops *ops, void *command)
{
	*attachment = (struct attachment){ ops, command, .has_keyboard = isatty(STDIN_FILENO) };
	sigemptyset(&attachment->passed);
}

static void pass_window_size(const struct attachment *attachment)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ||
	    ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 ||
	    ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
		attachment->ops->resize(attachment->command, size.ws_row, size.ws_col);
}

void attachment_take_signal(struct attachment *attachment, int signal)
{
	if (signal == SIGTSTP) {
		terminal_restore();
		raise(SIGSTOP);
	} else if (signal == SIGCONT) {
		/* Whoever had the terminal meanwhile may have changed it. */
		attachment->raw = false;
		pass_window_size(attachment);
	} else if (signal == SIGWINCH) {
		pass_window_size(attachment);
	} else if (attachment->ops->signal(attachment->command, signal) == 0) {
		sigaddset(&attachment->passed, signal);
	} else {
		attachment->early_signal = attachment->early_signal ?: signal;
	}
}

/* Until the command runs, Ctrl-C has to reach us. */
static void take_keyboard(struct attachment *attachment)
{
	bool waiting = !attachment->ops->has_started(attachment->command);
	unsigned int flags =
		(isatty(STDOUT_FILENO) ? RAW_OUTPUT : 0) | (waiting ? RAW_BUT_SIGNALS : 0);

	attachment->raw = terminal_make_raw(flags) && !waiting;
}

int attachment_prepare(struct attachment *attachment)
{
	if (attachment->has_keyboard && !attachment->raw && !terminal_is_elsewhere())
		take_keyboard(attachment);
	return attachment->has_keyboard && !attachment->raw ? LOOK_AGAIN_MS : -1;
}

/* A shell ends its loop only if we die of the Ctrl-C. SIGQUIT would dump the guest's RAM. */
int attachment_exit_status(const struct attachment *attachment, int status, int *fatal_signal)
{
	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	if (WTERMSIG(status) != SIGQUIT && sigismember(&attachment->passed, WTERMSIG(status)) == 1)
		*fatal_signal = WTERMSIG(status);
	return 128 + WTERMSIG(status);
}
