// SPDX-License-Identifier: Apache-2.0
/* The main thread while a guest runs: signals, and the keys that go to its console. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "vmm/cli/cli.h"
#include "vmm/profiler/timeline.h"

#define ESCAPE_KEY    '\001' /* Ctrl-A */
#define RETRY_MS      10     /* while the guest takes no input */
#define BACKGROUND_MS 200    /* a shell's fg sends no signal to a job that is running */

struct session {
	struct vmm *vm;
	struct api *api;
	int signal_fd;
	int fatal_signal;
	uint64_t quit_ns; /* when that came */
	bool reading;	  /* stdin feeds the console, and has not ended */
	bool raw;
	bool escaped; /* the last key was ESCAPE_KEY */
	char input[4096];
	size_t input_size;
};

static void quit(struct session *session, int signal)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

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

/* Those that end or suspend a job */
static const int taken_signals[] = { SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGCONT, 0 };

static void handle_signal(struct session *session)
{
	struct signalfd_siginfo info;

	if (read(session->signal_fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo == SIGTSTP) {
		terminal_restore();
		raise(SIGSTOP);
	} else if (info.ssi_signo == SIGCONT) {
		/* Whoever had the terminal meanwhile may have changed it. */
		session->raw = false;
	} else {
		quit(session, (int)info.ssi_signo);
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

static void read_input(struct session *session)
{
	char keys[sizeof(session->input) / 2];
	ssize_t got = read(STDIN_FILENO, keys, sizeof(keys));

	if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN))
		session->reading = false;
	for (ssize_t i = 0; i < got; i++) {
		if (session->raw)
			handle_key(session, keys[i]);
		else
			queue_key(session, keys[i]);
	}
}

/* Returns whether the guest took anything. */
static bool feed_guest(struct session *session)
{
	int taken = session->input_size ?
			    vmm_console_input(session->vm, session->input, session->input_size) :
			    0;

	if (taken <= 0)
		return false;
	session->input_size -= (size_t)taken;
	memmove(session->input, session->input + taken, session->input_size);
	return true;
}

static int serve(struct session *session)
{
	enum {
		STOPPED,
		SIGNALS,
		INPUT,
		API,
		NR_FDS
	};
	struct pollfd fds[NR_FDS] = {
		[STOPPED] = { vmm_fd(session->vm), POLLIN, 0 },
		[SIGNALS] = { session->signal_fd, POLLIN, 0 },
		[INPUT] = { -1, POLLIN, 0 },
		[API] = { api_fd(session->api), POLLIN, 0 },
	};
	int idle_rounds = 0;

	while (!fds[STOPPED].revents) {
		bool background = session->reading && terminal_is_elsewhere(), listen;
		int timeout = background ? BACKGROUND_MS : -1;

		if (session->reading && !background && !session->raw)
			session->raw = terminal_make_raw(0);
		idle_rounds = feed_guest(session) || !session->input_size ? 0 : idle_rounds + 1;
		if (session->input_size)
			timeout = RETRY_MS;
		/* Input waits for the guest, but one that is stuck must not hide Ctrl-A x. */
		listen = !session->input_size || (session->raw && idle_rounds > 2000 / RETRY_MS);
		fds[INPUT].fd = session->reading && !background && listen ? STDIN_FILENO : -1;

		if (poll(fds, NR_FDS, timeout) < 0 && errno != EINTR)
			return -errno;
		if (fds[SIGNALS].revents)
			handle_signal(session);
		else if (fds[INPUT].revents)
			read_input(session);
		if (fds[API].revents)
			api_serve(session->api);
	}
	return 0;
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
	struct session session = { .api = run->api, .reading = strcmp(console, "-") == 0 };
	sigset_t old_mask;
	int ret;

	/* Until the guest runs a signal just ends us, even while we wait to open a pipe. */
	signal(SIGPIPE, SIG_IGN);
	catch_denied_syscalls();
	notify_connect();
	if (run_start(run))
		return STATUS_FAILURE;
	session.vm = run->vm;
	if (vmm_get_command_status(run->vm) != -ENOENT)
		return watch_command(run);
	session.signal_fd = signals_take(taken_signals, &old_mask);
	if (session.signal_fd < 0)
		return fail("cannot watch for signals: %s", strerror(errno));

	notify("READY=1");
	ret = serve(&session);
	terminal_restore();
	signals_give_back(session.signal_fd, &old_mask);
	/* A guest that has shut down as it was asked to has ended well. */
	if (session.fatal_signal != SIGTERM || vmm_get_stop_reason(run->vm) == VMM_STOP_REQUESTED)
		run->fatal_signal = session.fatal_signal;
	return ret < 0 ? fail("cannot wait for the guest: %s", strerror(-ret)) : stop_status(run);
}
