// SPDX-License-Identifier: Apache-2.0
/*
 * Runs the command and passes signals to it. When it has ended, a second child kills what is left
 * and saves the files, so that init itself never stops copying output or answering the host.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "vmm/command/init/init.h"

#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND  127

static pid_t command, finisher;
static int command_status;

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

	setsid();
	streams_adopt();
	/* The kernel's own hard limit is too low for perf on many CPUs. */
	setrlimit(RLIMIT_NOFILE, &job->open_files);
	signal(SIGPIPE, SIG_DFL);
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

static void finish(void)
{
	const char *out = job_find(JOB_OUT);

	command = 0;
	streams_release_terminal();
	kill(-1, SIGKILL);
	finisher = must_fork();
	if (finisher == 0) {
		bool saved = !out || out_save(out);

		sync();
		_exit(!saved);
	}
}

static void reap(int children)
{
	struct signalfd_siginfo info;
	int status;

	if (read(children, &info, sizeof(info)) < 0)
		return;
	for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
		if (child == command) {
			command_status = status;
			finish();
		} else if (child == finisher) {
			if (status != 0)
				host_send(MESSAGE_UNSAVED, 0);
			host_send(MESSAGE_ENDED, (uint32_t)command_status);
		}
	}
}

/* Those that end a job go to all of it, as they do from a terminal or a shell. */
static void pass_signal(int signal)
{
	bool keyboard = signal == SIGINT || signal == SIGQUIT;

	/* The command may not have made its group yet. */
	if (command && (!signal_ends_job(signal) ||
			kill(keyboard ? -streams_foreground(command) : -command, signal) < 0))
		kill(command, signal);
	host_send(MESSAGE_SIGNALLED, 0);
}

static void obey_host(void)
{
	struct message message;

	if (!host_receive(&message))
		return;
	if (message.type == MESSAGE_SIGNAL)
		pass_signal((int)message.value);
	else if (message.type == MESSAGE_WINDOW)
		streams_resize(message.value);
}

static int watch_children(void)
{
	sigset_t set;
	int fd;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (fd < 0)
		fail("the guest's kernel has no signalfd\nbuild it with CONFIG_SIGNALFD");
	return fd;
}

void command_run(const struct job_header *job)
{
	enum {
		CHILDREN,
		CONTROL,
		RELAYS
	};
	struct pollfd fds[RELAYS + NR_RELAY_FDS] = {
		[CHILDREN] = { watch_children(), POLLIN, 0 },
		[CONTROL] = { ports[PORT_CONTROL], POLLIN, 0 },
	};
	const char *directory = job_find(JOB_DIRECTORY);

	if (chdir(directory) < 0)
		fail("the guest cannot enter %s: %m\nrun vmm in another directory", directory);
	umask(job->umask);
	signal(SIGPIPE, SIG_IGN);
	streams_create(job);
	/* Before the command can say anything, so that a signal in answer to that reaches it. */
	host_send(MESSAGE_STARTED, 0);
	command = must_fork();
	if (command == 0)
		become_command(job);
	streams_hand_over();

	for (;;) {
		streams_watch(fds + RELAYS);
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
			continue;
		/* A new window size goes before the keys that were typed after it. */
		if (fds[CONTROL].revents)
			obey_host();
		streams_copy(fds + RELAYS);
		if (fds[CHILDREN].revents)
			reap(fds[CHILDREN].fd);
	}
}
