// SPDX-License-Identifier: Apache-2.0
#include "base/error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

void error_format(struct error *err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(err->text, sizeof(err->text), fmt, args);
	va_end(args);
}

void error_append(struct error *err, const char *fmt, ...)
{
	size_t used = strlen(err->text);
	va_list args;

	va_start(args, fmt);
	vsnprintf(err->text + used, sizeof(err->text) - used, fmt, args);
	va_end(args);
}

void error_prefix(struct error *err, const char *fmt, ...)
{
	struct error cause = *err;
	va_list args;

	va_start(args, fmt);
	vsnprintf(err->text, sizeof(err->text), fmt, args);
	va_end(args);
	error_append(err, ": %s", cause.text);
}

void error_format_code(struct error *err, int code, const char *fmt, ...)
{
	char buffer[128];
	const char *meaning = strerror_r(-code, buffer, sizeof(buffer));
	va_list args;

	va_start(args, fmt);
	vsnprintf(err->text, sizeof(err->text), fmt, args);
	va_end(args);
	error_append(err, ": %c%s", tolower((unsigned char)meaning[0]), meaning + 1);
}
