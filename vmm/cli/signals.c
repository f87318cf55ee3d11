// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/signals.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/util.h"
#include "vmm/cli/report.h"

static const int endings[] = { SIGHUP, SIGINT, SIGTERM, SIGXCPU, SIGXFSZ };

static bool is_ignored(int signal)
{
	struct sigaction old;

	return sigaction(signal, NULL, &old) == 0 && old.sa_handler == SIG_IGN;
}

int signals_take(const int *signals, sigset_t *old_mask)
{
	sigset_t set;

	sigemptyset(&set);
	for (; *signals; signals++) {
		if (!is_ignored(*signals))
			sigaddset(&set, *signals);
	}
	sigprocmask(SIG_BLOCK, &set, old_mask);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

int signals_next(int fd)
{
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return 0;
	/* Once it is read, the signal can no longer end a write that blocks. */
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		if (endings[i] == (int)info.ssi_signo)
			report_hurry();
	}
	return (int)info.ssi_signo;
}

void signals_give_back(int fd, const sigset_t *old_mask)
{
	close(fd);
	sigprocmask(SIG_SETMASK, old_mask, NULL);
}

void signals_catch_endings(const struct sigaction *action)
{
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		if (!is_ignored(endings[i]))
			sigaction(endings[i], action, NULL);
	}
}
