/* SPDX-License-Identifier: Apache-2.0 */
/* The command's own words, which go to stderr, and its exit statuses. */
#ifndef VMM_CLI_REPORT_H
#define VMM_CLI_REPORT_H

#include "base/util.h"

#define STATUS_TIMEOUT 124
#define STATUS_FAILURE 125
#define GO_ON	       (-1) /* in the place of an exit status */

/* Write "vmm: " and the message, with later lines indented. Control characters are escaped. */
void report(const char *fmt, ...) printf_like(1, 2);
/* Wait a little for room in stderr. Without it, report() would block. */
bool report_has_room(void);
/* We have been told to end, so from now on report() drops what a stuck stderr does not take. */
void report_hurry(void);
#define fail(...) (report(__VA_ARGS__), STATUS_FAILURE)

#endif
