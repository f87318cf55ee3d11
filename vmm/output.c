// SPDX-License-Identifier: Apache-2.0
#include "vmm/output.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "vmm/command/out.h"
#include "vmm/vm.h"

static int adopt(struct output *output, int fd, const char *name, const char *role,
		 struct error *err)
{
	output->is_inherited = true;
	output->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (output->fd < 0)
		return error_errno(err, "cannot write to %s", name);
	return claim_take(&output->claim, output->fd,
			  (struct claim_request){ name, role, CLAIM_INHERITED }, err);
}

static bool names_a_descriptor(const char *path)
{
	return fnmatch("/dev/std*", path, 0) == 0 || fnmatch("/dev/fd/*", path, 0) == 0 ||
	       fnmatch("/proc/self/fd/*", path, 0) == 0;
}

/* A console that waits for no reader is one itself, so that it can open a pipe that has none. */
static int access_mode(const char *path, const struct vm_config *config)
{
	struct stat file;

	if (path == config->console && config->console_drops && !names_a_descriptor(path) &&
	    stat(path, &file) == 0 && S_ISFIFO(file.st_mode))
		return O_RDWR;
	return O_WRONLY;
}

/* The file may be meant to go into @out, which is otherwise made only with the devices. */
static int open_file(struct output *output, struct claim_request request, int mode, const char *out,
		     struct error *err)
{
	int fd = claim_output(&output->claim, request, mode | O_APPEND, err);

	if (fd == -ENOENT && out && command_out_make_directory(out, err) == 0)
		fd = claim_output(&output->claim, request, mode | O_APPEND, err);
	return fd;
}

static int open_named(struct output *output, const char *path, const char *role,
		      const struct vm_config *config, struct error *err)
{
	struct claim_request request = { path, role, CLAIM_WRITE };
	int ret;

	if (!path)
		return 0;
	output->is_inherited = names_a_descriptor(path);
	if (output->is_inherited)
		request.use = CLAIM_INHERITED;
	if (strcmp(path, "-") == 0)
		ret = adopt(output, STDOUT_FILENO, "standard output", role, err);
	else
		ret = output->fd =
			open_file(output, request, access_mode(path, config), config->out, err);
	return ret < 0 ? error_wrap(err, ret, "%s", role) : 0;
}

int outputs_open(struct vmm *vm, struct error *err)
{
	struct outputs *outputs = &vm->outputs;
	int ret = open_named(&outputs->stats, vm->config.stats, "--stats", &vm->config, err);

	return ret   ?:
		       open_named(&outputs->console, vm->config.console, "--console", &vm->config,
				  err);
}

int outputs_claim_stream(struct vmm *vm, struct error *err)
{
	const struct claim_request request = { "standard output", "the command's output",
					       CLAIM_INHERITED };
	int stream = vm->streams[STDOUT_FILENO];

	if (stream < 0)
		return 0;
	if (vm->command)
		return claim_take(&vm->outputs.command, stream, request, err);
	if (vm->config.console)
		return 0;
	return adopt(&vm->outputs.console, stream, request.path, "the console", err);
}

static int empty(const struct output *output, const char *path, struct error *err)
{
	/* EINVAL is for what is not a regular file. */
	if (output->fd >= 0 && !output->is_inherited && ftruncate(output->fd, 0) < 0 &&
	    errno != EINVAL)
		return error_errno(err, "cannot write to %s", path);
	return 0;
}

int outputs_empty(struct vmm *vm, struct error *err)
{
	int ret = empty(&vm->outputs.stats, vm->config.stats, err);

	return ret ?: empty(&vm->outputs.console, vm->config.console, err);
}

static void close_output(struct output *output, bool has_started)
{
	if (has_started)
		claim_release(output->claim);
	else
		claim_abandon(output->claim);
	close_fd(&output->fd);
	*output = (struct output){ .fd = -1 };
}

void outputs_close(struct outputs *outputs, bool has_started)
{
	close_output(&outputs->stats, has_started);
	close_output(&outputs->console, has_started);
	claim_release(outputs->command);
	outputs->command = NULL;
}

void outputs_write_stats(struct vmm *vm)
{
	int fd = vm->outputs.stats.fd, ret = fd < 0 ? 0 : counters_write_json(vm, fd);
	struct error err;

	if (ret == 0)
		return;
	error_format_code(&err, ret, "cannot write to %s", vm->config.stats);
	run_state_fail_stop(&vm->run, &err);
}

int output_write(int fd, const void *data, size_t size, int give_up)
{
	struct pollfd fds[] = { { .fd = fd, .events = POLLOUT },
				{ .fd = give_up, .events = POLLIN } };
	const uint8_t *next = data;

	while (size) {
		ssize_t written;

		if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) < 0)
			return last_errno();
		if (!fds[0].revents)
			return -EAGAIN;
		/* A pipe that polls as writable takes this much without blocking. */
		written = write(fd, next, min_u64(size, PIPE_BUF));
		if (written < 0 && errno != EINTR && errno != EAGAIN)
			return last_errno();
		if (written > 0) {
			next += written;
			size -= (size_t)written;
		}
	}
	return 0;
}
