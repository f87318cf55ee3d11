// SPDX-License-Identifier: Apache-2.0
/* The command's own words, which go to stderr. */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "vmm/cli/cli.h"
#include "vmm/cli/firecracker/logger.h"

#define MESSAGE_SIZE 2048
#define PREFIX	     "vmm: "
#define INDENT	     "\n     "
#define PATIENCE_MS  2000

bool report_has_room(void)
{
	struct pollfd out = { STDERR_FILENO, POLLOUT, 0 };

	return poll(&out, 1, PATIENCE_MS) > 0;
}

void report(const char *fmt, ...)
{
	const char *carriage_return = terminal_output_is_raw() && isatty(STDERR_FILENO) ? "\r" : "";
	char message[MESSAGE_SIZE];
	va_list args;

	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);
	/* In a jail nobody sees stderr. */
	logger_write(LOGGER_ERROR, MODULE_VM, "%s", message);

	/* The text can quote a file name, which must not drive the terminal. */
	char line[sizeof(PREFIX) + MESSAGE_SIZE * sizeof(INDENT)];
	int used = sprintf(line, PREFIX);

	for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
		if (*c == '\n')
			used += sprintf(line + used, "%s" INDENT, carriage_return);
		else if (*c < ' ' || *c == 0x7f)
			used += sprintf(line + used, "\\x%02x", *c);
		else
			line[used++] = (char)*c;
	}
	used += sprintf(line + used, "%s\n", carriage_return);
	fwrite(line, 1, (size_t)used, stderr);
}
