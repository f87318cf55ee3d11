// SPDX-License-Identifier: Apache-2.0
/*
 * Runs the command and passes signals to it. When it has ended, or its time is up, every process
 * gets SIGTERM and --grace to finish its files in, since perf's are useless until it has. Then a
 * second child saves the files, so that init itself never stops copying output or answering the
 * host.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "vmm/command/init/init.h"

#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND  127

#define NEVER UINT64_MAX

static pid_t command, finisher;
static int command_status;
/* When to kill what is left: 0 until it has been asked to end, and NEVER once it is killed */
static uint64_t deadline_ns;

static char **read_arguments(void)
{
	size_t count = 0;
	char **argv;

	for (struct record record = { 0 }; job_next(&record);)
		count += record.type == JOB_ARGUMENT;
	argv = calloc(count + 1, sizeof(*argv));
	if (!argv)
		fail("the guest has no memory for the arguments\nraise --memory");
	count = 0;
	for (struct record record = { 0 }; job_next(&record);) {
		if (record.type == JOB_ARGUMENT)
			argv[count++] = record.first;
	}
	return argv;
}

static _Noreturn void become_command(const struct job_header *job)
{
	char **argv = read_arguments();
	const char *name = argv[0] ?: "";
	sigset_t none;
	bool missing;

	setpgid(0, 0);
	streams_adopt();
	/* The kernel's own hard limit is too low for perf on many CPUs. */
	setrlimit(RLIMIT_NOFILE, &job->open_files);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execvp(name, argv);

	missing = errno == ENOENT;
	dprintf(STDERR_FILENO, "vmm: cannot run %s: %s\n", name,
		missing && !strchr(name, '/') ? "command not found" : strerror(errno));
	_exit(missing ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

static pid_t must_fork(void)
{
	pid_t child = fork();

	if (child < 0)
		fail("the guest cannot start a process: %m\nraise --memory");
	return child;
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_SEC + (uint64_t)now.tv_nsec;
}

static void ask_all_to_end(const struct job_header *job)
{
	if (deadline_ns)
		return;
	deadline_ns = now_ns() + min_u64(job->grace_ns, INT64_MAX);
	kill(-1, SIGTERM);
	kill(-1, SIGCONT);
}

/* Returns how many milliseconds poll() may wait. */
static int enforce_deadline(void)
{
	uint64_t now = now_ns();

	if (!deadline_ns || deadline_ns == NEVER)
		return -1;
	if (now < deadline_ns)
		return (int)min_u64((deadline_ns - now) / NS_PER_MS + 1, INT32_MAX);
	deadline_ns = NEVER;
	kill(-1, SIGKILL);
	return -1;
}

static void finish(const struct job_header *job)
{
	deadline_ns = NEVER;
	kill(-1, SIGKILL);
	streams_release();
	finisher = must_fork();
	if (finisher == 0) {
		bool saved = out_save(job);

		sync();
		_exit(!saved);
	}
}

static void reap(const struct job_header *job)
{
	pid_t child;
	int status;

	while ((child = waitpid(-1, &status, WNOHANG)) > 0) {
		if (child == command) {
			command_status = status;
			command = 0;
			ask_all_to_end(job);
		} else if (child == finisher) {
			if (status != 0)
				host_send(MESSAGE_UNSAVED, 0);
			host_send(MESSAGE_ENDED, (uint32_t)command_status);
		}
	}
	/* A process that outlasts SIGKILL must not keep the files from being saved. */
	if (!command && !finisher && (child < 0 || deadline_ns == NEVER))
		finish(job);
}

/* Those that end a job go to all of it, as they do from a terminal or a shell. */
static void pass_signal(int signal)
{
	bool keyboard = signal == SIGINT || signal == SIGQUIT;

	/* The command may not have made its group yet. */
	if (command && (!signal_ends_job(signal) ||
			kill(keyboard ? -streams_foreground(command) : -command, signal) < 0))
		kill(command, signal);
}

static void obey_host(const struct job_header *job)
{
	struct message message;

	if (!host_receive(&message))
		return;
	if (message.type == MESSAGE_WINDOW) {
		streams_resize((uint32_t)message.value);
		return;
	}
	if (message.type == MESSAGE_TIME_OUT)
		ask_all_to_end(job);
	else
		pass_signal((int)message.value);
	host_send(MESSAGE_SIGNALLED, 0);
}

/* Init leads the session, so it is the one that hears of a terminal that has gone. */
static void take_signal(int signals, const struct job_header *job)
{
	struct signalfd_siginfo info;

	if (read(signals, &info, sizeof(info)) < 0)
		return;
	if (info.ssi_signo == SIGHUP)
		pass_signal(SIGHUP);
	else
		reap(job);
}

static int watch_signals(void)
{
	sigset_t set;
	int fd;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigaddset(&set, SIGHUP);
	fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (fd < 0)
		fail("the guest's kernel has no signalfd\nbuild it with CONFIG_SIGNALFD");
	/* The command takes the terminal from the background, and keeps what comes before its exec.
	 */
	sigfillset(&set);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return fd;
}

void command_run(const struct job_header *job)
{
	enum {
		SIGNALS,
		CONTROL,
		RELAYS
	};
	struct pollfd fds[RELAYS + NR_RELAY_FDS] = {
		[SIGNALS] = { watch_signals(), POLLIN, 0 },
		[CONTROL] = { ports[PORT_CONTROL], POLLIN, 0 },
	};
	const char *directory = job_find(JOB_DIRECTORY);

	if (chdir(directory) < 0)
		fail("the guest cannot enter %s: %m\nrun vmm in another directory", directory);
	umask(job->umask);
	setsid();
	work_begin();
	streams_create(job);
	/* Before the command can say anything, so that a signal in answer to that reaches it. */
	host_send(MESSAGE_STARTED, 0);
	command = must_fork();
	if (command == 0)
		become_command(job);
	streams_hand_over();

	for (;;) {
		int timeout_ms = enforce_deadline();

		if (deadline_ns == NEVER && !finisher)
			reap(job);
		streams_watch(fds + RELAYS);
		if (poll(fds, ARRAY_SIZE(fds), timeout_ms) < 0)
			continue;
		/* A new window size goes before the keys that were typed after it. */
		if (fds[CONTROL].revents)
			obey_host(job);
		streams_copy(fds + RELAYS);
		if (fds[SIGNALS].revents)
			take_signal(fds[SIGNALS].fd, job);
	}
}
