// SPDX-License-Identifier: Apache-2.0
#include "vmm/profiler/events/handover.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "vmm/profiler/confine.h"

#define MAX_THREADS 4096

struct child {
	const struct event_plan *plan;
	int control, analyzer;
};

struct outcome {
	int code;
	struct error why;
};

/* A message for each vCPU follows the source itself. It carries the event, and SPE's gate. */
union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(2 * sizeof(int))];
};

static bool send_vcpu(int socket, const struct vcpu_event *vcpu)
{
	const int fds[] = { vcpu->fd, vcpu->gate };
	const size_t size = vcpu->gate < 0 ? sizeof(fds[0]) : sizeof(fds);
	union rights rights = { .header = { .cmsg_len = CMSG_LEN(size),
					    .cmsg_level = SOL_SOCKET,
					    .cmsg_type = SCM_RIGHTS } };
	const struct msghdr message = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
					.msg_iovlen = 1,
					.msg_control = &rights,
					.msg_controllen = CMSG_SPACE(size) };

	memcpy(CMSG_DATA(&rights.header), fds, size);
	return sendmsg(socket, &message, MSG_NOSIGNAL) > 0;
}

static bool receive_vcpu(int socket, struct vcpu_event *vcpu)
{
	union rights rights = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = sizeof(rights) };
	int fds[] = { -1, -1 };

	if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) > 0 && rights.header.cmsg_len > CMSG_LEN(0))
		memcpy(fds, CMSG_DATA(&rights.header),
		       min_u64(rights.header.cmsg_len - CMSG_LEN(0), sizeof(fds)));
	*vcpu = (struct vcpu_event){ fds[0], fds[1] };
	return vcpu->fd >= 0 && !(message.msg_flags & MSG_CTRUNC);
}

int event_source_receive(struct event_source *source, int socket, struct error *err)
{
	struct event_source sent;
	int ret = 0;

	if (recv(socket, &sent, sizeof(sent), MSG_DONTWAIT) != sizeof(sent))
		return 0;
	*source = sent;
	source->nr_vcpus = 0;
	source->vcpus = calloc(sent.nr_vcpus, sizeof(*source->vcpus));
	if (!source->vcpus)
		return error_no_memory(err);
	while (ret == 0 && source->nr_vcpus < sent.nr_vcpus) {
		if (!receive_vcpu(socket, &source->vcpus[source->nr_vcpus++]))
			ret = error_set(err, -EMFILE,
					"cannot take over the events\nraise ulimit -Hn");
	}
	ret = ret ?: event_source_map(source, err);
	return ret ?: 1;
}

static int run_opener(const void *opaque)
{
	const struct child *child = opaque;
	const struct event_plan *plan = child->plan;
	struct outcome outcome = { 0 };
	struct event_source source;
	pid_t threads[MAX_THREADS];
	struct rlimit files;
	ssize_t size;
	bool is_sent;

	prctl(PR_SET_NAME, "vmm-events");
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	size = recv(child->control, threads, sizeof(threads), 0);
	if (size < (ssize_t)sizeof(*threads))
		return 1;
	outcome.code = event_source_open(&source, plan->event, plan->hertz, threads,
					 (size_t)size / sizeof(*threads), &outcome.why);
	outcome.code = outcome.code ?: confine_privileges(plan->user, &outcome.why);
	/* Once this has been sent, the analyzer waits for the rest before it counts a sample. */
	is_sent = outcome.code == 0 &&
		  send(child->analyzer, &source, sizeof(source), MSG_NOSIGNAL) > 0;
	if (is_sent)
		event_source_start(&source);
	send(child->control, &outcome, sizeof(outcome), MSG_NOSIGNAL);
	for (size_t i = 0; is_sent && i < source.nr_vcpus; i++)
		is_sent = send_vcpu(child->analyzer, &source.vcpus[i]);
	/*
	 * Linux asks for the right to lock a buffer only at its first mapping. So ours stay until
	 * the analyzer has made its own, and has closed the socket.
	 */
	return is_sent ? (int)recv(child->analyzer, &(char){ 0 }, 1, 0) : 1;
}

static int spawn(struct event_opener *opener, const struct child *child, struct error *err)
{
	static const char name[] = "the profiler's event opener";
	const int kept[] = { child->control, child->analyzer };
	const struct helper_command command = {
		name,	      (const char *[]){ name, NULL }, .opaque = child, .main = run_opener,
		.kept = kept, .nr_kept = ARRAY_SIZE(kept)
	};

	return helper_start(&opener->process, &command, err);
}

int event_opener_start(struct event_opener *opener, const struct event_plan *plan,
		       struct error *err)
{
	int control[2] = { -1, -1 }, events[2] = { -1, -1 }, ret;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, events) < 0)
		ret = error_errno(err, "cannot create a socket for the profiler");
	else
		ret = spawn(opener, &(struct child){ plan, control[1], events[1] }, err);
	if (ret == 0) {
		opener->control = take_fd(&control[0]);
		ret = take_fd(&events[0]);
	}
	for (size_t i = 0; i < 2; i++) {
		close_fd(&control[i]);
		close_fd(&events[i]);
	}
	return ret;
}

int event_opener_open(struct event_opener *opener, const pid_t *threads, size_t nr_vcpus,
		      struct error *err)
{
	struct outcome outcome;

	if (nr_vcpus > MAX_THREADS)
		return error_set(err, -E2BIG, "the VM has more than %d vCPUs\nuse the timer",
				 MAX_THREADS);
	if (send(opener->control, threads, nr_vcpus * sizeof(*threads), MSG_NOSIGNAL) < 0 ||
	    TEMP_FAILURE_RETRY(recv(opener->control, &outcome, sizeof(outcome), 0)) !=
		    sizeof(outcome)) {
		helper_explain(&opener->process, err);
		return error_wrap(err, -EPIPE, "cannot open the events");
	}
	*err = outcome.why;
	return outcome.code;
}

void event_opener_stop(struct event_opener *opener)
{
	if (opener->process.pid)
		close_fd(&opener->control);
	helper_stop(&opener->process);
}
