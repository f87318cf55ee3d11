// SPDX-License-Identifier: Apache-2.0
/*
 * Each port of the console is a socket pair. The guest does not power off: when the command has
 * ended and every copy has written its last byte, we stop it. So no output can be cut short.
 */
#include "vmm/command/command.h"

#include <sys/socket.h>

#include "devices/virtio/console.h"
#include "devices/virtio/fs.h"
#include "vmm/command/exec.h"
#include "vmm/command/session.h"
#include "vmm/shares.h"
#include "vmm/vm.h"

#define MAX_WARNINGS 8
/* After --timeout and --grace: for saving the files, which can fill half of RAM */
#define SAVE_SECONDS	    60
#define SAVE_RAM_PER_SECOND (8 * MiB)

struct command {
	struct vmm *vm;
	struct session session;
	struct command_out out;
	int device_ends[PORT_EXEC + 1];
	int exec_link;
	struct mux *execs; /* NULL without the option "exec" */
	struct virtio_device *root;
	struct loop_source last_call;
	_Atomic bool has_kept;

	/* The loop's own */
	unsigned int nr_warnings;
	bool unsaved, timed_out;
	char profile[sizeof((struct message){ 0 }.text)]; /* fixed once the command has ended */
};

static void on_last_call(void *opaque)
{
	struct command *command = opaque;

	if (run_state_is_stopping(&command->vm->run))
		return;
	if (session_phase(&command->session) != SESSION_ENDED)
		log_warning(&command->vm->log,
			    "the guest has not saved its files in time, so its power is cut\n"
			    "its kernel may hang; --console FILE shows what it says");
	vm_request_stop(command->vm, VMM_STOP_TIMEOUT, NULL);
}

static void on_end(void *opaque, enum session_outcome outcome, const struct error *why)
{
	struct command *command = opaque;
	struct vmm *vm = command->vm;
	struct error err;

	if (outcome == SESSION_FAILED) {
		vm_request_stop(vm, VMM_STOP_ERROR, why);
	} else if (outcome == SESSION_DONE && command->unsaved) {
		error_format(&err, "not all of the command's files could be kept\n"
				   "give --out a directory whose file system has room");
		vm_request_stop(vm, VMM_STOP_ERROR, &err);
	} else if (outcome == SESSION_DONE) {
		vm_request_stop(vm, command->timed_out ? VMM_STOP_TIMEOUT : VMM_STOP_POWEROFF,
				NULL);
	} else if (outcome == SESSION_UNANSWERED && command->timed_out) {
		on_last_call(command);
	} else if (outcome == SESSION_UNANSWERED) {
		error_format(&err,
			     "the guest did not take a signal within %d s, so its power was cut\n"
			     "its kernel may hang; --console FILE shows what it says",
			     SESSION_ANSWER_SECONDS);
		vm_request_stop(vm, VMM_STOP_ERROR, &err);
	}
}

static void on_message(void *opaque, const struct message *message)
{
	struct command *command = opaque;

	if (message->type == MESSAGE_WARNING && command->nr_warnings < MAX_WARNINGS) {
		command->nr_warnings++;
		log_warning(&command->vm->log, "%s", message->text);
	} else if (message->type == MESSAGE_NOTE && command->nr_warnings < MAX_WARNINGS) {
		command->nr_warnings++;
		log_info(&command->vm->log, "%s", message->text);
	} else if (message->type == MESSAGE_UNSAVED) {
		command->unsaved = true;
	} else if (message->type == MESSAGE_KEPT) {
		command->has_kept = command->out.work == WORK_KEPT;
	} else if (message->type == MESSAGE_SYNCED && command->root) {
		virtio_fs_finish_syncs(command->root, message->value);
	} else if (message->type == MESSAGE_PROFILE &&
		   session_phase(&command->session) == SESSION_RUNNING) {
		memcpy(command->profile, message->text, sizeof(command->profile));
	}
}

/* Only a guest's file system hears of sync(2), so the way from there to init is through us. */
static bool on_sync(void *opaque, uint64_t number)
{
	struct command *command = ((struct vmm *)opaque)->command;
	struct error unused;

	return session_phase(&command->session) == SESSION_RUNNING &&
	       session_send(&command->session, MESSAGE_SYNC, number, &unused) == 0;
}

int command_share_root(struct command *command, const char *directory, struct error *err)
{
	struct machine *machine = &command->vm->machine;
	const struct virtio_fs_options options = { .tag = ROOT_TAG,
						   .is_tree = true,
						   .syncing = on_sync };
	int ret = vm_add_share(command->vm, directory, options, err);

	if (ret == 0)
		command->root = machine->virtio[machine->nr_virtio - 1];
	return ret;
}

int command_signal(struct command *command, int signal, struct error *err)
{
	return session_signal(&command->session, MESSAGE_SIGNAL, signal, err);
}

bool command_time_out(struct command *command)
{
	struct error unused;
	uint64_t seconds;
	struct vmm *vm;

	if (!command || session_signal(&command->session, MESSAGE_TIME_OUT, SIGTERM, &unused) < 0)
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
	return session_resize(&command->session, rows, columns, err);
}

int command_status(struct command *command, struct error *err)
{
	return session_status(&command->session, err);
}

int command_open_exec(struct command *command, struct error *err)
{
	const struct vm_config *config = &command->vm->config;

	if (!command->execs)
		return error_set(err, -EPERM,
				 "the guest takes no further commands\nstart it with --exec");
	if (config->sandbox && !config->sandbox_files)
		return error_set(
			err, -EPERM,
			"the sandbox allows no new sockets\nstart the guest with --sandbox-files");
	return exec_issue_ticket(command->execs, err);
}

struct command_out *command_out(struct command *command)
{
	return &command->out;
}

const char *command_kept_directory(struct command *command)
{
	return command->has_kept ? command->out.name : NULL;
}

const char *command_kept_profile(struct command *command)
{
	bool has_ended = session_phase(&command->session) == SESSION_ENDED;

	return has_ended && *command->profile ? command->profile : NULL;
}

static int add_console(struct command *command, struct error *err)
{
	unsigned int nr_ports = command->vm->config.exec ? PORT_EXEC + 1 : NR_PORTS;
	struct console_port_config ports[PORT_EXEC + 1];
	struct virtio_device **device;

	for (int port = 0; port < (int)nr_ports; port++) {
		int ends[2];

		if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
			return error_errno(err, "cannot create a socket pair");
		command->device_ends[port] = ends[0];
		if (port == PORT_EXEC)
			command->exec_link = ends[1];
		else
			command->session.ports[port] = ends[1];
		ports[port] = (struct console_port_config){ port_name(port), ends[0] };
	}
	device = vm_new_device(command->vm, err);
	if (!device)
		return -ENOSPC;
	return virtio_console_create(device, &command->vm->machine.host, ports, nr_ports, err);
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
		.device_ends = { [0 ... PORT_EXEC] = -1 },
		.exec_link = -1,
		.last_call = { -1, on_last_call, command },
	};
	session_init(&command->session, &vm->loop,
		     (struct session_owner){ on_message, on_end, command });
	vm->command = command;
	header->exec = vm->config.exec;

	ret = add_console(command, err);
	if (ret == 0)
		ret = session_open(&command->session, vm->streams, header, input, err);
	if (ret == 0 && vm->config.exec)
		ret = mux_create(&command->execs, &vm->loop, command->exec_link, NULL, err);
	return ret < 0 ? ret : loop_add_timer(&vm->loop, &command->last_call, err);
}

int command_start(struct command *command, struct error *err)
{
	return command ? session_start(&command->session, err) : 0;
}

void command_stop(struct command *command)
{
	if (!command)
		return;
	mux_stop(command->execs);
	session_stop(&command->session);
}

void command_destroy(struct command *command)
{
	if (!command)
		return;
	mux_destroy(command->execs);
	session_destroy(&command->session);
	for (int port = 0; port <= PORT_EXEC; port++)
		close_fd(&command->device_ends[port]);
	close_fd(&command->exec_link);
	close_fd(&command->last_call.fd);
	free(command);
}
