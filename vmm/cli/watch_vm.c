// SPDX-License-Identifier: Apache-2.0
/* The main thread while a guest runs: signals, and the keys that go to its console. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/loop.h"
#include "vmm/cli/notify.h"
#include "vmm/cli/report.h"
#include "vmm/cli/settings.h"
#include "vmm/cli/signals.h"
#include "vmm/cli/terminal.h"
#include "vmm/cli/watch.h"

#define ESCAPE_KEY    '\001'	       /* Ctrl-A */
#define RETRY_MS      10	       /* while the guest takes no input */
#define STUCK_NS      (2 * NS_PER_SEC) /* after which it may never take any */
#define BACKGROUND_MS 200	       /* a shell's fg sends no signal to a job that is running */

struct session {
	struct vmm *vm;
	struct loop *loop;
	struct loop_source keyboard;
	bool listening; /* the loop watches the keyboard */
	int fatal_signal;
	uint64_t quit_ns; /* when that came */
	bool reading;	  /* stdin feeds the console, and has not ended */
	bool raw;
	bool escaped; /* the last key was ESCAPE_KEY */
	char input[4096];
	size_t input_size;
	uint64_t fed_ns; /* when the guest last took input, or none was waiting */
};

static void quit(struct session *session, int signal)
{
	uint64_t now_ns = clock_now_ns();

	if (!session->fatal_signal) {
		session->fatal_signal = signal;
		session->quit_ns = now_ns;
	} else if (signal == SIGTERM && now_ns - session->quit_ns < NS_PER_SEC) {
		return; /* timeout(1) sends it twice, and the second would cut the power */
	}
	notify("STOPPING=1");
	if (signal == SIGTERM)
		vmm_stop_gracefully(session->vm);
	else
		vmm_stop(session->vm);
}

/* Those that end or suspend a job, and those of limits, which PID 1 would otherwise outlive */
static const int taken_signals[] = {
	SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGCONT, SIGXCPU, SIGXFSZ, 0
};

static void handle_signal(void *opaque, int signal)
{
	struct session *session = opaque;

	if (signal == SIGTSTP) {
		terminal_restore();
		raise(SIGSTOP);
	} else if (signal == SIGCONT) {
		/* Whoever had the terminal meanwhile may have changed it. */
		session->raw = false;
	} else {
		quit(session, signal);
	}
}

static void queue_key(struct session *session, char key)
{
	if (session->input_size < sizeof(session->input))
		session->input[session->input_size++] = key;
}

/* Ctrl-A x quits, and Ctrl-A twice is one Ctrl-A. Anything else goes through as typed. */
static void handle_key(struct session *session, char key)
{
	bool escaped = session->escaped;

	session->escaped = !escaped && key == ESCAPE_KEY;
	if (escaped && (key == 'x' || key == 'X')) {
		quit(session, SIGINT);
	} else if (!session->escaped) {
		if (escaped && key != ESCAPE_KEY)
			queue_key(session, ESCAPE_KEY);
		queue_key(session, key);
	}
}

static void read_input(void *opaque)
{
	struct session *session = opaque;
	char keys[sizeof(session->input) / 2];
	ssize_t got = read(STDIN_FILENO, keys, sizeof(keys));

	if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN))
		session->reading = false;
	if (!session->input_size)
		session->fed_ns = clock_now_ns();
	for (ssize_t i = 0; i < got; i++) {
		if (session->raw)
			handle_key(session, keys[i]);
		else
			queue_key(session, keys[i]);
	}
}

static void feed_guest(struct session *session)
{
	int taken = session->input_size ?
			    vmm_console_input(session->vm, session->input, session->input_size) :
			    0;

	if (taken <= 0)
		return;
	session->input_size -= (size_t)taken;
	memmove(session->input, session->input + taken, session->input_size);
	session->fed_ns = clock_now_ns();
}

/* Returns false for a stdin that is always ready, such as a file, which epoll refuses. */
static bool listen_to_keyboard(struct session *session, bool wanted)
{
	if (wanted != session->listening &&
	    loop_watch(session->loop, &session->keyboard, wanted ? EPOLLIN : 0) < 0)
		return !wanted;
	session->listening = wanted;
	return true;
}

static int prepare_to_wait(void *opaque)
{
	struct session *session = opaque;
	bool background = session->reading && terminal_is_elsewhere(), has_room;

	if (session->reading && !background && !session->raw)
		session->raw = terminal_make_raw(0);
	feed_guest(session);
	/* Input waits for the guest, but one that is stuck must not hide Ctrl-A x. */
	has_room = !session->input_size ||
		   (session->raw && clock_now_ns() - session->fed_ns > STUCK_NS);
	if (!listen_to_keyboard(session, session->reading && !background && has_room)) {
		read_input(session);
		return 0;
	}
	if (session->input_size)
		return RETRY_MS;
	return background ? BACKGROUND_MS : -1;
}

int stop_status(const struct run *run)
{
	switch (vmm_get_stop_reason(run->vm)) {
	case VMM_STOP_POWEROFF:
	case VMM_STOP_REBOOT:
		return 0;
	case VMM_STOP_REQUESTED:
		return run->fatal_signal ? 128 + run->fatal_signal : 0;
	case VMM_STOP_TIMEOUT:
		if (report_has_room())
			report("the guest was still running at the end of --timeout");
		return STATUS_TIMEOUT;
	case VMM_STOP_PANIC:
		return fail(
			"the guest's kernel panicked\nits console says why; the usual causes are "
			"no --initrd, an init that ended, and too little --memory");
	default:
		return fail("%s", vmm_get_stop_error(run->vm));
	}
}

int watch_vm(struct run *run)
{
	const char *console = run_setting(run, "console") ?: "-";
	struct session session = {
		.loop = &run->loop,
		.keyboard = { STDIN_FILENO, read_input, &session },
		.reading = strcmp(console, "-") == 0,
	};
	const struct watcher watcher = { taken_signals, handle_signal, prepare_to_wait, &session };
	int status;

	/* Until the guest runs a signal just ends us, even while we wait to open a pipe. */
	signal(SIGPIPE, SIG_IGN);
	catch_denied_syscalls();
	catch_memory_faults(run_setting(run, "restore-memory") ?: run_setting(run, "restore"),
			    false);
	catch_memory_faults(run_setting(run, "restore-handler"), true);
	notify_connect();
	if (run_start(run))
		return STATUS_FAILURE;
	session.vm = run->vm;
	if (vmm_get_command_status(run->vm) != -ENOENT)
		return watch_command(run);
	status = watch_until_stopped(run, &watcher);
	listen_to_keyboard(&session, false);
	/* A guest that has shut down as it was asked to has ended well. */
	if (session.fatal_signal != SIGTERM || vmm_get_stop_reason(run->vm) == VMM_STOP_REQUESTED)
		run->fatal_signal = session.fatal_signal;
	return status ?: stop_status(run);
}
