// SPDX-License-Identifier: Apache-2.0
/*
 * Each port of the console is a socket pair. Threads copy the streams' ends, and the event loop the
 * control port's. The guest does not power off: when the command has ended and every copy has
 * written its last byte, we stop it. So no output can be cut short.
 */
#include "vmm/command/command.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "devices/virtio/console.h"
#include "vmm/command/stream_copy.h"
#include "vmm/vm.h"

#define MAX_WARNINGS 8
/* After a signal that ends jobs: for the guest to take it, and then for a reader of its output */
#define ANSWER_SECONDS 20
#define DRAIN_SECONDS  3

enum phase {
	BOOTING,
	RUNNING,
	ENDED,
};

struct command {
	struct vmm *vm;
	int null; /* /dev/null, opened before the sandbox forbids that */
	int device_ends[NR_PORTS], our_ends[NR_PORTS];
	int files[PORT_CONTROL]; /* the caller's, or -1 */
	struct stream_copy *copies[PORT_CONTROL];
	struct loop_source control, copy_ended, patience;

	/* The loop's own */
	struct message incoming;
	size_t incoming_size;
	unsigned int nr_warnings;
	bool unsaved;

	pthread_mutex_t lock;
	enum phase phase;
	int status;
	int last_signal; /* of those that end jobs */
	bool awaiting_answer;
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
		error_format(&err, "--out is incomplete\ncheck that its file system has room");
	vm_request_stop(command->vm, *err.text ? VMM_STOP_ERROR : VMM_STOP_POWEROFF, &err);
}

static void on_patience_over(void *opaque)
{
	struct command *command = opaque;
	struct error err;

	if (command->vm->run.stop_reason != VMM_STOP_NONE)
		return;
	/* On the host, the signal would have found it waiting to write. */
	pthread_mutex_lock(&command->lock);
	command->status = W_EXITCODE(0, command->last_signal);
	pthread_mutex_unlock(&command->lock);
	error_format(&err,
		     "the guest did not take a signal within %d s, so its power was cut\n"
		     "its kernel may hang; --console FILE shows what it says",
		     ANSWER_SECONDS);
	vm_request_stop(command->vm,
			get_phase(command) == ENDED ? VMM_STOP_POWEROFF : VMM_STOP_ERROR, &err);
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

int command_signal(struct command *command, int signal, struct error *err)
{
	int ret = 0;

	if (signal < 1 || signal >= NSIG)
		return error_set(err, -EINVAL, "there is no signal %d", signal);
	pthread_mutex_lock(&command->lock);
	if (command->phase == BOOTING)
		ret = not_started(err);
	else if (command->phase == RUNNING)
		ret = send_message(command, MESSAGE_SIGNAL, (uint32_t)signal, err);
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

static bool is_same_file(int a, int b)
{
	struct stat first, second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* /dev/tty is another file, and yet the same terminal. */
static bool is_same_terminal(int a, int b)
{
	unsigned int first, second;

	return isatty(a) && ioctl(a, TIOCGDEV, &first) == 0 && ioctl(b, TIOCGDEV, &second) == 0 &&
	       first == second;
}

static bool has_mode(int fd, int mode)
{
	return (fcntl(fd, F_GETFL) & O_ACCMODE) == mode;
}

static void describe_streams(struct command *command, const int *streams, struct job_header *header)
{
	int terminal = -1;

	command->files[PORT_TERMINAL] = -1;
	for (int stream = 0; stream < NR_STREAMS; stream++) {
		int fd = streams[stream];

		/* The guest has one terminal. A second is a file like any other. */
		if (terminal < 0 && tcgetattr(fd, &header->modes) == 0)
			terminal = fd;
		header->is_terminal[stream] = is_same_terminal(fd, terminal);
		if (header->is_terminal[stream] && !has_mode(fd, O_RDONLY))
			command->files[PORT_TERMINAL] = fd;
		command->files[stream] = fd;
	}
	header->one_output = is_same_file(streams[STDOUT_FILENO], streams[STDERR_FILENO]);
	ioctl(terminal, TIOCGWINSZ, &header->window);
	/* Newlines are translated once: in the guest only if the caller's terminal is wholly raw.
	 */
	if (!header->is_terminal[STDIN_FILENO] || !header->is_terminal[STDOUT_FILENO])
		header->modes.c_oflag &= ~(tcflag_t)OPOST;
	/* nohup leaves a stdin that can only be written to. */
	if (has_mode(streams[STDIN_FILENO], O_WRONLY))
		command->files[PORT_STDIN] = -1;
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

int command_create(struct vmm *vm, struct job_header *header, struct error *err)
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
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	vm->command = command;
	if (command->copy_ended.fd < 0)
		return command->copy_ended.fd;
	command->null = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (command->null < 0)
		return error_errno(err, "cannot open /dev/null");
	describe_streams(command, vm->streams, header);
	ret = add_console(command, err);
	ret = ret ?: loop_add(&vm->loop, &command->control, err);
	ret = ret ?: loop_add(&vm->loop, &command->copy_ended, err);
	return ret ?: loop_add_timer(&vm->loop, &command->patience, err);
}

static int start_copy(struct command *command, int port, struct error *err)
{
	int fd = command->files[port];

	return stream_copy_start(&command->copies[port], fd < 0 ? command->null : fd,
				 command->our_ends[port],
				 port == PORT_STDIN ? COPY_TO_SOCKET : COPY_FROM_SOCKET,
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
	free(command);
}
