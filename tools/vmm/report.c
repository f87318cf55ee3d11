// SPDX-License-Identifier: Apache-2.0
/* The command's own words, which go to stderr. */
#include <stdarg.h>
#include <stdio.h>

#include "cli.h"

#define MESSAGE_SIZE 2048
#define PREFIX	     "vmm: "
#define INDENT	     "\n     "

void report(const char *fmt, ...)
{
	char message[MESSAGE_SIZE];
	va_list args;

	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);

	/* The text can quote a file name, which must not drive the terminal. */
	char line[sizeof(PREFIX) + MESSAGE_SIZE * sizeof(INDENT)];
	int used = sprintf(line, PREFIX);

	for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
		if (*c == '\n')
			used += sprintf(line + used, INDENT);
		else if (*c < ' ' || *c == 0x7f)
			used += sprintf(line + used, "\\x%02x", *c);
		else
			line[used++] = (char)*c;
	}
	line[used++] = '\n';
	fwrite(line, 1, (size_t)used, stderr);
}
