// SPDX-License-Identifier: Apache-2.0
/* Names the snapshot when the host cannot read the guest's memory from it. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "vmm/cli/report.h"
#include "vmm/cli/signals.h"
#include "vmm/cli/terminal.h"

static char snapshot[PATH_MAX];
static bool has_handler;

/* It could hang only if stdio itself had touched guest memory, which it is never given. */
static void on_memory_fault(int signal, siginfo_t *info, void *context)
{
	terminal_restore();
	if (info->si_code != BUS_ADRERR) {
		raise(signal);
		return;
	}
	if (has_handler)
		report("the page-fault handler at %s has gone, so the guest has lost its memory\n"
		       "find out why in the handler's log, and restore the snapshot again",
		       snapshot);
	else
		report("cannot read the guest's memory from %s\n"
		       "see that the file is whole, and that its storage works",
		       snapshot);
	_exit(STATUS_FAILURE);
}

void catch_memory_faults(const char *path, bool is_handler)
{
	struct sigaction action = { .sa_sigaction = on_memory_fault,
				    .sa_flags = (int)(SA_SIGINFO | SA_RESETHAND) };

	if (!path)
		return;
	snprintf(snapshot, sizeof(snapshot), "%s", path);
	has_handler = is_handler;
	sigaction(SIGBUS, &action, NULL);
}
