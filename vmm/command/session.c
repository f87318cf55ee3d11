// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/session.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* After a signal has ended the program, its output waits this long for a reader. */
#define DRAIN_SECONDS 3

enum session_phase session_phase(struct session *session)
{
	enum session_phase phase;

	pthread_mutex_lock(&session->lock);
	phase = session->phase;
	pthread_mutex_unlock(&session->lock);
	return phase;
}

static void end(struct session *session, enum session_outcome outcome, const struct error *why)
{
	session->owner.end(session->owner.opaque, outcome, why);
}

static void end_if_done(void *opaque)
{
	struct session *session = opaque;
	struct error err = { "" };

	event_clear(session->copy_ended.fd);
	if (session_phase(session) != SESSION_ENDED)
		return;
	for (int port = 0; port < PORT_CONTROL; port++) {
		int ret = session->copies[port] ? stream_copy_result(session->copies[port]) : 0;

		if (ret == -EINPROGRESS && port != PORT_STDIN)
			return;
		/* A terminal that has gone has sent SIGHUP, which says it all. */
		if (ret < 0 && ret != -EINPROGRESS && port != PORT_TERMINAL)
			error_format_code(&err, ret, "cannot %s the command's %s",
					  port == PORT_STDIN ? "read" : "write", port_name(port));
	}
	timer_set(&session->patience, 0);
	end(session, *err.text ? SESSION_FAILED : SESSION_DONE, &err);
}

static void on_patience_over(void *opaque)
{
	struct session *session = opaque;

	timer_set(&session->patience, 0);
	/* On the host, the signal would have found it waiting to write. */
	pthread_mutex_lock(&session->lock);
	session->status = W_EXITCODE(0, session->last_signal);
	pthread_mutex_unlock(&session->lock);
	end(session, session_phase(session) == SESSION_ENDED ? SESSION_DONE : SESSION_UNANSWERED,
	    NULL);
}

/* One that survived a Ctrl-C and ended in its own time is waited for like any other. */
static bool was_told_to_end(const struct session *session)
{
	return session->last_signal == SIGTERM || session->last_signal == SIGHUP ||
	       (session->last_signal && WIFSIGNALED(session->status));
}

static void note_progress(struct session *session, const struct message *message)
{
	pthread_mutex_lock(&session->lock);
	if (message->type == MESSAGE_STARTED && session->phase == SESSION_STARTING) {
		session->phase = SESSION_RUNNING;
	} else if (message->type == MESSAGE_SIGNALLED && session->phase == SESSION_RUNNING) {
		session->awaiting_answer = false;
		timer_set(&session->patience, 0);
	} else if (message->type == MESSAGE_ENDED && session->phase == SESSION_RUNNING) {
		session->phase = SESSION_ENDED;
		session->status = (uint16_t)message->value;
		timer_set(&session->patience,
			  was_told_to_end(session) ? DRAIN_SECONDS * NS_PER_SEC : 0);
		event_signal(session->copy_ended.fd);
	}
	pthread_mutex_unlock(&session->lock);
}

static void on_control(void *opaque)
{
	struct session *session = opaque;
	struct message *message = &session->incoming;
	ssize_t got = recv(session->control.fd, (char *)message + session->incoming_size,
			   sizeof(*message) - session->incoming_size, MSG_DONTWAIT);
	struct error err;

	if (got == 0 || (got < 0 && errno != EAGAIN)) {
		loop_watch(session->loop, &session->control, 0);
		end(session, SESSION_CUT_OFF, NULL);
	}
	session->incoming_size += got > 0 ? (size_t)got : 0;
	if (session->incoming_size < sizeof(*message))
		return;
	session->incoming_size = 0;
	message->text[sizeof(message->text) - 1] = '\0';

	if (message->type == MESSAGE_FAILED) {
		error_format(&err, "%s", message->text);
		end(session, SESSION_FAILED, &err);
	} else if (message->type == MESSAGE_INPUT_OFFSET) {
		session->streams.input_offset = message->value;
	} else {
		note_progress(session, message);
	}
	if (session->owner.take)
		session->owner.take(session->owner.opaque, message);
}

/* A Unix socket takes a message of this size whole, or not at all. */
int session_send(struct session *session, enum message_type type, uint64_t value, struct error *err)
{
	const struct message message = { type, value };

	if (send(session->control.fd, &message, sizeof(message), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return error_errno(err, "cannot reach the guest's init");
	return 0;
}

static int not_started(struct error *err)
{
	return error_set(err, -ESRCH, "the command has not started");
}

int session_signal(struct session *session, enum message_type type, int signal, struct error *err)
{
	int ret = 0;

	if (signal < 1 || signal >= NSIG)
		return error_set(err, -EINVAL, "there is no signal %d", signal);
	pthread_mutex_lock(&session->lock);
	if (session->phase == SESSION_STARTING)
		ret = not_started(err);
	else if (session->phase == SESSION_RUNNING)
		ret = session_send(session, type, (uint32_t)signal, err);
	if (ret == 0 && signal_ends_job(signal)) {
		session->last_signal = signal;
		if (session->phase == SESSION_ENDED)
			timer_set(&session->patience, DRAIN_SECONDS * NS_PER_SEC);
		else if (!session->awaiting_answer)
			timer_set(&session->patience, SESSION_ANSWER_SECONDS * NS_PER_SEC);
		session->awaiting_answer = true;
	}
	pthread_mutex_unlock(&session->lock);
	return ret;
}

int session_resize(struct session *session, unsigned int rows, unsigned int columns,
		   struct error *err)
{
	if (rows > UINT16_MAX || columns > UINT16_MAX)
		return error_set(err, -ERANGE, "a terminal has at most %d rows and columns",
				 UINT16_MAX);
	return session_send(session, MESSAGE_WINDOW, rows << 16 | columns, err);
}

int session_status(struct session *session, struct error *err)
{
	int ret;

	pthread_mutex_lock(&session->lock);
	if (session->phase == SESSION_STARTING)
		ret = not_started(err);
	else if (session->phase == SESSION_RUNNING)
		ret = error_set(err, -EINPROGRESS, "the command has not ended");
	else
		ret = session->status;
	pthread_mutex_unlock(&session->lock);
	return ret;
}

void session_init(struct session *session, struct loop *loop, struct session_owner owner)
{
	*session = (struct session){
		.owner = owner,
		.loop = loop,
		.ports = { [0 ... NR_PORTS - 1] = -1 },
		.null = -1,
		.streams.input = -1,
		.control = { -1, on_control, session },
		.copy_ended = { -1, end_if_done, session },
		.patience = { -1, on_patience_over, session },
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
}

int session_open(struct session *session, const int fds[NR_STREAMS], struct job_header *header,
		 char input[PATH_MAX], struct error *err)
{
	int ret;

	session->control.fd = session->ports[PORT_CONTROL];
	session->copy_ended.fd = event_create(err);
	if (session->copy_ended.fd < 0)
		return session->copy_ended.fd;
	session->null = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (session->null < 0)
		return error_errno(err, "cannot open /dev/null");
	streams_describe(&session->streams, fds, header, input);

	ret = loop_add(session->loop, &session->control, err);
	if (ret == 0)
		ret = loop_add(session->loop, &session->copy_ended, err);
	return ret < 0 ? ret : loop_add_timer(session->loop, &session->patience, err);
}

static int start_copy(struct session *session, int port, struct error *err)
{
	int fd = session->streams.files[port];

	return stream_copy_start(&session->copies[port], fd < 0 ? session->null : fd,
				 session->ports[port], session->streams.directions[port],
				 session->copy_ended.fd, err);
}

/* Stdin is last, so that a failure takes nothing from it. */
int session_start(struct session *session, struct error *err)
{
	int ret = 0;

	for (int port = PORT_TERMINAL; ret == 0 && port >= PORT_STDIN; port--)
		ret = start_copy(session, port, err);
	return ret;
}

void session_stop(struct session *session)
{
	for (int port = 0; port < PORT_CONTROL; port++) {
		stream_copy_stop(session->copies[port]);
		session->copies[port] = NULL;
	}
	streams_release_input(&session->streams);
}

void session_destroy(struct session *session)
{
	session_stop(session);
	for (int port = 0; port < NR_PORTS; port++)
		close_fd(&session->ports[port]);
	close_fd(&session->null);
	close_fd(&session->copy_ended.fd);
	close_fd(&session->patience.fd);
}
