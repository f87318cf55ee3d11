// SPDX-License-Identifier: Apache-2.0
/*
 * Each port of the console is a socket pair. Threads copy the streams' ends, and the event loop the
 * control port's. The guest does not power off: when the command has ended and every copy has
 * written its last byte, we stop it. So no output can be cut short.
 */
#include "vmm/command/command.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "devices/virtio/console.h"
#include "vmm/command/stream_copy.h"
#include "vmm/command/streams.h"
#include "vmm/vm.h"

#define MAX_WARNINGS 8
/* After a signal that ends jobs: for the guest to take it, and then for a reader of its output */
#define ANSWER_SECONDS 20
#define DRAIN_SECONDS  3
/* After --timeout and --grace: for saving the files, which can fill half of RAM */
#define SAVE_SECONDS	    60
#define SAVE_RAM_PER_SECOND (8 * MiB)

enum phase {
	BOOTING,
	RUNNING,
	ENDED,
};

struct command {
	struct vmm *vm;
	int null; /* /dev/null, opened before the sandbox forbids that */
	int device_ends[NR_PORTS], our_ends[NR_PORTS];
	struct command_streams streams;
	struct command_out out;
	struct stream_copy *copies[PORT_CONTROL];
	struct loop_source control, copy_ended, patience, last_call;

	/* The loop's own */
	struct message incoming;
	size_t incoming_size;
	unsigned int nr_warnings;
	bool unsaved, timed_out;
	char profile[sizeof((struct message){ 0 }.text)]; /* fixed once the command has ended */

	pthread_mutex_t lock;
	enum phase phase;
	int status;
	int last_signal; /* of those that end jobs */
	bool awaiting_answer;
	bool has_kept;
};

static const char *const port_names[NR_PORTS] = { "stdin", "stdout", "stderr", "terminal",
						  "control" };

static enum phase get_phase(struct command *command)
{
	enum phase phase;

	pthread_mutex_lock(&command->lock);
	phase = command->phase;
	pthread_mutex_unlock(&command->lock);
	return phase;
}

static void stop_normally(struct command *command)
{
	vm_request_stop(command->vm, command->timed_out ? VMM_STOP_TIMEOUT : VMM_STOP_POWEROFF,
			NULL);
}

static void stop_if_done(void *opaque)
{
	struct command *command = opaque;
	struct error err = { "" };

	event_clear(command->copy_ended.fd);
	if (get_phase(command) != ENDED)
		return;
	for (int port = 0; port < PORT_CONTROL; port++) {
		int ret = command->copies[port] ? stream_copy_result(command->copies[port]) : 0;

		if (ret == -EINPROGRESS && port != PORT_STDIN)
			return;
		/* A terminal that has gone has sent SIGHUP, which says it all. */
		if (ret < 0 && ret != -EINPROGRESS && port != PORT_TERMINAL)
			error_format_code(&err, ret, "cannot %s the command's %s",
					  port == PORT_STDIN ? "read" : "write", port_names[port]);
	}
	if (command->unsaved)
		error_format(&err, "not all of the command's files could be kept\n"
				   "give --out a directory whose file system has room");
	if (*err.text)
		vm_request_stop(command->vm, VMM_STOP_ERROR, &err);
	else
		stop_normally(command);
}

static void on_last_call(void *opaque)
{
	struct command *command = opaque;

	if (run_state_is_stopping(&command->vm->run))
		return;
	if (get_phase(command) != ENDED)
		log_warning(&command->vm->log,
			    "the guest has not saved its files in time, so its power is cut\n"
			    "its kernel may hang; --console FILE shows what it says");
	vm_request_stop(command->vm, VMM_STOP_TIMEOUT, NULL);
}

static void on_patience_over(void *opaque)
{
	struct command *command = opaque;
	struct error err;

	if (run_state_is_stopping(&command->vm->run))
		return;
	/* On the host, the signal would have found it waiting to write. */
	pthread_mutex_lock(&command->lock);
	command->status = W_EXITCODE(0, command->last_signal);
	pthread_mutex_unlock(&command->lock);
	error_format(&err,
		     "the guest did not take a signal within %d s, so its power was cut\n"
		     "its kernel may hang; --console FILE shows what it says",
		     ANSWER_SECONDS);
	if (command->timed_out)
		on_last_call(command);
	else if (get_phase(command) == ENDED)
		stop_normally(command);
	else
		vm_request_stop(command->vm, VMM_STOP_ERROR, &err);
}

/* One that survived a Ctrl-C and ended in its own time is waited for like any other. */
static bool was_told_to_end(const struct command *command)
{
	return command->last_signal == SIGTERM || command->last_signal == SIGHUP ||
	       (command->last_signal && WIFSIGNALED(command->status));
}

static void note_progress(struct command *command, const struct message *message)
{
	pthread_mutex_lock(&command->lock);
	if (message->type == MESSAGE_STARTED && command->phase == BOOTING) {
		command->phase = RUNNING;
	} else if (message->type == MESSAGE_SIGNALLED && command->phase == RUNNING) {
		command->awaiting_answer = false;
		timer_set(&command->patience, 0);
	} else if (message->type == MESSAGE_KEPT) {
		command->has_kept = command->out.work == WORK_KEPT;
	} else if (message->type == MESSAGE_ENDED && command->phase == RUNNING) {
		command->phase = ENDED;
		command->status = (uint16_t)message->value;
		timer_set(&command->patience,
			  was_told_to_end(command) ? DRAIN_SECONDS * NS_PER_SEC : 0);
		event_signal(command->copy_ended.fd);
	}
	pthread_mutex_unlock(&command->lock);
}

static void on_control(void *opaque)
{
	struct command *command = opaque;
	struct message *message = &command->incoming;
	ssize_t got = recv(command->control.fd, (char *)message + command->incoming_size,
			   sizeof(*message) - command->incoming_size, MSG_DONTWAIT);
	struct error err;

	if (got == 0 || (got < 0 && errno != EAGAIN))
		loop_watch(&command->vm->loop, &command->control, 0);
	command->incoming_size += got > 0 ? (size_t)got : 0;
	if (command->incoming_size < sizeof(*message))
		return;
	command->incoming_size = 0;
	message->text[sizeof(message->text) - 1] = '\0';

	if (message->type == MESSAGE_FAILED) {
		error_format(&err, "%s", message->text);
		vm_request_stop(command->vm, VMM_STOP_ERROR, &err);
	} else if (message->type == MESSAGE_WARNING && command->nr_warnings < MAX_WARNINGS) {
		command->nr_warnings++;
		log_warning(&command->vm->log, "%s", message->text);
	} else if (message->type == MESSAGE_UNSAVED) {
		command->unsaved = true;
	} else if (message->type == MESSAGE_PROFILE && get_phase(command) == RUNNING) {
		memcpy(command->profile, message->text, sizeof(command->profile));
	} else if (message->type == MESSAGE_INPUT_OFFSET) {
		streams_set_input_offset(&command->streams, message->value);
	} else {
		note_progress(command, message);
	}
}

/* A Unix socket takes a message of this size whole, or not at all. */
static int send_message(struct command *command, enum message_type type, uint32_t value,
			struct error *err)
{
	const struct message message = { type, value };

	if (send(command->control.fd, &message, sizeof(message), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return error_errno(err, "cannot reach the guest's init");
	return 0;
}

static int not_started(struct error *err)
{
	return error_set(err, -ESRCH, "the command has not started");
}

static int send_signal(struct command *command, enum message_type type, int signal,
		       struct error *err)
{
	int ret = 0;

	pthread_mutex_lock(&command->lock);
	if (command->phase == BOOTING)
		ret = not_started(err);
	else if (command->phase == RUNNING)
		ret = send_message(command, type, (uint32_t)signal, err);
	if (ret == 0 && signal_ends_job(signal)) {
		command->last_signal = signal;
		if (command->phase == ENDED)
			timer_set(&command->patience, DRAIN_SECONDS * NS_PER_SEC);
		else if (!command->awaiting_answer)
			timer_set(&command->patience, ANSWER_SECONDS * NS_PER_SEC);
		command->awaiting_answer = true;
	}
	pthread_mutex_unlock(&command->lock);
	return ret;
}

int command_signal(struct command *command, int signal, struct error *err)
{
	if (signal < 1 || signal >= NSIG)
		return error_set(err, -EINVAL, "there is no signal %d", signal);
	return send_signal(command, MESSAGE_SIGNAL, signal, err);
}

bool command_time_out(struct command *command)
{
	struct error unused;
	uint64_t seconds;
	struct vmm *vm;

	if (!command || send_signal(command, MESSAGE_TIME_OUT, SIGTERM, &unused) < 0)
		return false;
	vm = command->vm;
	command->timed_out = true;
	seconds = SAVE_SECONDS + vm->machine.memory.size / SAVE_RAM_PER_SECOND;
	timer_set(&command->last_call,
		  min_u64(vm->config.grace_ns, INT64_MAX) + seconds * NS_PER_SEC);
	/* A paused guest could save nothing. */
	if (run_state_is_paused(&vm->run))
		run_state_resume(&vm->run, &unused);
	return true;
}

int command_resize(struct command *command, unsigned int rows, unsigned int columns,
		   struct error *err)
{
	if (rows > UINT16_MAX || columns > UINT16_MAX)
		return error_set(err, -ERANGE, "a terminal has at most %d rows and columns",
				 UINT16_MAX);
	return send_message(command, MESSAGE_WINDOW, rows << 16 | columns, err);
}

int command_status(struct command *command, struct error *err)
{
	int ret;

	pthread_mutex_lock(&command->lock);
	if (command->phase == BOOTING)
		ret = not_started(err);
	else if (command->phase == RUNNING)
		ret = error_set(err, -EINPROGRESS, "the command has not ended");
	else
		ret = command->status;
	pthread_mutex_unlock(&command->lock);
	return ret;
}

struct command_out *command_out(struct command *command)
{
	return &command->out;
}

const char *command_kept_directory(struct command *command)
{
	bool has_kept;

	pthread_mutex_lock(&command->lock);
	has_kept = command->has_kept;
	pthread_mutex_unlock(&command->lock);
	return has_kept ? command->out.name : NULL;
}

const char *command_kept_profile(struct command *command)
{
	return get_phase(command) == ENDED && *command->profile ? command->profile : NULL;
}

static int add_console(struct command *command, struct error *err)
{
	struct console_port_config ports[NR_PORTS];
	struct virtio_device **device;

	for (int port = 0; port < NR_PORTS; port++) {
		int ends[2];

		if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
			return error_errno(err, "cannot create a socket pair");
		command->device_ends[port] = ends[0];
		command->our_ends[port] = ends[1];
		ports[port] = (struct console_port_config){ port_names[port], ends[0] };
	}
	command->control.fd = command->our_ends[PORT_CONTROL];
	device = vm_new_device(command->vm, err);
	if (!device)
		return -ENOSPC;
	return virtio_console_create(device, &command->vm->machine.host, ports, NR_PORTS, err);
}

int command_create(struct vmm *vm, struct job_header *header, char input[PATH_MAX],
		   struct error *err)
{
	struct command *command = malloc(sizeof(*command));
	int ret;

	if (!command)
		return error_no_memory(err);
	*command = (struct command){
		.vm = vm,
		.null = -1,
		.device_ends = { [0 ... NR_PORTS - 1] = -1 },
		.our_ends = { [0 ... NR_PORTS - 1] = -1 },
		.control = { -1, on_control, command },
		.copy_ended = { event_create(err), stop_if_done, command },
		.patience = { -1, on_patience_over, command },
		.last_call = { -1, on_last_call, command },
		.streams.input = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	vm->command = command;
	if (command->copy_ended.fd < 0)
		return command->copy_ended.fd;
	command->null = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (command->null < 0)
		return error_errno(err, "cannot open /dev/null");
	streams_describe(&command->streams, vm->streams, header, input);
	ret = add_console(command, err);
	if (ret == 0)
		ret = loop_add(&vm->loop, &command->control, err);
	if (ret == 0)
		ret = loop_add(&vm->loop, &command->copy_ended, err);
	if (ret == 0)
		ret = loop_add_timer(&vm->loop, &command->patience, err);
	return ret < 0 ? ret : loop_add_timer(&vm->loop, &command->last_call, err);
}

static int start_copy(struct command *command, int port, struct error *err)
{
	int fd = command->streams.files[port];

	return stream_copy_start(&command->copies[port], fd < 0 ? command->null : fd,
				 command->our_ends[port], command->streams.directions[port],
				 command->copy_ended.fd, err);
}

/* Stdin is last, so that a failure takes nothing from it. */
int command_start(struct command *command, struct error *err)
{
	int ret = 0;

	for (int port = PORT_TERMINAL; command && ret == 0 && port >= PORT_STDIN; port--)
		ret = start_copy(command, port, err);
	return ret;
}

void command_stop(struct command *command)
{
	for (int port = 0; command && port < PORT_CONTROL; port++) {
		stream_copy_stop(command->copies[port]);
		command->copies[port] = NULL;
	}
}

void command_destroy(struct command *command)
{
	if (!command)
		return;
	command_stop(command);
	for (int port = 0; port < NR_PORTS; port++) {
		close_fd(&command->device_ends[port]);
		close_fd(&command->our_ends[port]);
	}
	close_fd(&command->null);
	close_fd(&command->copy_ended.fd);
	close_fd(&command->patience.fd);
	close_fd(&command->last_call.fd);
	close_fd(&command->streams.input);
	free(command);
}
