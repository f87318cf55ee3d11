// SPDX-License-Identifier: Apache-2.0
/*
 * PR_SET_PDEATHSIG cannot tie a helper to us: it fires when the creating thread ends, and a helper
 * that changes its user loses it. The lifeline is a pipe of which we hold both ends. Each end asks
 * for SIGKILL in the place of SIGIO, sent to the helper's process group. Whichever end the kernel
 * closes first, that is an event on the other. It takes nothing of the helper.
 */
#include "base/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* A process that is stuck in the kernel, as on a dead file server, outlasts SIGKILL. */
#define REAP_TIMEOUT_MS 5000

/* From the child, whose string literals are where ours are. */
struct failure {
	const char *what;
	int code;
};

static bool is_program(char path[PATH_MAX], const char *directory, size_t length, const char *name)
{
	struct stat status;

	return directory[0] == '/' &&
	       snprintf(path, PATH_MAX, "%.*s/%s", (int)length, directory, name) < PATH_MAX &&
	       stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool helper_find(char path[PATH_MAX], const char *name, const char *const *places)
{
	const char *list = secure_getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin";

	while (*list) {
		size_t length = strcspn(list, ":");

		if (is_program(path, list, length, name))
			return true;
		list += length + (list[length] == ':');
	}
	for (; places && *places; places++) {
		if (is_program(path, *places, strlen(*places), name))
			return true;
	}
	return false;
}

static bool tie(int fd)
{
	return fcntl(fd, F_SETOWN, -getpid()) == 0 && fcntl(fd, F_SETSIG, SIGKILL) == 0 &&
	       fcntl(fd, F_SETFL, O_ASYNC | O_NONBLOCK) == 0;
}

static void close_on_exec_from(int first)
{
	struct rlimit limit;

	/* Before Linux 5.11 it takes a loop. */
	if (close_range((unsigned int)first, ~0U, CLOSE_RANGE_CLOEXEC) == 0 ||
	    getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	for (int fd = first; (rlim_t)fd < limit.rlim_cur; fd++)
		fcntl(fd, F_SETFD, FD_CLOEXEC);
}

static void close_between(unsigned int first, unsigned int last)
{
	struct rlimit limit;

	if (first > last || close_range(first, last, 0) == 0 ||
	    getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	for (unsigned int fd = first; fd <= last && fd < limit.rlim_cur; fd++)
		close((int)fd);
}

/* What an exec would have done. */
static void close_all_but(const int *kept, size_t count)
{
	for (unsigned int first = HELPER_FIRST_FD, next = 0; next != ~0U; first = next + 1) {
		next = ~0U;
		for (size_t i = 0; i < count; i++) {
			if (kept[i] >= (int)first && (unsigned int)kept[i] < next)
				next = (unsigned int)kept[i];
		}
		close_between(first, next - 1);
	}
}

/* Any descriptor, @report too, may be where another belongs, so all move out of the way first. */
static bool place_fds(const struct helper *helper, const struct helper_command *command,
		      int *report)
{
	int count = HELPER_FIRST_FD + (int)command->nr_fds;
	int fds[HELPER_FIRST_FD + HELPER_MAX_FDS], empty[2];
	int moved = fcntl(*report, F_DUPFD_CLOEXEC, count);

	if (moved < 0)
		return false;
	*report = moved;
	if (pipe2(empty, O_CLOEXEC) < 0)
		return false;
	close(empty[1]);
	fds[STDIN_FILENO] = empty[0];
	fds[STDOUT_FILENO] = fds[STDERR_FILENO] = helper->output_pipe[1];
	memcpy(fds + HELPER_FIRST_FD, command->fds, sizeof(command->fds));

	for (int i = 0; i < count; i++) {
		fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count);
		if (fds[i] < 0)
			return false;
	}
	for (int i = 0; i < count; i++) {
		if (dup2(fds[i], i) < 0)
			return false;
	}
	close_on_exec_from(count);
	return true;
}

/* Ignoring a signal first drops one that the terminal sent before the child had left it. */
static void reset_signals(void)
{
	sigset_t none;

	for (int number = 1; number < NSIG; number++) {
		signal(number, SIG_IGN);
		signal(number, SIG_DFL);
	}
	sigemptyset(&none);
	pthread_sigmask(SIG_SETMASK, &none, NULL);
}

/* Returns what has failed. */
static const char *become(const struct helper *helper, const struct helper_command *command,
			  int *report)
{
	const char *failed;

	if (setsid() < 0 || !tie(helper->lifeline[0]) || !tie(helper->lifeline[1]))
		return "cannot tie it to this process";
	reset_signals();
	if (!place_fds(helper, command, report))
		return "cannot pass it its file descriptors";
	failed = command->set_up ? command->set_up(command->opaque) : NULL;
	if (failed)
		return failed;
	if (command->main) {
		close_all_but(command->kept, command->nr_kept);
		_exit(command->main(command->opaque));
	}
	execv(command->path, (char *const *)command->argv);
	return "cannot execute it";
}

/* Like fork(), but it gives a pidfd at once, and runs none of the embedder's handlers. */
static int spawn(struct helper *helper, const struct helper_command *command, int report)
{
	sigset_t all, before;
	long pid;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid = syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, 0L, &helper->pidfd, 0L, 0L);
	if (pid == 0) {
		struct failure failure = { 0 };

		failure.what = become(helper, command, &report);
		failure.code = last_errno();
		_exit(write(report, &failure, sizeof(failure)) < 0 ? 126 : 127);
	}
	pid = pid < 0 ? last_errno() : pid;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return (int)pid;
}

/* Move one read's worth from the pipe to the tail. Needs the lock. */
static bool read_output(struct helper *helper)
{
	char text[sizeof(helper->tail) + 4096];
	size_t size = strlen(helper->tail), kept;
	ssize_t count = read(helper->output_pipe[0], text + size, sizeof(text) - size);

	if (count <= 0)
		return false;
	memcpy(text, helper->tail, size);
	size += (size_t)count;
	kept = min_u64(size, sizeof(helper->tail) - 1);
	/* It may quote the guest, and may end up on a terminal. */
	for (size_t i = 0; i < kept; i++) {
		char c = text[size - kept + i];

		helper->tail[i] = (char)(c >= ' ' && c <= '~' ? c : c == '\n' ? ' ' : '?');
	}
	helper->tail[kept] = '\0';
	return true;
}

static void on_output(void *opaque)
{
	struct helper *helper = opaque;

	pthread_mutex_lock(&helper->lock);
	read_output(helper);
	pthread_mutex_unlock(&helper->lock);
}

static void release(struct helper *helper)
{
	if (helper->loop)
		loop_watch(helper->loop, &helper->output, 0);
	pthread_mutex_lock(&helper->lock);
	for (int i = 0; i < 2; i++) {
		close_fd(&helper->lifeline[i]);
		close_fd(&helper->output_pipe[i]);
	}
	pthread_mutex_unlock(&helper->lock);
}

static int launch(struct helper *helper, const struct helper_command *command, struct error *err)
{
	struct failure failure;
	int report[2], ret;
	ssize_t count;

	if (pipe2(helper->lifeline, O_CLOEXEC) < 0 ||
	    pipe2(helper->output_pipe, O_CLOEXEC | O_NONBLOCK) < 0 || pipe2(report, O_CLOEXEC) < 0)
		return error_errno(err, "cannot create a pipe");
	ret = spawn(helper, command, report[1]);
	close(report[1]);
	count = TEMP_FAILURE_RETRY(read(report[0], &failure, sizeof(failure)));
	close(report[0]);
	if (ret < 0)
		return error_code(err, ret, "cannot create a process");

	helper->pid = ret;
	if (count == sizeof(failure))
		return error_code(err, failure.code, "%s", failure.what);
	helper->output.fd = helper->output_pipe[0];
	helper->loop = command->loop;
	return helper->loop ? loop_add(helper->loop, &helper->output, err) : 0;
}

int helper_start(struct helper *helper, const struct helper_command *command, struct error *err)
{
	int ret;

	*helper = (struct helper){
		.pidfd = -1,
		.lifeline = { -1, -1 },
		.output_pipe = { -1, -1 },
		.output = { -1, on_output, helper },
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	snprintf(helper->name, sizeof(helper->name), "%s", command->argv[0]);
	ret = launch(helper, command, err);
	if (ret == 0)
		return 0;
	if (helper->pid)
		helper_stop(helper);
	else
		release(helper);
	return error_wrap(err, ret, "cannot start %s", command->path);
}

bool helper_wait(const struct helper *helper, int timeout_ms)
{
	uint64_t now = clock_now_ns(), deadline = now + (uint64_t)timeout_ms * NS_PER_MS;
	struct pollfd ended = { helper->pidfd, POLLIN };
	int ret;

	do {
		ret = poll(&ended, 1, (int)((deadline - now) / NS_PER_MS));
	} while (ret < 0 && errno == EINTR && (now = clock_now_ns()) < deadline);
	return ret > 0;
}

void helper_output(struct helper *helper, char *text, size_t size)
{
	size_t length;

	pthread_mutex_lock(&helper->lock);
	/* A pipeful, and no more, however fast it writes */
	for (int i = 0; i < 16 && read_output(helper); i++)
		;
	length = strlen(helper->tail);
	while (length && helper->tail[length - 1] == ' ')
		length--;
	snprintf(text, size, "%.*s", (int)length, helper->tail);
	pthread_mutex_unlock(&helper->lock);
}

void helper_explain(struct helper *helper, struct error *err)
{
	char output[sizeof(helper->tail)];
	siginfo_t info = { 0 };

	/* This fails if the embedder has reaped it, or ignores SIGCHLD. */
	if (waitid(P_PIDFD, (id_t)helper->pidfd, &info, WEXITED | WNOHANG | WNOWAIT) < 0)
		error_format(err, "%s has ended", helper->name);
	else if (!info.si_pid)
		error_format(err, "%s is still running", helper->name);
	else if (info.si_code == CLD_EXITED)
		error_format(err, "%s exited with status %d", helper->name, info.si_status);
	else
		error_format(err, "%s was killed by signal %d", helper->name, info.si_status);
	helper_output(helper, output, sizeof(output));
	if (output[0])
		error_append(err, ": %s", output);
}

void helper_kill(const struct helper *helper)
{
	/* A write cuts the lifeline too, and does so even if a fork of ours holds its ends. */
	if (write(helper->lifeline[1], "", 1) < 0)
		syscall(SYS_pidfd_send_signal, helper->pidfd, SIGKILL, NULL, 0);
}

void helper_stop(struct helper *helper)
{
	siginfo_t info;

	if (!helper->pid)
		return;
	helper_kill(helper);
	helper_wait(helper, REAP_TIMEOUT_MS);
	waitid(P_PIDFD, (id_t)helper->pidfd, &info, WEXITED | WNOHANG);
	release(helper);
	close_fd(&helper->pidfd);
	helper->pid = 0;
}
