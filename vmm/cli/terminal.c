// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/terminal.h"

#include <signal.h>
#include <stdatomic.h>
#include <termios.h>
#include <unistd.h>

static struct termios saved;
/* For signal handlers, and for every thread that has something to report */
static atomic_bool is_raw, is_output_raw;

bool terminal_is_elsewhere(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

void terminal_restore(void)
{
	/* In the background the terminal is the shell's, which has put its own modes back. */
	if (is_raw && !terminal_is_elsewhere())
		tcsetattr(STDIN_FILENO, TCSANOW, &saved);
	is_raw = false;
}

static void restore_and_die(int signal)
{
	terminal_restore();
	raise(signal);
}

static bool is_fatal(int signal)
{
	switch (signal) {
	case SIGCHLD:
	case SIGCONT:
	case SIGTSTP:
	case SIGTTIN:
	case SIGTTOU:
	case SIGURG:
	case SIGWINCH:
	/* These are read from a signalfd, and end the guest in good order. */
	case SIGHUP:
	case SIGINT:
	case SIGTERM:
		return false;
	default:
		return true;
	}
}

static void catch_fatal_signals(void)
{
	struct sigaction action = { .sa_handler = restore_and_die, .sa_flags = (int)SA_RESETHAND };

	for (int signal = 1; signal <= SIGRTMAX; signal++) {
		struct sigaction old;

		if (is_fatal(signal) && sigaction(signal, NULL, &old) == 0 &&
		    old.sa_handler == SIG_DFL)
			sigaction(signal, &action, NULL);
	}
}

bool terminal_output_is_raw(void)
{
	return is_raw && is_output_raw;
}

bool terminal_make_raw(unsigned int flags)
{
	struct termios raw;

	if (!is_raw && tcgetattr(STDIN_FILENO, &saved) < 0)
		return false;
	catch_fatal_signals();
	raw = saved;
	cfmakeraw(&raw);
	/* Keep the newlines of our own messages. The guest's extra carriage returns do no harm. */
	if (!(flags & RAW_OUTPUT))
		raw.c_oflag = saved.c_oflag;
	if (flags & RAW_BUT_SIGNALS)
		raw.c_lflag |= saved.c_lflag & ISIG;
	is_output_raw = (flags & RAW_OUTPUT) != 0;
	is_raw = true;
	return tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}
