/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Privilege goes in three stages, each as early as it can. See docs/security.md. None can be
 * undone, so a start that fails after one leaves the process with less than it had.
 */
#ifndef VMM_SANDBOX_SANDBOX_H
#define VMM_SANDBOX_SANDBOX_H

#include "vmm/config/options.h"

/*
 * 1. Before any file is opened: become config->user, if there is one. The calling thread keeps what
 * it takes to open root's files and taps; helper programs and new files are the user's.
 */
int sandbox_change_user(const struct vm_config *config, struct error *err);

/*
 * 2. When all files are open, and before the VM has threads, since these are a thread's and are
 * inherited: capabilities, no_new_privs and Landlock.
 */
int sandbox_drop_privileges(const struct vm_config *config, const struct logger *log,
			    struct error *err);

/* 3. Before the guest's first instruction: the list of system calls, on all threads. */
int sandbox_filter_calls(const struct vm_config *config, struct error *err);

#endif
