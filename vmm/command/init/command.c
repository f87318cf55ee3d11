// SPDX-License-Identifier: Apache-2.0
/*
 * Runs the command and serves the host. When the command has ended, or its time is up, every
 * process gets SIGTERM and --grace to finish its files in, since perf's are useless until it has.
 * Then the files are saved for the last time.
 */
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/loop.h"
#include "vmm/command/init/init.h"

#define NEVER UINT64_MAX

static pid_t command;
static int command_status;
static bool has_finished;
/* When to kill what is left: 0 until it has been asked to end, and NEVER once it is killed */
static uint64_t deadline_ns;

static void ask_all_to_end(const struct job_header *job)
{
	if (deadline_ns)
		return;
	deadline_ns = clock_now_ns() + min_u64(job->grace_ns, INT64_MAX);
	exec_refuse_more();
	kill(-1, SIGTERM);
	kill(-1, SIGCONT);
}

/* Returns how many milliseconds poll() may wait. */
static int enforce_deadline(void)
{
	uint64_t now = clock_now_ns();

	if (!deadline_ns || deadline_ns == NEVER)
		return -1;
	if (now < deadline_ns)
		return (int)min_u64((deadline_ns - now) / NS_PER_MS + 1, INT32_MAX);
	deadline_ns = NEVER;
	kill(-1, SIGKILL);
	return -1;
}

static void finish(void)
{
	has_finished = true;
	deadline_ns = NEVER;
	kill(-1, SIGKILL);
	streams_release();
	keeper_finish(command_status);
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
		}
	}
	/* A process that outlasts SIGKILL must not keep the files from being saved. */
	if (!command && !has_finished && (child < 0 || deadline_ns == NEVER))
		finish();
}

static void obey_host(const struct job_header *job)
{
	struct message message;

	if (host_receive(&message) <= 0)
		return;
	if (message.type == MESSAGE_WINDOW) {
		streams_resize((uint32_t)message.value);
		return;
	}
	if (message.type == MESSAGE_SYNC) {
		keeper_sync(message.value);
		return;
	}
	if (message.type == MESSAGE_TIME_OUT)
		ask_all_to_end(job);
	else
		process_signal(command, (int)message.value);
	host_send(MESSAGE_SIGNALLED, 0);
}

void command_run(const struct job_header *job)
{
	enum {
		SIGNALS,
		CONTROL,
		RELAYS
	};
	struct pollfd fds[RELAYS + NR_RELAY_FDS] = {
		[SIGNALS] = { process_watch_signals(), POLLIN, 0 },
		[CONTROL] = { ports[PORT_CONTROL], POLLIN, 0 },
	};
	const char *directory = job_find(JOB_DIRECTORY);

	if (chdir(directory) < 0)
		fail("the guest cannot enter %s: %m\nrun vmm in another directory", directory);
	umask(job->umask);
	out_begin();
	command = process_start(job);
	keeper_start(job);
	if (job->exec)
		exec_serve();

	for (;;) {
		int timeout_ms = enforce_deadline();

		if (deadline_ns == NEVER && !has_finished)
			reap(job);
		streams_watch(fds + RELAYS);
		if (poll(fds, ARRAY_SIZE(fds), timeout_ms) < 0)
			continue;
		/* A new window size goes before the keys that were typed after it. */
		if (fds[CONTROL].revents)
			obey_host(job);
		streams_copy(fds + RELAYS);
		if (fds[SIGNALS].revents && process_take_signal(fds[SIGNALS].fd, command))
			reap(job);
	}
}
