// SPDX-License-Identifier: Apache-2.0
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#define QUIET_NS (600 * NS_PER_SEC)

void log_message(const struct logger *log, enum log_level level, const char *fmt, ...)
{
	char message[512];
	va_list args;

	if (!log->write)
		return;
	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);
	log->write(log->opaque, level, message);
}

bool log_limit_allows(struct log_limit *limit, uint64_t now_ns)
{
	if (now_ns < limit->quiet_until_ns)
		return false;
	limit->quiet_until_ns = now_ns + QUIET_NS;
	return true;
}
