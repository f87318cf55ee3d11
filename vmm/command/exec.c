// SPDX-License-Identifier: Apache-2.0
/*
 * The VM's process is in its sandbox, and can start no thread to copy a stream. So it only carries
 * bytes. It hands out a ticket, which is a socket that holds one message with a session's ports,
 * and whoever has the ticket talks to the guest through them.
 */
#include "vmm/command/exec.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/descriptors.h"
#include "vmm/command/job.h"
#include "vmm/command/session.h"
#include "vmm/vm.h"

struct ticket {
	char version[64];
};

struct vmm_exec {
	struct loop loop;
	struct session session;
	int result; /* of vmm_exec_wait(), or -EINPROGRESS */
	struct error error;
};

/* The VM may have been started by another release. */
static struct ticket own_ticket(void)
{
	struct ticket ticket = { "" };

	snprintf(ticket.version, sizeof(ticket.version), "%s (protocol %d)", VMM_VERSION,
		 PROTOCOL_VERSION);
	return ticket;
}

int exec_issue_ticket(struct mux *mux, struct error *err)
{
	struct ticket ticket = own_ticket();
	int ends[2], ports[NR_PORTS], ret;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return error_errno(err, "cannot create a socket pair");
	ret = mux_open(mux, ports, err);
	if (ret == 0) {
		struct iovec message = { &ticket, sizeof(ticket) };

		if (descriptors_send(ends[0], &message, 1, ports, NR_PORTS) < 0)
			ret = error_errno(err, "cannot pass the command's sockets on");
		for (int port = 0; port < NR_PORTS; port++)
			close(ports[port]);
	}
	close(ends[0]);
	if (ret < 0)
		close(ends[1]);
	return ret < 0 ? ret : ends[1];
}

static int redeem_ticket(int fd, int ports[NR_PORTS], struct error *err)
{
	struct ticket ticket = { "" }, own = own_ticket();
	ssize_t got = descriptors_receive(fd, &ticket, sizeof(ticket), ports, NR_PORTS);

	if (got == sizeof(ticket) && memcmp(&ticket, &own, sizeof(own)) != 0)
		return error_set(err, -EPROTO,
				 "the VM is run by vmm %.63s, and this is %s\n"
				 "use the vmm that started it",
				 ticket.version, own.version);
	if (got != sizeof(ticket) || ports[PORT_CONTROL] < 0)
		return error_set(err, -EBADF,
				 "the command's sockets did not come with its ticket\n"
				 "use each ticket once, and see that ulimit -n leaves room");
	return 0;
}

/* The guest keeps the control port open until we close it. If not, output may be missing. */
static bool is_cut_off(const struct session *session)
{
	struct pollfd control = { session->ports[PORT_CONTROL], 0, 0 };

	return poll(&control, 1, 0) > 0;
}

static int explain_cut(struct vmm_exec *exec)
{
	static const char *const stages[] = {
		[SESSION_STARTING] = "the command started",
		[SESSION_RUNNING] = "the command ended",
		[SESSION_ENDED] = "all of the command's output was read",
	};

	return error_set(&exec->error, -ECONNRESET,
			 "the guest stopped, or ended its processes, before %s\n"
			 "keep the guest's own command running for longer",
			 stages[session_phase(&exec->session)]);
}

static void on_end(void *opaque, enum session_outcome outcome, const struct error *why)
{
	struct vmm_exec *exec = opaque;

	if (exec->result != -EINPROGRESS)
		return;
	if (outcome == SESSION_FAILED)
		exec->result = error_set(&exec->error, -EIO, "%s", why->text);
	else if (outcome == SESSION_UNANSWERED)
		exec->result = error_set(&exec->error, -EIO,
					 "the guest did not take a signal within %d s\n"
					 "it may be paused, or its kernel may hang",
					 SESSION_ANSWER_SECONDS);
	else if (outcome == SESSION_CUT_OFF || is_cut_off(&exec->session))
		exec->result = explain_cut(exec);
	else
		exec->result = session_status(&exec->session, &exec->error);
}

static int send_job(struct vmm_exec *exec, const struct init_job *job, struct error *err)
{
	struct pollfd control = { exec->session.ports[PORT_CONTROL], POLLOUT, 0 };

	for (size_t done = 0; done < job->size; poll(&control, 1, done < job->size ? -1 : 0)) {
		ssize_t sent = send(control.fd, job->bytes + done, job->size - done, MSG_NOSIGNAL);

		if (sent < 0 && errno != EAGAIN) {
			int ret = explain_cut(exec);

			*err = exec->error;
			return ret;
		}
		done += sent > 0 ? (size_t)sent : 0;
	}
	return 0;
}

static int check_variables(const char *const *env, struct error *err)
{
	for (; env && *env; env++) {
		if (!**env || **env == '=')
			return error_set(
				err, -EINVAL,
				"--env: the variable has no name\nwrite NAME=VALUE, or NAME");
	}
	return 0;
}

static int start(struct vmm_exec *exec, const char *const *argv, const char *const *env,
		 const int streams[NR_STREAMS], struct error *err)
{
	struct init_job job = { 0 };
	/* The guest caches the host's files, so it could find an older one under stdin's name. */
	int ret = session_open(&exec->session, streams, &job.header, NULL, err);

	if (ret == 0)
		ret = init_job_begin(&job, err);
	if (ret < 0)
		return ret;
	init_job_pass_terminal(&job);
	for (; env && *env; env++)
		init_job_pass_variable(&job, *env);
	for (; argv && *argv; argv++)
		init_job_add(&job, JOB_ARGUMENT, *argv, NULL);

	ret = init_job_finish(&job, err);
	if (ret == 0)
		ret = send_job(exec, &job, err);
	free(job.bytes);
	return ret < 0 ? ret : session_start(&exec->session, err);
}

int vmm_exec_create(struct vmm_exec **result, int ticket, const char *const *argv,
		    const char *const *env, const int streams[3])
{
	struct vmm_exec *exec = malloc(sizeof(*exec));
	struct error *err = api_error();
	int ret;

	*result = NULL;
	if (!exec)
		return error_no_memory(err);
	exec->result = -EINPROGRESS;
	session_init(&exec->session, &exec->loop, (struct session_owner){ NULL, on_end, exec });
	ret = loop_create(&exec->loop, err);
	if (ret == 0)
		ret = check_variables(env, err);
	if (ret == 0)
		ret = redeem_ticket(ticket, exec->session.ports, err);
	if (ret == 0)
		ret = start(exec, argv, env, streams, err);
	if (ret < 0)
		vmm_exec_destroy(exec);
	else
		*result = exec;
	return ret;
}

int vmm_exec_fd(const struct vmm_exec *exec)
{
	return exec->loop.epoll_fd;
}

int vmm_exec_wait(struct vmm_exec *exec, int timeout_ms)
{
	uint64_t deadline_ns = clock_now_ns() + (uint64_t)timeout_ms * NS_PER_MS;

	for (int left_ms = timeout_ms; exec->result == -EINPROGRESS;) {
		int ret = loop_dispatch(&exec->loop, left_ms, api_error());
		uint64_t now_ns = clock_now_ns();

		if (ret < 0)
			return ret;
		if (timeout_ms < 0 || exec->result != -EINPROGRESS)
			continue;
		if (now_ns >= deadline_ns)
			return error_set(api_error(), -ETIMEDOUT, "the command has not ended");
		left_ms = (int)((deadline_ns - now_ns + NS_PER_MS - 1) / NS_PER_MS);
	}
	session_stop(&exec->session);
	if (exec->result < 0)
		*api_error() = exec->error;
	return exec->result;
}

int vmm_exec_signal(struct vmm_exec *exec, int signal)
{
	if (!signal)
		return session_status(&exec->session, api_error()) == -ESRCH ? -ESRCH : 0;
	return session_signal(&exec->session, MESSAGE_SIGNAL, signal, api_error());
}

int vmm_exec_resize(struct vmm_exec *exec, unsigned int rows, unsigned int columns)
{
	return session_resize(&exec->session, rows, columns, api_error());
}

void vmm_exec_destroy(struct vmm_exec *exec)
{
	if (!exec)
		return;
	session_destroy(&exec->session);
	loop_destroy(&exec->loop);
	free(exec);
}
