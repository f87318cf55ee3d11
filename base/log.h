/* SPDX-License-Identifier: Apache-2.0 */
/* Messages for whoever runs the VM. The library never prints: it hands them to a callback. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include "base/util.h"

enum log_level {
	LOG_LEVEL_WARNING = 1,
	LOG_LEVEL_INFO = 2,
};

struct logger {
	void (*write)(void *opaque, enum log_level level, const char *message);
	void *opaque;
};

void log_message(const struct logger *log, enum log_level level, const char *fmt, ...)
	printf_like(3, 4);

#define log_warning(log, ...) log_message(log, LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(log, ...)    log_message(log, LOG_LEVEL_INFO, __VA_ARGS__)

/* Guards a message that a guest can provoke. Starts zeroed; the caller serialises its use. */
struct log_limit {
	uint64_t quiet_until_ns;
};

/* True the first time, and then at most once every ten minutes. */
bool log_limit_allows(struct log_limit *limit, uint64_t now_ns);

#endif
