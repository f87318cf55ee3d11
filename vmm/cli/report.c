// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/report.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "vmm/cli/firecracker/logger.h"
#include "vmm/cli/terminal.h"

#define MESSAGE_SIZE 8192 /* the summary of a profile is the longest */
#define PREFIX	     "vmm: "
#define INDENT	     "\n     "
#define PATIENCE_MS  2000

static _Atomic bool is_hurried, was_stuck;

bool report_has_room(void)
{
	struct pollfd out = { STDERR_FILENO, POLLOUT, 0 };
	bool has_room = poll(&out, 1, was_stuck ? 0 : PATIENCE_MS) > 0;

	was_stuck = is_hurried && !has_room;
	return has_room;
}

void report_hurry(void)
{
	is_hurried = true;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static void write_out(const char *text, size_t size)
{
	for (size_t done = 0; done < size && (!is_hurried || report_has_room()); done += PIPE_BUF)
		fwrite(text + done, 1, min_u64(size - done, PIPE_BUF), stderr);
}

void report(const char *fmt, ...)
{
	const char *carriage_return = terminal_output_is_raw() && isatty(STDERR_FILENO) ? "\r" : "";
	char message[MESSAGE_SIZE], *rest = message;
	char out[sizeof(PREFIX) + MESSAGE_SIZE * sizeof(INDENT)], *end = stpcpy(out, PREFIX);
	va_list args;

	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);
	/* In a jail nobody sees stderr. */
	logger_write(LOGGER_ERROR, MODULE_VM, "%s", message);

	/* The text can quote a file's name or a guest, neither of which may drive the terminal. */
	while (rest) {
		end += text_escape(end, (size_t)(out + sizeof(out) - end), strsep(&rest, "\n"), "");
		end = stpcpy(stpcpy(end, carriage_return), rest ? INDENT : "\n");
	}
	write_out(out, (size_t)(end - out));
}
