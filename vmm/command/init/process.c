// SPDX-License-Identifier: Apache-2.0
/* Starts a job's program, and passes the host's signals to it. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "vmm/command/init/init.h"

#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND  127

static char *default_shell(void)
{
	static char fallback[] = "/bin/sh";
	char *shell = getenv("SHELL");

	return shell && access(shell, X_OK) == 0 ? shell : fallback;
}

static char **read_arguments(void)
{
	size_t count = 0;
	char **argv;

	for (struct record record = { 0 }; job_next(&record);)
		count += record.type == JOB_ARGUMENT;
	argv = calloc(count + 2, sizeof(*argv));
	if (!argv)
		fail("the guest has no memory for the arguments\nraise --memory");
	count = 0;
	for (struct record record = { 0 }; job_next(&record);) {
		if (record.type == JOB_ARGUMENT)
			argv[count++] = record.first;
	}
	if (!count)
		argv[0] = default_shell();
	return argv;
}

static _Noreturn void become_program(const struct job_header *job)
{
	char **argv = read_arguments();
	sigset_t none;
	bool missing;

	setpgid(0, 0);
	streams_adopt();
	/* The kernel's own hard limit is too low for perf on many CPUs. */
	setrlimit(RLIMIT_NOFILE, &job->open_files);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execvp(argv[0], argv);

	missing = errno == ENOENT;
	dprintf(STDERR_FILENO, "vmm: cannot run %s: %s\n", argv[0],
		missing && !strchr(argv[0], '/') ? "command not found" : strerror(errno));
	_exit(missing ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

pid_t must_fork(void)
{
	pid_t child = fork();

	if (child < 0)
		fail("the guest cannot start a process: %m\nraise --memory");
	return child;
}

void thread_must_start(const char *name, void *(*main)(void *), void *argument)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, main, argument);
	if (errno)
		fail("the guest cannot start a thread: %m\nraise --memory");
	pthread_setname_np(thread, name);
}

pid_t process_start(const struct job_header *job)
{
	pid_t child;

	setsid();
	streams_create(job);
	/* Before the program can say anything, so that a signal in answer to that reaches it. */
	host_send(MESSAGE_STARTED, 0);
	child = must_fork();
	if (child == 0)
		become_program(job);
	streams_hand_over();
	return child;
}

/* Those that end a job go to all of it, as they do from a terminal or a shell. */
void process_signal(pid_t process, int signal)
{
	bool keyboard = signal == SIGINT || signal == SIGQUIT;

	/* It may not have made its group yet. */
	if (process && (!signal_ends_job(signal) ||
			kill(keyboard ? -streams_foreground(process) : -process, signal) < 0))
		kill(process, signal);
}

int process_watch_signals(void)
{
	sigset_t set;
	int fd;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigaddset(&set, SIGHUP);
	fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (fd < 0)
		fail("the guest's kernel has no signalfd\nbuild it with CONFIG_SIGNALFD");
	/* The child takes the terminal from the background, and keeps what comes before its exec.
	 */
	sigfillset(&set);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return fd;
}

/* We lead the session, so it is we who hear of a terminal that has gone. */
bool process_take_signal(int signals, pid_t process)
{
	struct signalfd_siginfo info;

	if (read(signals, &info, sizeof(info)) < 0)
		return false;
	if (info.ssi_signo == SIGHUP)
		process_signal(process, SIGHUP);
	return info.ssi_signo == SIGCHLD;
}
