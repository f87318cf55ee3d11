// SPDX-License-Identifier: Apache-2.0
/* The main thread while the built-in init runs a command: signals, the terminal and the status. */
#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "vmm/cli/console_tail.h"
#include "vmm/cli/perf_hint.h"
#include "vmm/cli/report.h"
#include "vmm/cli/settings.h"
#include "vmm/cli/terminal.h"
#include "vmm/cli/watch.h"

/* Neither the start of the command nor a shell's fg sends a signal. */
#define LOOK_AGAIN_MS 50

struct session {
	struct vmm *vm;
	sigset_t passed;  /* to the command */
	int early_signal; /* came before there was a command to take it */
	bool has_keyboard, raw;
};

/* Those that are passed to the command, and those of job control */
static const int taken_signals[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1, SIGUSR2,
				     SIGALRM, SIGTSTP, SIGCONT, SIGWINCH, 0 };

static void pass_window_size(struct vmm *vm)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ||
	    ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 ||
	    ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
		vmm_resize_terminal(vm, size.ws_row, size.ws_col);
}

static void handle_signal(void *opaque, int signal)
{
	struct session *session = opaque;

	if (signal == SIGTSTP) {
		terminal_restore();
		raise(SIGSTOP);
	} else if (signal == SIGCONT) {
		/* Whoever had the terminal meanwhile may have changed it. */
		session->raw = false;
		pass_window_size(session->vm);
	} else if (signal == SIGWINCH) {
		pass_window_size(session->vm);
	} else if (vmm_signal_command(session->vm, signal) == 0) {
		sigaddset(&session->passed, signal);
	} else {
		session->early_signal = session->early_signal ?: signal;
		vmm_stop(session->vm);
	}
}

/* Until the command runs, Ctrl-C has to reach us. */
static void take_keyboard(struct session *session)
{
	bool booting = vmm_get_command_status(session->vm) == -ESRCH;
	unsigned int flags =
		(isatty(STDOUT_FILENO) ? RAW_OUTPUT : 0) | (booting ? RAW_BUT_SIGNALS : 0);

	session->raw = terminal_make_raw(flags) && !booting;
}

static int prepare_to_wait(void *opaque)
{
	struct session *session = opaque;

	if (session->has_keyboard && !session->raw && !terminal_is_elsewhere())
		take_keyboard(session);
	return session->has_keyboard && !session->raw ? LOOK_AGAIN_MS : -1;
}

static int guest_died(const struct run *run, int status)
{
	bool panic = vmm_get_stop_reason(run->vm) == VMM_STOP_PANIC;

	/* From a shell that nobody asked for, poweroff is one more way to leave. */
	if (!panic && !run->command && status != -ESRCH) {
		report("the guest stopped before its shell ended, so no new files were kept\n"
		       "leave the shell with exit");
		return 0;
	}
	report("the guest %s before the command %s\n%s", panic ? "panicked" : "stopped",
	       status == -ESRCH ? "started" : "ended",
	       console_tail_is_empty() ? "--append loglevel=7 --console FILE shows what it did" :
					 "its console ended with:");
	console_tail_show();
	return STATUS_FAILURE;
}

static int exit_status(const struct session *session, struct run *run)
{
	enum vmm_stop_reason reason = vmm_get_stop_reason(run->vm);
	int status = vmm_get_command_status(run->vm);

	run->fatal_signal = session->early_signal;
	if (reason != VMM_STOP_POWEROFF && reason != VMM_STOP_REBOOT && reason != VMM_STOP_PANIC)
		return stop_status(run);
	if (status < 0 || reason != VMM_STOP_POWEROFF)
		return guest_died(run, status);
	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	/* A shell ends its loop only if we die of the Ctrl-C. SIGQUIT would dump the guest's RAM.
	 */
	if (WTERMSIG(status) != SIGQUIT && sigismember(&session->passed, WTERMSIG(status)) == 1)
		run->fatal_signal = WTERMSIG(status);
	return 128 + WTERMSIG(status);
}

static void report_files(const struct run *run)
{
	const char *kept = vmm_get_kept_directory(run->vm);
	const char *out = kept ?: run_setting(run, "out");

	if (!out || !report_has_room())
		return;
	if (kept)
		report("the command's files are in %s", kept);
	suggest_perf_report(run->vm, out);
}

int watch_command(struct run *run)
{
	struct session session = { .vm = run->vm, .has_keyboard = isatty(STDIN_FILENO) };
	const struct watcher watcher = { taken_signals, handle_signal, prepare_to_wait, &session };

	sigemptyset(&session.passed);
	if (watch_until_stopped(run, &watcher))
		return STATUS_FAILURE;
	report_files(run);
	return exit_status(&session, run);
}
