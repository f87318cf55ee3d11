/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Privilege goes in three stages, each as early as it can. See docs/security.md. None can be
 * undone, so a start that fails after one leaves the process with less than it had.
 */
#ifndef VMM_SANDBOX_SANDBOX_H
#define VMM_SANDBOX_SANDBOX_H

#include "base/thread.h"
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

/*
 * 3. Before the guest's first instruction: the list of system calls, on all threads. If the
 * embedder's threads may still open files, then those at @gate, which face the guest, get a
 * stricter list and stricter Landlock rules on top.
 */
int sandbox_filter_calls(const struct vm_config *config, struct thread_gate *gate,
			 struct error *err);

/* The same for the threads at @gate, which belong to a device that has come since. */
int sandbox_confine_late_threads(const struct vm_config *config, struct thread_gate *gate,
				 struct error *err);

/*
 * Landlock's rules for threads that may open files, or else for those that may not. @ruleset is a
 * descriptor for the caller to close, or -1 on a host without Landlock.
 */
int sandbox_create_ruleset(int *ruleset, const struct vm_config *config, bool may_open,
			   struct error *err);

#endif
