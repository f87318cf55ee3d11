// SPDX-License-Identifier: Apache-2.0
#include "vmm/command/streams.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define NULL_DEVICE makedev(1, 3)

static bool is_same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_same_file(int a, int b)
{
	struct stat first, second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && is_same_inode(&first, &second);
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

static enum stream_kind find_kind(int fd, int terminal)
{
	struct stat status;

	if (fstat(fd, &status) < 0 || (S_ISCHR(status.st_mode) && status.st_rdev == NULL_DEVICE))
		return STREAM_NULL;
	if (is_same_terminal(fd, terminal))
		return STREAM_TERMINAL;
	if (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode))
		return STREAM_FILE;
	return S_ISSOCK(status.st_mode) ? STREAM_SOCKET : STREAM_PIPE;
}

/* Whether the guest will find the file @fd among the host's, and if so at which @path. */
static bool find_path(int fd, char path[PATH_MAX])
{
	struct stat opened, named;
	char link[32];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	length = readlink(link, path, PATH_MAX - 1);
	path[length < 0 ? 0 : length] = '\0';
	return fstat(fd, &opened) == 0 && S_ISREG(opened.st_mode) && stat(path, &named) == 0 &&
	       is_same_inode(&opened, &named) && access(path, R_OK) == 0 &&
	       !path_is_within(path, "/proc") && !path_is_within(path, "/sys");
}

static void describe_input(struct command_streams *streams, int fd, struct job_header *header,
			   char input[PATH_MAX])
{
	enum stream_kind *kind = &header->streams[STDIN_FILENO];

	/* nohup leaves a stdin that can only be written to. */
	if (has_mode(fd, O_WRONLY)) {
		streams->files[PORT_STDIN] = -1;
		*kind = *kind == STREAM_TERMINAL ? *kind : STREAM_NULL;
	}
	header->input_offset = *kind == STREAM_FILE ? lseek(fd, 0, SEEK_CUR) : -1;
	if (header->input_offset >= 0)
		streams->input = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (*kind == STREAM_FILE && input && find_path(fd, input)) {
		streams->files[PORT_STDIN] = -1;
	} else {
		*kind = *kind == STREAM_FILE ? STREAM_PIPE : *kind;
		if (input)
			*input = '\0';
	}
	streams->input_offset = UINT64_MAX;
	streams->directions[PORT_STDIN] = COPY_TO_SOCKET;
}

void streams_describe(struct command_streams *streams, const int fds[NR_STREAMS],
		      struct job_header *header, char input[PATH_MAX])
{
	int terminal = -1;

	streams->input = streams->files[PORT_TERMINAL] = -1;
	streams->directions[PORT_TERMINAL] = COPY_FROM_SOCKET;
	for (int stream = 0; stream < NR_STREAMS; stream++) {
		int fd = fds[stream];
		enum stream_kind kind;

		/* The guest has one terminal. A second is reached through a pipe. */
		if (terminal < 0 && tcgetattr(fd, &header->modes) == 0)
			terminal = fd;
		kind = find_kind(fd, terminal);
		if (kind == STREAM_TERMINAL && !has_mode(fd, O_RDONLY))
			streams->files[PORT_TERMINAL] = fd;
		streams->files[stream] = fd;
		streams->directions[stream] = kind == STREAM_FILE ? COPY_WRITES : COPY_FROM_SOCKET;
		header->streams[stream] = kind;
		header->appends[stream] = fcntl(fd, F_GETFL) & O_APPEND;
	}
	describe_input(streams, fds[STDIN_FILENO], header, input);
	header->one_output = is_same_file(fds[STDOUT_FILENO], fds[STDERR_FILENO]);
	ioctl(terminal, TIOCGWINSZ, &header->window);
	/* Newlines are translated once: in the guest only if the caller's terminal is all raw. */
	if (header->streams[STDIN_FILENO] != STREAM_TERMINAL ||
	    header->streams[STDOUT_FILENO] != STREAM_TERMINAL)
		header->modes.c_oflag &= ~(tcflag_t)OPOST;
}

void streams_release_input(struct command_streams *streams)
{
	if (streams->input >= 0 && streams->input_offset <= INT64_MAX)
		lseek(streams->input, (off_t)streams->input_offset, SEEK_SET);
	close_fd(&streams->input);
}
