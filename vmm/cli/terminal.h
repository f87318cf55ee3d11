/* SPDX-License-Identifier: Apache-2.0 */
/* Raw mode for the guest's console, undone on every way out that a process can notice. */
#ifndef VMM_CLI_TERMINAL_H
#define VMM_CLI_TERMINAL_H

#include <stdbool.h>

enum {
	RAW_OUTPUT = 1,	     /* and leave newlines as they are */
	RAW_BUT_SIGNALS = 2, /* except Ctrl-C and its like */
};

/* Pass every key to the guest, if stdin is a terminal that this job has. */
bool terminal_make_raw(unsigned int flags);
bool terminal_output_is_raw(void);
/* Harmless if it is not raw. Safe in a signal handler. */
void terminal_restore(void);
/* Whether reading stdin would stop this job, because it is in the background. */
bool terminal_is_elsewhere(void);

#endif
