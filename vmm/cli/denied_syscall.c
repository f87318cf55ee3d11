// SPDX-License-Identifier: Apache-2.0
/* Says which system call the sandbox has stopped. */
#include <seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "vmm/cli/report.h"
#include "vmm/cli/signals.h"
#include "vmm/cli/terminal.h"

/*
 * The calls here are not all safe in a signal handler. They could hang only if the forbidden call
 * came from inside malloc() or stdio, whose calls are all allowed.
 */
static void on_denied_syscall(int signal, siginfo_t *info, void *context)
{
	char *name;

	terminal_restore();
	if (info->si_code <= 0) {
		raise(signal); /* a process has sent it */
		return;
	}
	name = seccomp_syscall_resolve_num_arch(info->si_arch, info->si_syscall);
	report("the sandbox has stopped the forbidden system call %s (%d)\n"
	       "report this as a bug; if you trust the guest, --sandbox=false gets past it",
	       name ?: "with no name", info->si_syscall);
	free(name);
	_exit(STATUS_FAILURE);
}

void catch_denied_syscalls(void)
{
	struct sigaction action = { .sa_sigaction = on_denied_syscall,
				    .sa_flags = (int)(SA_SIGINFO | SA_RESETHAND) };

	sigaction(SIGSYS, &action, NULL);
}
