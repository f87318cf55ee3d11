// SPDX-License-Identifier: Apache-2.0
/*
 * The command gets streams of the same kinds as vmm's, and not the ports: a port can be opened only
 * once, and makes its writer wait for ever when the reader has gone. Init copies between them.
 */
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "vmm/command/init/init.h"

struct relay {
	int from, to; /* both -1 when it has ended */
	size_t start, end;
	uint64_t total;	 /* written to @to */
	bool is_closing; /* it ends as soon as there is nothing to read */
	char buffer[32 * KiB];
};

/* By port */
static struct relay relays[NR_RELAYS];
static int command_ends[NR_STREAMS];
static int master = -1, terminal = -1;
/* A stdin that is a file on the host: that file, or else a pipe that stands for it from an offset
 */
static int input_file = -1, input_pipe = -1;
static off_t pipe_offset;

static int copy_fd(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		fail("the guest cannot copy a file descriptor: %m");
	return copy;
}

/* Join @port to @fd, or close it if that is -1. */
static void start_relay(enum init_port port, int fd)
{
	if (fd < 0)
		close_fd(&ports[port]);
	else
		fcntl(fd, F_SETFL, O_NONBLOCK);
	relays[port].from = port == PORT_STDIN ? ports[port] : fd;
	relays[port].to = port == PORT_STDIN ? fd : ports[port];
}

static void create_terminal(const struct job_header *job)
{
	if (openpty(&master, &terminal, NULL, &job->modes, &job->window) < 0)
		fail("the guest cannot make a terminal: %m\n"
		     "build its kernel with CONFIG_UNIX98_PTYS, or redirect the three streams");
	fcntl(master, F_SETFD, FD_CLOEXEC);
	fcntl(terminal, F_SETFD, FD_CLOEXEC);
	fchmod(terminal, 0666);
	/* If the command led the session, its end would hang up on children that are finishing. */
	ioctl(terminal, TIOCSCTTY, 0);
}

static int open_input(const struct job_header *job)
{
	input_file = open_on_host(job_find(JOB_INPUT), O_RDONLY);
	if (input_file < 0 || lseek(input_file, job->input_offset, SEEK_SET) < 0)
		fail("the guest cannot read its stdin, %s: %m\npass it through a pipe, with cat",
		     job_find(JOB_INPUT));
	return copy_fd(input_file);
}

static int open_null(int mode)
{
	int fd = open("/dev/null", mode | O_CLOEXEC);

	if (fd < 0)
		fail("the guest cannot open /dev/null: %m");
	return fd;
}

/* Returns init's end, if the stream has a relay of its own. */
static int create_stream(const struct job_header *job, int stream)
{
	enum stream_kind kind = job->streams[stream];
	bool input = stream == STDIN_FILENO;
	int ends[2];

	if (kind == STREAM_TERMINAL) {
		if (terminal < 0)
			create_terminal(job);
		command_ends[stream] = copy_fd(terminal);
		return input ? copy_fd(master) : -1;
	}
	if (stream == STDERR_FILENO && job->one_output) {
		command_ends[stream] = copy_fd(command_ends[STDOUT_FILENO]);
		return -1;
	}
	if (kind == STREAM_NULL || (kind == STREAM_FILE && input)) {
		command_ends[stream] = kind == STREAM_FILE ? open_input(job) :
							     open_null(input ? O_RDONLY : O_WRONLY);
		return -1;
	}
	if (kind == STREAM_SOCKET ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 :
				    pipe2(ends, O_CLOEXEC) < 0)
		fail("the guest cannot make a pipe: %m");
	/* Opening /dev/stderr checks the mode, and the command may have changed its user. */
	fchmod(ends[0], 0666);
	if (input && job->input_offset >= 0) {
		input_pipe = copy_fd(ends[0]);
		pipe_offset = job->input_offset;
	}
	command_ends[stream] = kind == STREAM_FILE ?
				       output_file_create(ends[1], job->appends[stream]) :
				       ends[!input];
	return ends[input];
}

void streams_create(const struct job_header *job)
{
	for (int stream = 0; stream < NR_STREAMS; stream++)
		start_relay((enum init_port)stream, create_stream(job, stream));
	start_relay(PORT_TERMINAL, master >= 0 ? copy_fd(master) : -1);
}

void streams_adopt(void)
{
	if (terminal >= 0)
		tcsetpgrp(terminal, getpid());
	for (int stream = 0; stream < NR_STREAMS; stream++)
		dup2(command_ends[stream], stream);
}

void streams_hand_over(void)
{
	for (int stream = 0; stream < NR_STREAMS; stream++)
		close_fd(&command_ends[stream]);
}

void streams_release(void)
{
	int unread = 0;

	if (input_pipe >= 0 && ioctl(input_pipe, FIONREAD, &unread) == 0)
		host_send(MESSAGE_INPUT_OFFSET,
			  (uint64_t)(pipe_offset - unread) + relays[PORT_STDIN].total);
	if (input_file >= 0)
		host_send(MESSAGE_INPUT_OFFSET, (uint64_t)lseek(input_file, 0, SEEK_CUR));
	close_fd(&terminal);
}

void streams_hang_up(void)
{
	relays[PORT_TERMINAL].is_closing = true;
}

bool streams_are_drained(void)
{
	return relays[PORT_STDOUT].to < 0 && relays[PORT_STDERR].to < 0 &&
	       relays[PORT_TERMINAL].to < 0;
}

void streams_resize(uint32_t size)
{
	struct winsize window = { .ws_row = (uint16_t)(size >> 16), .ws_col = (uint16_t)size };

	if (master >= 0)
		ioctl(master, TIOCSWINSZ, &window);
}

pid_t streams_foreground(pid_t fallback)
{
	pid_t group = master >= 0 ? tcgetpgrp(master) : -1;

	return group > 0 ? group : fallback;
}

/* With nothing to write, poll() still tells of a reader that has gone. */
void streams_watch(struct pollfd *fds)
{
	for (const struct relay *relay = relays; relay < relays + NR_RELAYS; relay++) {
		bool empty = relay->start == relay->end;

		*fds++ = (struct pollfd){ empty ? relay->from : -1, POLLIN, 0 };
		*fds++ = (struct pollfd){ relay->to, empty && !relay->is_closing ? 0 : POLLOUT, 0 };
	}
}

/* Returns false at the end of the stream. */
static bool fill(struct relay *relay)
{
	ssize_t got = read(relay->from, relay->buffer, sizeof(relay->buffer));

	/* A port looks for data, then at whether it is closed. Its last data can come in between.
	 */
	if (got == 0)
		got = read(relay->from, relay->buffer, sizeof(relay->buffer));
	relay->start = 0;
	relay->end = got > 0 ? (size_t)got : 0;
	return got > 0 || (got < 0 && errno == EAGAIN && !relay->is_closing);
}

static bool flush(struct relay *relay)
{
	ssize_t written;

	if (relay->start == relay->end)
		return true;
	written = write(relay->to, relay->buffer + relay->start, relay->end - relay->start);
	if (written > 0) {
		relay->start += (size_t)written;
		relay->total += (size_t)written;
	}
	return written >= 0 || errno == EAGAIN;
}

static void end_relay(struct relay *relay)
{
	close_fd(&relay->from);
	close_fd(&relay->to);
	/* The host's terminal has gone. Closing the last of the master hangs up the command's. */
	if (relay == &relays[PORT_TERMINAL]) {
		if (isatty(relays[PORT_STDIN].to)) {
			close_fd(&relays[PORT_STDIN].from);
			close_fd(&relays[PORT_STDIN].to);
		}
		close_fd(&master);
	}
}

void streams_copy(const struct pollfd *fds)
{
	for (struct relay *relay = relays; relay < relays + NR_RELAYS; relay++, fds += 2) {
		bool may_fill = fds[0].revents || (relay->is_closing && relay->start == relay->end);

		if (!fds[0].revents && !fds[1].revents)
			continue;
		if ((fds[1].revents & (POLLERR | POLLHUP)) || (may_fill && !fill(relay)) ||
		    !flush(relay))
			end_relay(relay);
	}
}
