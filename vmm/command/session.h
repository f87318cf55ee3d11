/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The host's side of one program in the guest, be it COMMAND or that of a `vmm exec`: its streams,
 * signals and status. Threads copy the streams, and an event loop serves the control port.
 */
#ifndef VMM_COMMAND_SESSION_H
#define VMM_COMMAND_SESSION_H

#include <pthread.h>

#include "base/loop.h"
#include "vmm/command/streams.h"

/* After a signal that ends jobs, the guest has this long to say that it has passed it on. */
#define SESSION_ANSWER_SECONDS 20

enum session_phase {
	SESSION_STARTING,
	SESSION_RUNNING,
	SESSION_ENDED, /* the program has; its output may still be on its way */
};

enum session_outcome {
	SESSION_DONE, /* its output is written, or a signal has ended the wait for a reader */
	SESSION_FAILED,
	SESSION_UNANSWERED,
	SESSION_CUT_OFF, /* the control port has closed */
};

/* These are called on the loop's thread. */
struct session_owner {
	/* Each message, once the session has taken what concerns it. This may be NULL. */
	void (*take)(void *opaque, const struct message *message);
	/* @why is for SESSION_FAILED. More calls may follow the first. */
	void (*end)(void *opaque, enum session_outcome outcome, const struct error *why);
	void *opaque;
};

struct session {
	struct session_owner owner;
	struct loop *loop;
	int ports[NR_PORTS]; /* the owner fills them before session_open() */
	int null;	     /* /dev/null, opened before the sandbox forbids that */
	struct command_streams streams;
	struct stream_copy *copies[PORT_CONTROL];
	struct loop_source control, copy_ended, patience;

	/* The loop's own */
	struct message incoming;
	size_t incoming_size;

	pthread_mutex_t lock;
	enum session_phase phase;
	int status;
	int last_signal; /* of those that end jobs */
	bool awaiting_answer;
};

/* After this, session_destroy() undoes whatever follows. */
void session_init(struct session *session, struct loop *loop, struct session_owner owner);
/* Join the loop, and fill @header and @input as streams_describe() does. */
int session_open(struct session *session, const int fds[NR_STREAMS], struct job_header *header,
		 char input[PATH_MAX], struct error *err);
/* Start copying the streams. */
int session_start(struct session *session, struct error *err);
/* Nothing more will come: pass on what output there is room for. */
void session_stop(struct session *session);
void session_destroy(struct session *session);

/* The rest may be called from any thread. */
enum session_phase session_phase(struct session *session);
int session_send(struct session *session, enum message_type type, uint64_t value,
		 struct error *err);
/* Send MESSAGE_SIGNAL or MESSAGE_TIME_OUT, and expect an answer if @signal ends jobs. */
int session_signal(struct session *session, enum message_type type, int signal, struct error *err);
int session_resize(struct session *session, unsigned int rows, unsigned int columns,
		   struct error *err);
/* As vmm_get_command_status() */
int session_status(struct session *session, struct error *err);

#endif
