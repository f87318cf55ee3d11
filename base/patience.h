/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The kernel closes the files of a killed process a moment after its death, and its helpers end a
 * moment after that. So whatever seems to be held by another VM is asked for again, for a second.
 */
#ifndef BASE_PATIENCE_H
#define BASE_PATIENCE_H

#include "base/util.h"

#define PATIENCE_TRIES	  50
#define PATIENCE_PAUSE_US 20000

/* Pause and return true if another try is worthwhile. @tries starts as PATIENCE_TRIES. */
static inline bool try_again(bool is_busy, int *tries)
{
	if (!is_busy || --*tries <= 0)
		return false;
	usleep(PATIENCE_PAUSE_US);
	return true;
}

#endif
