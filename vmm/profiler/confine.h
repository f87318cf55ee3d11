/* SPDX-License-Identifier: Apache-2.0 */
/* For the processes that work on what a guest has written. Neither step can be undone. */
#ifndef VMM_PROFILER_CONFINE_H
#define VMM_PROFILER_CONFINE_H

#include "base/error.h"
#include "base/syscalls.h"

/* Become @user, unless that is NULL, and give up all capabilities for good. */
int confine_privileges(const char *user, struct error *err);

/*
 * Do that, load libelf, libdw and libbpf, and then leave this process nothing but memory and the
 * descriptors that it has or is sent. @more, which may be NULL, lists further system calls.
 */
int confine(const char *user, const struct syscall_rule *more, struct error *err);

/* End this process, if it is confined, once it computes for a minute without calling this again. */
void confine_watchdog(void);

#endif
