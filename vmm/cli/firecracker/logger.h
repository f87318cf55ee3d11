/* SPDX-License-Identifier: Apache-2.0 */
/* The process's log, which /logger sets up before the VM has threads. */
#ifndef VMM_CLI_FIRECRACKER_LOGGER_H
#define VMM_CLI_FIRECRACKER_LOGGER_H

#include <stdbool.h>
#include <stdint.h>

enum logger_level {
	LOGGER_OFF,
	LOGGER_ERROR,
	LOGGER_WARNING,
	LOGGER_INFO,
	LOGGER_DEBUG,
	LOGGER_TRACE,
};

#define MODULE_API "api_server"
#define MODULE_VM  "vmm"

/* Whether there is a file or a pipe for it. */
bool logger_is_open(void);
/* Whether its level and its module let such a message through. */
bool logger_wants(enum logger_level level, const char *module);
/* From any thread. It does nothing unless both of the above hold. */
void logger_write(enum logger_level level, const char *module, const char *fmt, ...)
	__attribute__((format(printf, 3, 4)));
/* How many lines there was no room for. */
uint64_t logger_missed(void);

#endif
