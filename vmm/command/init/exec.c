// SPDX-License-Identifier: Apache-2.0
/*
 * The guest's side of `vmm exec`. A thread of init runs the mux, and starts this program anew for
 * each session. That process does for its one command what init does for COMMAND, with sockets for
 * its ports. It has a session of its own, and so can have its own terminal.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "vmm/command/init/init.h"
#include "vmm/command/init/mux.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_refusing;

/* Its arguments are the numbers of its ports. If it cannot start, the host sees those close. */
static void start_session(int sockets[NR_PORTS])
{
	char name[] = EXEC_NAME, numbers[NR_PORTS][16], *argv[1 + NR_PORTS + 1] = { name };
	posix_spawn_file_actions_t actions;
	int ret = posix_spawn_file_actions_init(&actions);
	pid_t child;

	for (int port = 0; port < NR_PORTS; port++) {
		argv[1 + port] = numbers[port];
		snprintf(numbers[port], sizeof(numbers[port]), "%d", sockets[port]);
		ret |= posix_spawn_file_actions_adddup2(&actions, sockets[port], sockets[port]);
	}
	pthread_mutex_lock(&lock);
	if (ret == 0 && !is_refusing)
		posix_spawn(&child, "/proc/self/exe", &actions, NULL, argv, environ);
	pthread_mutex_unlock(&lock);
	posix_spawn_file_actions_destroy(&actions);
	for (int port = 0; port < NR_PORTS; port++)
		close(sockets[port]);
}

static void *serve_main(void *unused)
{
	int link = host_open_port(PORT_EXEC);
	struct mux *mux = NULL;
	struct error err;
	struct loop loop;
	int ret = loop_create(&loop, &err);

	if (ret == 0)
		ret = mux_create(&mux, &loop, link, start_session, &err);
	while (ret == 0)
		ret = loop_dispatch(&loop, -1, &err);
	warning("the guest cannot serve vmm exec: %s\nits kernel needs CONFIG_EPOLL", err.text);
	close(link);
	return NULL;
}

void exec_serve(void)
{
	thread_must_start("vmm-mux", serve_main, NULL);
}

void exec_refuse_more(void)
{
	pthread_mutex_lock(&lock);
	is_refusing = true;
	pthread_mutex_unlock(&lock);
}

struct session {
	pid_t command;
	int status;
	bool has_exited, was_told_to_end, has_reported;
};

/* Once the command has exited, only its group can still hold the output open. */
static void pass_signal(const struct session *session, int signal)
{
	if (!session->has_exited)
		process_signal(session->command, signal);
	else if (signal_ends_job(signal))
		kill(-session->command, signal);
}

static void obey_host(struct session *session)
{
	struct message message;
	int ret = host_receive(&message);

	if (ret < 0) {
		if (!session->has_reported)
			pass_signal(session, SIGHUP);
		_exit(0);
	}
	if (ret && message.type == MESSAGE_WINDOW) {
		streams_resize((uint32_t)message.value);
	} else if (ret) {
		pass_signal(session, (int)message.value);
		session->was_told_to_end |= signal_ends_job((int)message.value);
		host_send(MESSAGE_SIGNALLED, 0);
	}
}

static void reap(struct session *session)
{
	if (session->has_exited || waitpid(session->command, &session->status, WNOHANG) <= 0)
		return;
	session->has_exited = true;
	streams_release();
	streams_hang_up();
}

/* As with ssh, what the command leaves behind runs on, and a pipe that it holds is waited for. */
static void report_if_ended(struct session *session)
{
	if (session->has_reported || !session->has_exited ||
	    !(session->was_told_to_end || streams_are_drained()))
		return;
	session->has_reported = true;
	host_send(MESSAGE_ENDED, (uint32_t)session->status);
}

/* It lasts until the host has read all output and hangs up, so that init waits for that too. */
void exec_run(char **argv)
{
	enum {
		SIGNALS,
		CONTROL,
		RELAYS
	};
	struct pollfd fds[RELAYS + NR_RELAY_FDS] = { 0 };
	struct session session = { 0 };
	const struct job_header *job;

	prctl(PR_SET_NAME, EXEC_NAME);
	for (int port = 0; port < NR_PORTS; port++) {
		ports[port] = (int)strtol(argv[port], NULL, 10);
		fcntl(ports[port], F_SETFD, FD_CLOEXEC);
	}
	fds[SIGNALS] = (struct pollfd){ process_watch_signals(), POLLIN, 0 };
	fds[CONTROL] = (struct pollfd){ ports[PORT_CONTROL], POLLIN, 0 };
	job = job_receive(ports[PORT_CONTROL]);
	job_set_variables();
	session.command = process_start(job);

	for (;;) {
		streams_watch(fds + RELAYS);
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
			continue;
		if (fds[CONTROL].revents)
			obey_host(&session);
		streams_copy(fds + RELAYS);
		if (fds[SIGNALS].revents &&
		    process_take_signal(fds[SIGNALS].fd, session.has_exited ? 0 : session.command))
			reap(&session);
		report_if_ended(&session);
	}
}
